"""Adding, renaming, widening and dropping columns."""

import contextlib
import json

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BY_INDEX, INDEX_KINDS, ids, numbered, searched
from test_geometry import at, geoparquet, quadrants

NESTED = pa.table({"id": range(4), "s": [{"a": 1, "b": "x"}, None, {"a": None, "b": "y"}, {"a": 4, "b": None}]})


@pytest.mark.parametrize(
    "values",
    [{"y": "id * 2"}, lambda batch: {"y": [2 * n for n in batch["id"].to_pylist()]}, {"y": [2, 4, 8, 10, 14]}],
    ids=["sql", "function", "stream"],
)
def test_new_columns_line_up_with_the_live_rows(make_dataset, values):
    ds = make_dataset(numbered(list("abcdefghi")), rows_per_file=3)
    ds.delete("id IN (0, 3, 6, 8)")
    fragments = ds.get_fragments()
    ds.add_columns(values)
    assert ds.to_table(["id", "y"]).to_pydict() == {"id": [1, 2, 4, 5, 7], "y": [2, 4, 8, 10, 14]}
    assert (ds.get_fragments(), ids(ds, "y = 8"), ds.count_rows("y IS NULL")) == (fragments, [4], 0)


def test_a_function_gets_only_the_columns_that_it_reads(make_dataset):
    ds = make_dataset(numbered([5, 6]))
    ds.add_columns(lambda batch: {"seen": [batch.schema.names] * len(batch)}, read_columns=["x"])
    assert ds.to_table()["seen"].to_pylist() == [["x"], ["x"]]


def test_new_columns_are_cast_to_the_reader_schema(make_dataset):
    ds, narrow = make_dataset(numbered([5, 6])), pa.schema([("y", pa.int8())])
    ds.add_columns(pa.table({"y": [1, 2]}), reader_schema=narrow)
    assert ds.to_table(["y"]) == pa.table({"y": [1, 2]}, narrow)


def test_columns_can_be_added_to_no_rows(uri):
    ds = pilum.write_dataset(NESTED.slice(0, 0), uri)
    ds.add_columns({"a": "id + 1"})
    ds.add_columns(lambda batch: pa.table({"b": batch["id"]}))
    assert ds.to_table().column_names == ["id", "s", "a", "b"]


def test_a_name_that_is_used_again_has_none_of_the_old_values(make_dataset):
    ds = make_dataset(numbered([5, 6]))
    ds.create_scalar_index("x", "BTREE")
    ds.drop_columns("x")
    ds.add_columns(pa.field("x", pa.int64()))
    assert (ds.describe_indices(), ids(ds, "x = 5"), ids(ds, "x IS NULL")) == ([], [], [0, 1])


def test_dropping_every_stored_column_keeps_the_rows(make_dataset):
    ds = make_dataset(numbered([5, 6, 7]))
    ds.add_columns(pa.field("y", pa.int64()))
    ds.drop_columns(["id", "x"])
    assert ds.to_table().to_pydict() == {"y": [None] * 3}
    assert ds.validate() == []
    ds.optimize.compact_files()
    assert pq.read_table(ds.data_files()).to_pydict() == {"y": [None] * 3}


def test_two_columns_can_swap_names(make_dataset):
    ds = make_dataset(numbered([5, 6]))
    ds.alter_columns({"path": "id", "name": "x"}, {"path": "x", "name": "id"})
    assert ids(ds, "x = 1") == [6]
    with pytest.raises(pilum.PilumError, match="compact"):
        ds.data_files()
    ds.optimize.compact_files()
    assert pq.read_table(ds.data_files()).to_pydict() == {"x": [0, 1], "id": [5, 6]}


def test_struct_fields_are_renamed_widened_and_dropped(make_dataset):
    ds = make_dataset(NESTED)
    ds.create_scalar_index("s.a", "BTREE")
    ds.alter_columns({"path": "s.a", "name": "c", "data_type": pa.decimal128(22, 1)}, {"path": "s", "name": "t"})
    ds.drop_columns("t.b")
    for _ in range(2):
        assert ds.to_table()["t"].to_pylist() == [{"c": 1}, None, {"c": None}, {"c": 4}]
        assert (ids(ds, "t.c = 4", **BY_INDEX), searched(ds, "t.c = 4", **BY_INDEX)) == ([3], ["s.a_idx"])
        ds.optimize.compact_files()


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (pa.int8(), pa.int64()),
        (pa.uint32(), pa.uint64()),
        (pa.int32(), pa.float64()),
        (pa.float32(), pa.float64()),
        (pa.int16(), pa.decimal128(10, 2)),
        (pa.decimal128(5, 1), pa.decimal128(9, 3)),
        (pa.decimal128(5, 1), pa.decimal128(30, 1)),
    ],
    ids=str,
)
def test_indexes_and_statistics_follow_a_widening(make_dataset, narrow, wide):
    ds = make_dataset(numbered(pa.array([1, None, 3, 100], narrow)), rows_per_file=2)
    for kind in INDEX_KINDS:
        ds.create_scalar_index("x", kind, name=kind)
    ds.alter_columns({"path": "x", "name": "y", "data_type": wide})
    assert ds.to_table()["y"].combine_chunks() == pa.array([1, None, 3, 100], wide)
    assert ids(ds, "y BETWEEN 2 AND 1000", use_scalar_index=False) == [2, 3]
    for kind in INDEX_KINDS:
        options = {"ignored_scalar_indices": list({*INDEX_KINDS} - {kind}), **BY_INDEX}
        assert (ids(ds, "y IN (3, 1000)", **options), searched(ds, "y = 3", **options)) == ([2], [kind])
    assert ds.validate() == []


