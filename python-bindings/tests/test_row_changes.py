"""`delete`, `update` and `merge_insert`."""

import datetime
import decimal
import json

import pilum
import pyarrow as pa
import pytest
from support import assert_same, ids, numbered, orders
from test_geometry import at, geoparquet, quadrants

ITEMS = pa.table(
    {"id": [0, 1, 2, 3], "n": pa.array([10, None, 30, 40], pa.int8()), "name": ["a", "b", None, "d"]},
    pa.schema([pa.field("id", pa.int64(), nullable=False), ("n", pa.int8()), ("name", pa.string())]),
)
WORDS = ["a long string, which is not inline", None, "b", ""]
COLUMNS = {
    "view": pa.array(WORDS, pa.string_view()),
    "dictionary": pa.array(WORDS, pa.dictionary(pa.int8(), pa.string(), ordered=True)),
    "runs": pa.RunEndEncodedArray.from_arrays([1, 2, 4], ["a", None, "b"]),
    "seconds": pa.array([1, None, 3, 4], pa.timestamp("s", "Europe/Paris")),
    "date64": pa.array([datetime.date(2020, 1, day) for day in (1, 2, 3, 4)], pa.date64()),
    "decimal": pa.array([decimal.Decimal("1.25"), None, 3, 4], pa.decimal256(50, 2)),
    "floats": pa.array([float("nan"), None, -0.0, 1.5], pa.float16()),
    "uuid": pa.array([b"a" * 16, None, b"b" * 16, b"c" * 16], pa.uuid()),
    "nulls": pa.nulls(4),
    "vectors": pa.array([[1, 2], [0, 0], [3, None], [5, 6]], pa.list_(pa.float32(), 2)),
    "list_view": pa.array([[1], None, [], [2, None]], pa.list_view(pa.int32())),
    "list_of_views": pa.array([WORDS, None, [], ["x"]], pa.list_(pa.string_view())),
    "map": pa.array([[("a", 1)], None, [], [("b", None)]], pa.map_(pa.string(), pa.int8())),
    "struct": pa.array(
        [{"a": 1, "b": "x"}, None, {"a": 2, "b": None}, {"a": 3, "b": "y"}],
        pa.struct([pa.field("a", pa.int8(), nullable=False), ("b", pa.dictionary(pa.int32(), pa.string()))]),
    ),
    "list_of_structs": pa.array([[{"a": 1}], None, [], [None, {"a": None}]]),
}


def upsert(ds, on="id"):
    return ds.merge_insert(on).when_matched_update_all().when_not_matched_insert_all()


def failing(table):
    yield from table.to_batches()
    raise RuntimeError("the source broke")


@pytest.mark.parametrize("name", COLUMNS)
def test_every_change_keeps_the_values_of_every_type(make_dataset, name):
    if name == "runs" and make_dataset(ITEMS).data_files()[0].endswith("000000000.parquet"):
        pytest.skip("PyArrow writes no run-end encoded Parquet")
    ds = make_dataset(numbered(COLUMNS[name]), rows_per_file=2)
    table = ds.to_table()
    ds.update({"id": "id"}, "id = 1")
    ds.update({"x": "x"}, "id = 0")
    assert_same(ds.to_table(), table, [2, 3, 1, 0])
    upsert(ds).execute(table.slice(1, 2))
    upsert(ds).execute({"id": [3]})
    assert_same(ds.to_table(), table, [0, 1, 2, 3])
    ds.delete("id = 1")
    ds.add_columns(lambda batch: pa.table({"function": batch["x"]}))
    ds.add_columns({"sql": "x"})
    for copy in ("function", "sql"):
        assert_same(ds.to_table(["id", copy]).rename_columns(["id", "x"]), table, [0, 2, 3])
    ds.optimize.cluster("id")
    assert_same(ds.to_table(["id", "x"]), table, [0, 2, 3])
    upsert(ds).execute({"id": [9]})
    assert ds.take([3]).to_pylist() == [{"id": 9, "x": None, "function": None, "sql": None}]
    assert ds.validate() == []


