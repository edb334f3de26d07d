"""A btree that stores further columns gives the values that the data files have, without reading those."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pilum
import pyarrow as pa
import pytest
from delta_tables import EVENT_COLUMNS, HandMade, append, events
from deltalake import DeltaTable
from pilum.errors import InvalidInputError
from support import BY_INDEX, BY_SCAN, assert_same

STORED = ["who", "day", "id", "cost", "note"]


def visits(start, stop):
    rng, rows = np.random.default_rng(start), stop - start
    return pa.table(
        {
            "id": range(start, stop),
            "who": rng.integers(0, 100, rows),
            "day": rng.integers(0, 1000, rows),
            "cost": rng.random(rows, np.float32),
            "note": [f"note {n}" if n % 5 else None for n in range(start, stop)],
            "other": rng.random(rows),
        }
    )


def cover(ds):
    ds.create_scalar_index(["who", "day"], "BTREE", name="key", include=["id", "cost", "note"])
    return ds


@pytest.fixture
def ds(make_dataset):
    return cover(make_dataset(visits(0, 3000), rows_per_file=1000))


def data_read(ds, columns=STORED, where="who = 7", **options):
    """The bytes of data files that a query reads, once its rows are known to be those of a scan."""
    want = ds.to_table(columns, where, **(options | BY_SCAN))
    assert want.num_rows > 0
    assert_same(ds.to_table(columns, where, **options), want)
    return ds.scanner(columns, where, **options).profile()["data_bytes_read"]


def test_a_query_on_its_columns_reads_no_data(ds):
    assert data_read(ds) == 0
    assert data_read(ds, ["note"], "who IN (7, 9) AND day > 500") == 0
    assert data_read(ds, ["id"], "who = 7 AND cost > 0.5 AND note LIKE '%1%'") == 0
    assert data_read(ds, {"twice": "cost * 2"}) == 0
    assert data_read(ds, limit=4, offset=3) == 0
    assert data_read(ds, order_by=["cost"], limit=4) == 0
    assert data_read(ds, order_by=["note", "day"]) == 0


def test_only_the_columns_that_it_lacks_are_read(ds):
    assert 0 < data_read(ds, None) == data_read(ds, ["other"])
    assert data_read(ds, ["id"], "who = 7 AND other > 0.5") > 0


def test_the_plan_and_the_description_name_what_it_stores(ds):
    assert "and gives cost, note" in ds.scanner(["cost", "note"], "who = 7").explain_plan()
    [index] = ds.describe_indices()
    assert (index.field_names, index.included_field_names) == (["who", "day"], ["id", "cost", "note"])


def test_it_wins_over_an_index_that_stores_nothing(make_dataset):
    ds = make_dataset(visits(0, 3000))
    ds.create_scalar_index("who", "BTREE", name="bare")
    ds.create_scalar_index("who", "BTREE", name="covering", include=["note"])
    assert data_read(ds, ["who", "note"]) == 0


def test_rows_that_several_searches_find_have_their_values(ds):
    ds.create_scalar_index("other", "BTREE")
    for where in [
        "who = 7 OR other < 0.01",
        "who = 7 AND other < 0.5",
        "(who = 7 AND day < 500) OR (who = 8 AND cost < 0.5)",
        "NOT (who = 7 AND day < 500)",
    ]:
        data_read(ds, where=where, **BY_INDEX)


SCALARS = {
    "float64": pa.array([-0.0, 0.0, math.nan, -math.inf, 5e-324, None]),
    "float32": pa.array([0.0, -0.0, math.nan, None], pa.float32()),
    "float16": pa.array(np.array([-0.0, 0.0, math.nan, 1.5], np.float16)),
    "bool": pa.array([True, None, False]),
    "uint64": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "int8": pa.array([-128, 127, None], pa.int8()),
    "text": pa.array(["", "a\0", "é", None]),
    "long_text": pa.array(["x" * 5000 + "a", "x" * 5000 + "b", None], pa.large_string()),
    "view": pa.array(["short", "longer than twelve bytes", None], pa.string_view()),
    "bytes": pa.array([b"", b"\0\xff", None]),
    "fixed_bytes": pa.array([b"\0\0", b"\xff\xff", None], pa.binary(2)),
    "decimal": pa.array([Decimal("-1.50"), Decimal("1e20"), None], pa.decimal128(30, 2)),
    "moment": pa.array([datetime(1969, 1, 1, tzinfo=UTC), None], pa.timestamp("ns", "Europe/Paris")),
    "duration": pa.array([timedelta(-1), None], pa.duration("ms")),
    "dictionary": pa.array(["b", None, "a", ""]).dictionary_encode(),
}
NESTED = {
    "list": pa.array([[], None, [None], [-0.0, math.nan]]),
    "lists": pa.array([[["a"], None, []], None, [[None, ""]]], pa.large_list(pa.list_(pa.string()))),
    "vector": pa.array([[1.0, -0.0], [None, 2.0]], pa.list_(pa.float32(), 2)),
    "nulls": pa.array([None, None], pa.int64()),
}


def of_every_type(rows=120):
    def repeated(values):
        return pa.concat_arrays([values] * rows)[:rows]

    return pa.table({"k": np.arange(rows) % 7, **{name: repeated(each) for name, each in (SCALARS | NESTED).items()}})


def test_included_values_of_every_type_come_back_exactly_through_upkeep(make_dataset):
    table = of_every_type()
    ds = make_dataset(table, rows_per_file=50)
    ds.create_scalar_index("k", "BTREE", include=[*SCALARS, *NESTED])
    assert data_read(ds, None, "k IN (1, 5)", **BY_INDEX) == 0

    ds.insert(ds.to_table())
    ds.delete("k = 2")
    ds.optimize.optimize_indices()
    assert data_read(ds, None, "k < 4", **BY_INDEX) == 0
    ds.optimize.compact_files()
    ds.optimize.optimize_indices(retrain=True)
    assert data_read(ds, None, "k < 4", **BY_INDEX) == 0


@pytest.mark.parametrize("name", SCALARS)
def test_the_values_of_its_key_come_back_exactly(uri, name):
    values = SCALARS[name]
    x = pa.concat_arrays([values, pa.nulls(500, values.type)])
    ds = pilum.write_dataset({"k": [1] * len(values) + [2] * 500, "x": x, "id": range(len(x))}, uri)
    for key, included, where in [(["k", "x"], ["id"], "k = 1"), (["x"], ["k", "id"], "x IS NOT NULL")]:
        ds.create_scalar_index(key, "BTREE", name="key", include=included)
        assert data_read(ds, None, where, **BY_INDEX) == 0
        ds.drop_index("key")


def test_a_dictionary_keeps_its_categories(uri):
    sizes = pa.DictionaryArray.from_arrays(pa.array([2, 0, 1], pa.int8()), ["small", "medium", "large"], ordered=True)
    ds = pilum.write_dataset({"k": [1, 2, 3], "size": sizes}, uri)
    ds.create_scalar_index("k", "BTREE", include=["size"])
    assert ds.to_table(filter="k = 1", **BY_INDEX).equals(ds.to_table(filter="k = 1", **BY_SCAN))


def test_a_field_of_a_struct_can_be_included(uri):
    ds = pilum.write_dataset({"k": [1, 1, 1], "s": [{"x": 1, "y": 2}, None, {"x": None, "y": 3}]}, uri)
    ds.create_scalar_index("k", "BTREE", include=["s.x"])
    assert data_read(ds, ["s.x"], "k = 1", **BY_INDEX) == 0
    data_read(ds, ["s"], "k = 1", **BY_INDEX)


def fill(ds, column, value):
    rows = ds.to_table(["id"], "who IN (7, 8)", limit=9)
    ds.merge(rows.append_column(column, pa.array([value] * 9, ds.schema.field(column).type)), "id")


CHANGES = {
    "insert": lambda ds: ds.insert(visits(3000, 4000)),
    "delete": lambda ds: ds.delete("id % 3 = 0 OR id < 1000"),
    "update": lambda ds: ds.update({"note": "'new'"}, "who = 7 AND day < 500"),
    "merge_insert": lambda ds: ds.merge_insert("id").when_matched_update_all().execute(visits(500, 1500)),
    "fill an included column": lambda ds: fill(ds, "note", "filled"),
    "fill with nulls": lambda ds: fill(ds, "cost", None),
    "fill the first of the key": lambda ds: fill(ds, "who", 8),
    "fill the second of the key": lambda ds: fill(ds, "day", -1),
    "fill another column": lambda ds: fill(ds, "other", 2.0),
    "widen": lambda ds: ds.alter_columns({"path": "cost", "data_type": pa.float64()}),
    "cluster": lambda ds: ds.optimize.cluster(["other"]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_it_gives_no_stale_value_and_covers_again_after_upkeep(ds, change):
    before = ds.to_table(STORED, "who = 7")
    version = ds.version
    change(ds)
    data_read(ds, **BY_INDEX)
    data_read(ds, order_by="day", limit=5, **BY_INDEX)

    for upkeep in (ds.optimize.optimize_indices, ds.optimize.compact_files):
        upkeep()
        assert data_read(ds, **BY_INDEX) == 0
    ds.validate()
    assert_same(ds.checkout_version(version).to_table(STORED, "who = 7", **BY_INDEX), before)


@pytest.mark.parametrize("change", ["delete", "fill another column"])
def test_a_change_that_alters_none_of_its_values_leaves_it_covering(ds, change):
    CHANGES[change](ds)
    assert data_read(ds) == 0


def test_a_compaction_straight_after_a_fill_has_the_new_values(ds):
    fill(ds, "note", "filled")
    ds.delete("id % 2 = 0")
    ds.optimize.compact_files()
    data_read(ds, **BY_INDEX)


def test_a_restore_and_another_fill_do_not_bring_back_a_filled_value(ds):
    start = ds.version
    fill(ds, "note", "first")
    ds.optimize.optimize_indices()
    ds = ds.checkout_version(start)
    ds.restore()
    assert data_read(ds) == 0
    fill(ds, "note", "second")
    data_read(ds, **BY_INDEX)


def test_segments_of_both_widths_of_a_column_are_merged(ds):
    ds.alter_columns({"path": "cost", "data_type": pa.float64()})
    ds.insert([{"id": -1, "who": 7, "day": 0, "cost": 0.1, "note": "", "other": 0.0}])
    for retrain in (False, True):
        ds.optimize.optimize_indices(retrain=retrain)
        assert data_read(ds) == 0
    assert ds.describe_indices()[0].num_segments == 1


def test_it_follows_a_rename_and_outlives_a_dropped_column(ds):
    ds.alter_columns({"path": "note", "name": "remark"})
    ds.drop_columns("cost")
    ds.add_columns({"cost": "id * 2"})
    assert ds.describe_indices()[0].included_field_names == ["id", "remark"]
    assert data_read(ds, ["id", "remark"]) == 0
    assert data_read(ds, ["id", "cost"]) > 0


def test_columns_that_were_added_can_be_included(make_dataset):
    ds = make_dataset(visits(0, 3000), rows_per_file=1000)
    ds.add_columns({"twice": "id * 2"})
    ds.add_columns(pa.field("blank", pa.string()))
    ds.create_scalar_index("who", "BTREE", include=["twice", "blank"])
    assert data_read(ds, ["twice", "blank"]) == 0
    fill(ds, "blank", "filled")
    data_read(ds, ["twice", "blank"], **BY_INDEX)


def staged(ds, fragment, include=("id", "cost", "note")):
    return ds.build_index_segment(["who", "day"], "BTREE", fragment_ids=[fragment.fragment_id], include=include)


def test_segments_that_are_built_apart_cover_together(make_dataset):
    ds = make_dataset(visits(0, 3000), rows_per_file=1000)
    ds.commit_index_segments([staged(ds, fragment) for fragment in ds.get_fragments()])
    assert data_read(ds) == 0


@pytest.mark.parametrize(
    "change", ["delete", "update", "fill an included column", "fill the first of the key", "widen"]
)
def test_a_segment_that_was_built_before_a_change_gives_no_stale_value(uri, change):
    ds = pilum.write_dataset(visits(0, 3000), uri, max_rows_per_file=1000)
    parts = [staged(ds, fragment) for fragment in ds.get_fragments()]
    CHANGES[change](pilum.dataset(uri))
    ds.commit_index_segments(parts)
    data_read(ds, **BY_INDEX)
    ds.optimize.optimize_indices()
    assert data_read(ds) == 0


def test_segments_that_include_different_columns_are_refused(uri):
    ds = pilum.write_dataset(visits(0, 200), uri, max_rows_per_file=100)
    first, second = ds.get_fragments()
    with pytest.raises(InvalidInputError):
        ds.commit_index_segments([staged(ds, first, ["id"]), staged(ds, second, ["cost"])])


def test_it_covers_a_followed_delta_table_through_syncs(lake, uri):
    append(lake, events(0, 3000), partition_by=["kind"])
    ds = pilum.adopt(lake, uri)
    ds.create_scalar_index("code", "BTREE", include=["id", "kind"])
    assert data_read(ds, None, "code < 100") == 0

    for change in [
        lambda: append(lake, events(3000, 4000)),
        lambda: DeltaTable(lake).update({"id": "id + 100000"}, predicate="code < 50 AND kind = 'a'"),
        lambda: DeltaTable(lake).optimize.compact(),
    ]:
        change()
        ds = pilum.adopt(lake, uri, mode="sync")
        data_read(ds, None, "code < 100", **BY_INDEX)
        ds.optimize.optimize_indices()
        assert data_read(ds, None, "code < 100") == 0


def test_it_honours_a_followed_table_s_deletion_vectors_as_they_come_and_go(lake, uri):
    table = HandMade(lake, EVENT_COLUMNS, features=["deletionVectors"])
    file = table.append(events(0, 100))
    table.set_deleted({file: [0, 1]})
    pilum.adopt(lake, uri).create_scalar_index("id", "BTREE", include=["code"])

    for deleted in ([0, 1, 2], [3]):
        table.set_deleted({file: deleted})
        got = pilum.adopt(lake, uri, mode="sync").to_table(["id", "code"], "id < 5", **BY_INDEX)
        assert got.to_pylist() == [row for row in events(0, 5).drop("kind").to_pylist() if row["id"] not in deleted]


@pytest.mark.parametrize(
    ("kind", "include", "cause"),
    [
        ("BITMAP", ["n"], "BTREE"),
        ("BTREE", ["nn"], 'did you mean "n"'),
        ("BTREE", ["n", "n"], '"n"'),
        ("BTREE", ["k"], '"k"'),
        ("BTREE", ["s"], '"s"'),
        ("BTREE", ["structs"], '"structs"'),
    ],
)
def test_what_cannot_be_included_is_refused(uri, kind, include, cause):
    ds = pilum.write_dataset({"k": [1], "n": [2], "s": [{"x": 1}], "structs": [[{"x": 1}]]}, uri)
    with pytest.raises(InvalidInputError, match=cause):
        ds.create_scalar_index("k", kind, include=include)
    assert ds.latest_version == 1