def test_a_covering_follows_a_rename_and_goes_with_a_drop(make_dataset):
    ds = make_dataset(geoparquet(quadrants(10)), rows_per_file=10)
    ds.alter_columns({"path": "geometry", "name": "g"}, {"path": "cover", "name": "c"})
    where = "ST_BoxIntersects(ST_Box2D(g), $window)"
    assert json.loads(ds.schema.metadata[b"geo"])["columns"]["g"]["covering"]["bbox"]["xmin"] == ["c", "xmin"]
    assert ds.scanner(filter=where, **at(-20, -20, 0, 0)).profile()["row_groups_read"] <= 2
    ds.drop_columns("c")
    assert "covering" not in json.loads(ds.schema.metadata[b"geo"])["columns"]["g"]
    assert ids(ds, where, **at(-20, -20, 0, 0)) == list(range(20, 30))


BAD = {
    "taken name": (lambda ds: ds.add_columns({"id": "1"}), '"id"'),
    "unknown name": (lambda ds: ds.add_columns({"y": "idd"}), 'did you mean "id"'),
    "failing SQL": (lambda ds: ds.add_columns({"y": "1 / (id - 3)"}), "(?i)zero"),
    "short stream": (lambda ds: ds.add_columns({"y": [1, 2, 3]}), "fewer rows"),
    "long stream": (lambda ds: ds.add_columns({"y": [1] * 5}), "more rows"),
    "short function": (lambda ds: ds.add_columns(lambda _: {"y": [1]}), "1 rows for 2"),
    "changing function": (
        lambda ds: ds.add_columns(lambda b: {"y": ["a", "b"] if b["id"][0] == NESTED["id"][0] else [1, 2]}),
        '"y"',
    ),
    "no columns": (lambda ds: ds.add_columns(pa.schema([])), "at least one column"),
    "rename to a taken name": (lambda ds: ds.alter_columns({"path": "s", "name": "id"}), '"id"'),
    "another kind": (lambda ds: ds.alter_columns({"path": "s.b", "data_type": pa.int8()}), "cannot cast"),
    "a whole struct": (lambda ds: ds.alter_columns({"path": "s", "data_type": pa.int8()}), "each field"),
    "has nulls": (lambda ds: ds.alter_columns({"path": "s", "nullable": False}), "holds nulls"),
    "no change": (lambda ds: ds.alter_columns({"path": "s"}), "alteration"),
    "drop unknown": (lambda ds: ds.drop_columns("idd"), 'did you mean "id"'),
    "drop all": (lambda ds: ds.drop_columns(["id", "s"]), "column"),
    "drop all fields": (lambda ds: ds.drop_columns(["s.a", "s.b"]), "drop it whole"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_commits_nothing_and_leaves_no_file(uri, name):
    (change, message), ds = BAD[name], pilum.write_dataset(NESTED, uri, max_rows_per_file=2)
    before = set(uri.rglob("*.*"))
    with pytest.raises(pilum.InvalidInputError, match=message):
        change(ds)
    assert set(uri.rglob("*.*")) == before


def test_the_error_of_a_function_reaches_its_caller(uri):
    ds = pilum.write_dataset(NESTED, uri)
    with pytest.raises(ZeroDivisionError):
        ds.add_columns(lambda _: 1 / 0)
    assert pilum.dataset(uri).version == 1


def test_widening_an_extension_type_leaves_it_readable(uri):
    ds = pilum.write_dataset(numbered(pa.array([b"a" * 16], pa.uuid())), uri)
    with contextlib.suppress(pilum.InvalidInputError):
        ds.alter_columns({"path": "x", "data_type": pa.large_binary()})
    assert pilum.dataset(uri).to_table().num_rows == 1