@pytest.mark.parametrize("name", ["view", "dictionary", "seconds", "date64", "decimal", "floats", "uuid"])
def test_any_scalar_is_a_key_and_a_null_matches_nothing(make_dataset, name):
    ds = make_dataset(numbered(COLUMNS[name]))
    table = ds.to_table()
    nulls = table["x"].null_count
    assert list(upsert(ds, "x").execute(table).values()) == [nulls, 4 - nulls, 0]


def test_only_rows_where_the_condition_is_true_change(make_dataset):
    ds = make_dataset(ITEMS)
    assert ds.update({"name": "$new", "n": "n + id"}, "n <> 10", params={"new": "z"}) == {"num_rows_updated": 2}
    assert ds.delete("NOT n > 32") == {"num_deleted_rows": 2}
    assert ds.to_table().to_pydict() == {"id": [1, 3], "n": [None, 43], "name": ["b", "z"]}


def test_a_delete_takes_parameters(make_dataset):
    ds = make_dataset(ITEMS)
    ds.delete("name IN ($names)", params={"names": ["a", "d"]})
    assert ids(ds, None) == [1, 2]


def test_a_merge_deletes_the_matched_rows_that_pass_its_condition(make_dataset):
    ds = make_dataset(ITEMS)
    done = ds.merge_insert("id").when_matched_delete("target.n > source.n").execute({"id": [0, 1, 2], "n": [20] * 3})
    assert (done["num_deleted_rows"], ids(ds, None)) == (1, [0, 1, 3])


def test_the_source_of_a_merge_is_cast_to_its_schema(make_dataset):
    ds = make_dataset(ITEMS)
    upsert(ds).execute(pa.table({"id": ["1"], "n": ["7"]}), schema=ITEMS.select(["id", "n"]).schema)
    assert ids(ds, "n = 7") == [1]


def test_a_change_of_no_rows_makes_no_version(make_dataset):
    ds = make_dataset(ITEMS)
    ds.delete("id = 9")
    ds.update({"n": "1"}, "id = 9")
    upsert(ds).execute(ITEMS.slice(0, 0))
    assert ds.version == 1


def test_a_delete_keeps_the_fragments_and_can_empty_the_dataset(make_dataset):
    ds = make_dataset(orders(2000), rows_per_file=500)
    ds.delete("id % 2 = 0")
    assert [(each.physical_rows, each.num_deletions) for each in ds.get_fragments()] == [(500, 250)] * 4
    assert ds.scanner().profile()["rows"] == 1000
    ds.delete("true")
    assert (ds.count_rows(), ds.get_fragments()) == (0, [])


def test_a_merge_takes_several_keys_and_a_condition_for_each_clause(make_dataset):
    ds = make_dataset(pa.table({"a": ["x", "x", "xy", "z", "z"], "b": ["yz", "", "z", "1", "2"], "v": [1] * 5}))
    merge = ds.merge_insert(["a", "b"]).when_matched_update_all("source.v > target.v")
    merge.when_not_matched_insert_all("v > 0").when_not_matched_by_source_delete("b = '2'")
    done = merge.execute({"a": ["x", "xy", "n", "n"], "b": ["yz", "z", "1", "2"], "v": [5, 0, 7, 0]})
    assert done == {"num_inserted_rows": 1, "num_updated_rows": 1, "num_deleted_rows": 1}
    assert ds.to_table(["a", "v"]).to_pydict() == {"a": ["x", "xy", "z", "x", "n"], "v": [1, 1, 1, 5, 7]}
    assert ds.merge_insert("a").when_matched_delete().execute({"a": ["x"]})["num_deleted_rows"] == 2


def test_a_stale_handle_changes_the_latest_version(make_dataset):
    stale = make_dataset(ITEMS)
    pilum.dataset(stale.uri).alter_columns({"path": "n", "data_type": pa.int64()})
    pilum.dataset(stale.uri).add_columns({"extra": "id"})
    upsert(stale).execute([{"id": 9, "n": 1000, "extra": 5}])
    assert stale.to_table(filter="id = 9").to_pylist() == [{"id": 9, "n": 1000, "name": None, "extra": 5}]


BAD = {
    "no condition": (lambda ds: ds.delete(None), "condition"),
    "unknown name": (lambda ds: ds.delete("nam = 'a'"), 'did you mean "name"'),
    "not a condition": (lambda ds: ds.delete("id + 1"), ""),
    "nothing set": (lambda ds: ds.update({}), "at least one"),
    "unknown column": (lambda ds: ds.update({"nam": "'a'"}), 'did you mean "name"'),
    "wrong type, no rows": (lambda ds: ds.update({"n": "true"}, "false"), '"n"'),
    "overflow": (lambda ds: ds.update({"n": "300"}), '"n"'),
    "overflow in a sum": (lambda ds: ds.update({"n": "n * n"}), '(?i)overflow|"n"'),
    "fraction": (lambda ds: ds.update({"n": "1.5"}), "fraction"),
    "not a number": (lambda ds: ds.update({"n": "name"}), '"n"'),
    "null in required": (lambda ds: ds.update({"id": "n"}), '"id"'),
    "no clause": (lambda ds: ds.merge_insert("id").execute(ITEMS), "nothing"),
    "no key": (lambda ds: upsert(ds, []).execute(ITEMS), "key"),
    "lacks the key": (lambda ds: upsert(ds).execute({"n": [1]}), "lacks the key"),
    "lacks a required column": (lambda ds: upsert(ds, "name").execute({"name": ["new"]}), '"id"'),
    "extra column": (lambda ds: upsert(ds).execute({"id": [1], "more": [1]}), "more"),
    "source's type": (lambda ds: upsert(ds).execute(pa.table({"id": ["1"]})), '"id"'),
    "matched twins": (lambda ds: upsert(ds).execute({"id": [1, 2, 1]}), "rows 0 and 2"),
    "new twins": (lambda ds: upsert(ds).execute({"id": [8, 8]}), "rows 0 and 1"),
    "bare name": (lambda ds: ds.merge_insert("id").when_matched_update_all("n > 1").execute(ITEMS), "source.x"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_commits_nothing_and_leaves_no_file(uri, name):
    (change, message), ds = BAD[name], pilum.write_dataset(ITEMS, uri)
    before = set(uri.rglob("*.*"))
    with pytest.raises(pilum.InvalidInputError, match=message or None):
        change(ds)
    assert set(uri.rglob("*.*")) == before


def test_a_source_that_fails_halfway_commits_nothing(make_dataset):
    ds = make_dataset(ITEMS)
    with pytest.raises(Exception, match="the source broke"):
        upsert(ds).execute(failing(ITEMS))
    assert pilum.dataset(ds.uri).version == 1


@pytest.mark.parametrize("how", ["update", "merge"])
def test_a_moved_geometry_is_found_where_it_now_is(make_dataset, how):
    table = geoparquet(quadrants(10))
    ds, south_west = make_dataset(table, rows_per_file=10), table["geometry"][20].as_py()
    if how == "update":
        ds.update({"geometry": "$new"}, "id = 0", params={"new": south_west})
    else:
        upsert(ds).execute({"id": [0], "geometry": [south_west]})
    where = "ST_BoxIntersects(ST_Box2D(geometry), $window)"
    for _ in range(2):
        assert ids(ds, where, **at(-20, -20, 0, 0)) == [*range(20, 30), 0]
        declared = "covering" in json.loads(ds.schema.metadata[b"geo"])["columns"]["geometry"]
        assert not declared or ds.to_table(filter="id = 0")["cover"][0] == table["cover"][20]
        ds.optimize.compact_files()


@pytest.mark.parametrize(("value", "sql"), [([1], "[1.5]"), ([[1]], "[[1.5]]"), ({"a": 1}, "named_struct('a', 1.5)")])
def test_an_update_cuts_off_no_fraction_at_any_depth(uri, value, sql):
    with pytest.raises(pilum.InvalidInputError, match="fraction"):
        pilum.write_dataset({"x": [value]}, uri).update({"x": sql})
