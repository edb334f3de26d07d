"""No two rows have one primary key and none has a null in it, whatever is committed and by whom."""

import math
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pilum
import pyarrow as pa
import pytest
from delta_tables import EVENT_COLUMNS, HandMade, append, events
from deltalake import DeltaTable
from support import assert_same, ids, put, searched
from test_rivals import interrupted

KEY = ["shop", "sku"]


def item(shop, sku, n=-1):
    return {"shop": shop, "sku": sku, "n": n}


def items(*rows):
    return pa.Table.from_pylist(list(rows), pa.schema({"shop": pa.int64(), "sku": pa.string(), "n": pa.int64()}))


@pytest.fixture(params=[4, 400], ids=["keys sorted", "keys looked up"])
def stock(request, uri):
    """Each shop has the skus `a` and `b`, and `n` counts the rows. A small change to many rows is checked by lookup."""
    rows = items(*(item(n // 2, "ab"[n % 2], n) for n in range(request.param)))
    return pilum.write_dataset(rows, uri, primary_key=KEY, max_rows_per_file=request.param // 2)


def assert_refused(ds, change, match):
    before = pilum.dataset(ds.uri).version
    with pytest.raises(pilum.InvalidInputError, match=match):
        change(ds)
    assert pilum.dataset(ds.uri).version == before


def commit_apart(ds, *rows):
    pilum.commit_fragments([pilum.write_fragments(items(row), ds) for row in rows], ds)


def adopt_more(ds, rows):
    put(file := Path(ds.uri).parent / "more.parquet", rows)
    pilum.adopt(file, ds, mode="append")


REPEATS = {
    "append": lambda ds: ds.insert([item(900, "z"), item(1, "a")]),
    "append twice": lambda ds: ds.insert([item(900, "z")] * 2),
    "append in two files": lambda ds: ds.insert([item(900, "z")] * 2, max_rows_per_file=1),
    "update onto another": lambda ds: ds.update({"sku": "'a'"}, "n = 1"),
    "update two to one": lambda ds: ds.update({"sku": "'z'"}, "shop = 1"),
    "merge that inserts": lambda ds: ds.merge_insert("n").when_not_matched_insert_all().execute([item(1, "a")]),
    "merge that updates": lambda ds: ds.merge_insert("n").when_matched_update_all().execute([item(1, "a", 0)]),
    "merge on half the key": lambda ds: ds.merge_insert("shop").when_matched_update_all().execute([item(1, "z")]),
    "overwrite": lambda ds: ds.insert([item(900, "z")] * 2, mode="overwrite"),
    "part": lambda ds: commit_apart(ds, item(1, "a")),
    "two parts": lambda ds: commit_apart(ds, item(900, "z"), item(900, "z")),
    "adoption": lambda ds: adopt_more(ds, items(item(1, "a"))),
}
NULLS = {
    "append": lambda ds: ds.insert([item(None, "z")]),
    "update": lambda ds: ds.update({"sku": "NULL"}, "n = 1"),
    "upsert": lambda ds: ds.upsert([item(1, None)]),
    "overwrite": lambda ds: ds.insert(items(item(1, None)), mode="overwrite"),
    "part": lambda ds: commit_apart(ds, item(None, "z")),
}


@pytest.mark.parametrize("name", REPEATS)
def test_a_repeated_key_is_refused_and_shown(stock, name):
    assert_refused(stock, REPEATS[name], r"unique.*\(shop, sku\) = \(\d+, .[az].\)")


@pytest.mark.parametrize("name", NULLS)
def test_a_null_key_is_refused_and_shown(stock, name):
    assert_refused(stock, NULLS[name], r"null.*\(shop, sku\) = ")


@pytest.mark.parametrize("stored", [0, 9_998, 19_998])
def test_a_repeat_is_found_wherever_it_falls_among_many_new_keys(uri, stored):
    ds = pilum.write_dataset({"id": range(0, 20_000, 2)}, uri, primary_key="id")
    fresh = list(range(1, 20_000, 20))
    assert_refused(ds, lambda ds: ds.insert({"id": [*fresh, stored]}), f"id = {stored};")
    ds.insert({"id": fresh})
    assert ds.count_rows() == 11_000


def test_a_key_is_free_once_its_row_is_deleted_or_has_another(stock):
    stock.delete("n = 0")
    stock.insert([item(0, "a", -1)])
    stock.update({"shop": "900"}, "n = 1")
    stock.insert([item(0, "b", -2)])
    stock.update({"sku": "CASE WHEN sku = 'a' THEN 'b' ELSE 'a' END"}, "shop = 1")
    assert stock.get([(0, "a"), (0, "b"), (900, "b"), (1, "a"), (1, "b")])["n"].to_pylist() == [-1, -2, 1, 3, 2]
    assert stock.validate() == []


@pytest.mark.parametrize("upkeep", ["none", "optimize_indices", "compact_files", "purge"])
def test_a_key_holds_against_rows_wherever_they_lie(stock, upkeep):
    stock.insert([item(900, "z")], auto_optimize=False)
    stock.upsert([item(1, "a")])
    getattr(stock.optimize, upkeep, lambda: None)()
    for row in (item(900, "z"), item(1, "a"), item(0, "b")):
        assert_refused(stock, lambda ds, row=row: ds.insert([row]), "unique")


@pytest.mark.parametrize(
    ("values", "again"),
    [
        (pa.array([0.0, 1.0]), pa.array([-0.0])),
        (pa.array([math.nan, 1.0]), pa.array([-math.nan])),
        (pa.array([2**64 - 1, 0], pa.uint64()), None),
        (pa.array(["", "\0"]), None),
        (pa.array(["x" * 5000 + "a", "x" * 5000 + "b"]), None),
        (pa.array([b"\xff", b"\xff\0"]), None),
        (pa.array(["b", "a"]).dictionary_encode(), pa.array(["b"]).dictionary_encode()),
        (pa.array([Decimal("1.10"), Decimal("-1.10")]), None),
        (pa.array([date(1969, 12, 31), date(1970, 1, 1)]), None),
        (pa.array([datetime(2020, 1, 1), datetime(2020, 1, 1, microsecond=1)], pa.timestamp("us", "UTC")), None),
        (pa.array([True, False]), None),
    ],
    ids=lambda values: "" if values is None else str(values.type),
)
@pytest.mark.parametrize("key", [["k"], ["k", "lot"]], ids=["alone", "first of two"])
def test_keys_are_equal_as_in_a_filter(uri, values, again, key):
    rows = pa.table({"k": values.take([0, 1] * 20), "lot": np.arange(40) // 2, "n": range(40)})
    ds = pilum.write_dataset(rows if "lot" in key else rows.slice(0, 2), uri, primary_key=key)
    repeat = pa.table({"k": values[:1] if again is None else again, "lot": [0], "n": [-1]})
    assert_refused(ds, lambda ds: ds.insert(repeat), "unique")

    assert ds.upsert(repeat)["num_updated_rows"] == 1
    wanted = rows.select(key).take([1, 0])
    plain = [tuple(row.values()) if "lot" in key else row["k"] for row in wanted.to_pylist()]
    assert ds.get(wanted)["n"].to_pylist() == ds.get(plain)["n"].to_pylist() == [1, -1]


def test_a_field_of_a_struct_can_be_the_key(uri):
    ds = pilum.write_dataset({"s": [{"id": 1, "x": 10}, {"id": 2, "x": 20}], "n": [1, 2]}, uri, primary_key="s.id")
    assert_refused(ds, lambda ds: ds.insert({"s": [{"id": 1, "x": 0}], "n": [0]}), "unique")
    assert_refused(ds, lambda ds: ds.insert({"s": [None], "n": [0]}), "null")
    assert_refused(ds, lambda ds: ds.drop_columns("s"), "primary key")
    ds.upsert({"s": [{"id": 1, "x": 11}]})
    assert ds.get([2, 1])["s"].to_pylist() == [{"id": 2, "x": 20}, {"id": 1, "x": 11}]


def test_setting_a_key_checks_the_live_rows(make_dataset):
    ds = make_dataset(pa.table({"id": [1, 2, 3, 1, None], "n": range(5)}), rows_per_file=2)
    assert_refused(ds, lambda ds: ds.set_primary_key("id"), "null")
    ds.delete("n = 4")
    assert_refused(ds, lambda ds: ds.set_primary_key("id"), "id = 1")
    assert (ds.primary_key, ds.describe_indices()) == ([], [])

    ds.delete("n = 0")
    ds.set_primary_key("id")
    assert (pilum.dataset(ds.uri).primary_key, ds.get([1])["n"].to_pylist()) == (["id"], [3])


def test_a_refused_first_write_leaves_no_dataset(uri):
    with pytest.raises(pilum.InvalidInputError, match="unique"):
        pilum.write_dataset({"id": [1, 1]}, uri, primary_key="id")
    with pytest.raises(pilum.NotFoundError):
        pilum.dataset(uri)


@pytest.mark.parametrize("key", ["lacking", ["id", "id"], "tags", "s"])
def test_a_key_is_of_distinct_scalar_columns(uri, key):
    ds = pilum.write_dataset({"id": [1], "tags": [[1]], "s": [{"x": 1}]}, uri)
    assert_refused(ds, lambda ds: ds.set_primary_key(key), key if isinstance(key, str) else "twice")


def test_an_existing_btree_becomes_the_key_and_outlives_it(uri):
    ds = pilum.write_dataset({"id": [1, 2]}, uri)
    ds.create_scalar_index("id", "BTREE", name="mine")
    files = set(uri.rglob("_indices/*"))
    ds.set_primary_key("id")
    assert set(uri.rglob("_indices/*")) == files

    ds.set_primary_key(None)
    ds.insert({"id": [1]})
    assert (ds.primary_key, [index.name for index in ds.describe_indices()]) == ([], ["mine"])


def test_the_columns_and_the_index_of_a_key_cannot_be_dropped(stock):
    (name,) = (index.name for index in stock.describe_indices())
    assert_refused(stock, lambda ds: ds.drop_columns("sku"), "primary key")
    assert_refused(stock, lambda ds: ds.drop_index(name), "primary key")
    assert_refused(stock, lambda ds: ds.create_scalar_index("n", "BTREE", name=name), name)
    assert_refused(stock, lambda ds: ds.insert({"shop": [1]}, mode="overwrite"), "primary key")


def test_a_key_outlives_the_rebuilding_of_its_index(stock):
    stock.create_scalar_index(KEY, "BTREE", name=stock.describe_indices()[0].name, include=["n"])
    assert stock.primary_key == KEY
    stock.drop_columns("n")
    assert_refused(stock, lambda ds: ds.insert([{"shop": 1, "sku": "a"}]), "unique")


def test_a_key_follows_a_rename_and_a_widening(uri):
    ds = pilum.write_dataset({"id": pa.array(range(100), pa.int32())}, uri, primary_key="id")
    ds.alter_columns({"path": "id", "name": "code", "data_type": pa.int64()})
    ds.insert({"code": [2**32 + 1]})
    assert_refused(ds, lambda ds: ds.insert({"code": [1]}), "code = 1")
    assert ds.get([2**32 + 1, 1, 2**32 + 2])["code"].to_pylist() == [2**32 + 1, 1, None]


def test_an_overwrite_keeps_replaces_or_removes_the_key(stock):
    stock.insert({"sku": ["a", "b"], "shop": ["x", "x"], "n": [1, 2]}, mode="overwrite")
    assert (stock.primary_key, stock.get([("x", "b")])["n"].to_pylist()) == (KEY, [2])
    stock.insert({"id": [1, 2]}, mode="overwrite", primary_key="id")
    assert stock.primary_key == ["id"]
    stock.insert({"id": [1, 1]}, mode="overwrite", primary_key=[])
    assert stock.primary_key == []


def test_a_restore_keeps_the_key_or_is_refused(uri):
    ds = pilum.write_dataset({"id": [1, 1, 2], "n": [0, 1, 2]}, uri)
    ds.delete("n = 0")
    ds.set_primary_key("id")
    ds.upsert({"id": [2], "n": [9]})
    assert_refused(ds.checkout_version(1), pilum.Dataset.restore, "id = 1")

    ds.checkout_version(2).restore()
    ds.checkout_latest()
    assert (ds.primary_key, ds.get([2, 1])["n"].to_pylist()) == (["id"], [2, 1])
    assert_refused(ds, lambda ds: ds.insert({"id": [2], "n": [0]}), "unique")
    assert ds.validate() == []


def test_parts_are_checked_against_the_key_and_the_rows_at_their_commit(uri):
    ds = pilum.write_dataset(items(item(1, "a")), uri)
    sound, doubled = (pilum.write_fragments(items(item(shop, "a", 7)), uri) for shop in (2, 1))
    ds.set_primary_key(KEY)
    assert_refused(ds, lambda ds: pilum.commit_fragments([sound, doubled], ds), "unique")

    ds.delete("shop = 1")
    pilum.commit_fragments([sound, doubled], ds)
    assert ds.get([(1, "a"), (2, "a")])["n"].to_pylist() == [7, 7]


def test_a_sync_of_a_folder_keeps_the_key(lake, uri):
    put(lake / "a.parquet", events(0, 100))
    put(lake / "b.parquet", events(100, 103))
    ds = pilum.adopt(lake, uri)
    ds.set_primary_key("id")
    for name, rows in [("c.parquet", events(99, 100)), ("b.parquet", events(99, 103))]:
        put(lake / name, rows)
        assert_refused(ds, pilum.Dataset.sync, "id = 99")
        (lake / "c.parquet").unlink(missing_ok=True)

    put(lake / "a.parquet", events(0, 99))
    ds.sync()
    assert (ds.primary_key, ds.get([99, 0])) == (["id"], events(0, 100).take([99, 0]))


def test_a_sync_that_discards_a_delete_brings_back_no_repeated_key(lake, uri):
    put(lake / "a.parquet", {"id": [*range(50), 1], "n": range(51)})
    ds = pilum.adopt(lake, uri)
    ds.delete("n = 50")
    ds.set_primary_key("id")
    assert_refused(ds, lambda ds: ds.sync(discard_edits=True), "id = 1")


def test_a_sync_of_a_delta_table_keeps_the_key(lake, uri):
    append(lake, events(0, 100))
    ds = pilum.adopt(lake, uri)
    ds.set_primary_key("id")
    append(lake, events(99, 101))
    assert_refused(ds, pilum.Dataset.sync, "id = 99")

    DeltaTable(lake).delete("id = 99")
    DeltaTable(lake).update({"code": "-1"}, predicate="id = 5")
    ds.sync()
    assert ds.get([5, 99, 100])["code"].to_pylist() == [-1, None, events(100, 101)["code"][0].as_py()]


def test_a_row_that_a_delta_table_brings_back_is_checked(lake, uri):
    table = HandMade(lake, EVENT_COLUMNS)
    table.append(events(0, 100))
    late = table.append(events(99, 102))
    table.set_deleted({late: [0]})
    ds = pilum.adopt(lake, uri)
    ds.set_primary_key("id")
    table.set_deleted({late: [1]})
    assert_refused(ds, pilum.Dataset.sync, "id = 99")


def test_a_sync_cannot_drop_the_column_of_the_key(lake, uri):
    table = HandMade(lake, EVENT_COLUMNS, mapping="name")
    table.append(events(0, 10))
    ds = pilum.adopt(lake, uri)
    ds.set_primary_key("code")
    table.drop_field("code")
    assert_refused(ds, pilum.Dataset.sync, "primary key")


@pytest.mark.parametrize("is_compacted", [False, True])
def test_an_append_is_checked_against_what_a_rival_added(stock, is_compacted):
    def rival():
        other = pilum.dataset(stock.uri)
        other.insert([item(900, "z", 1)])
        if is_compacted:
            other.optimize.compact_files()

    with pytest.raises(pilum.InvalidInputError, match="unique"):
        stock.insert(interrupted(items(item(900, "z", 2), item(901, "z")), rival))
    assert pilum.dataset(stock.uri).to_table(filter="shop >= 900") == items(item(900, "z", 1))


def test_an_append_is_checked_against_a_key_that_a_rival_set(uri):
    ds = pilum.write_dataset(items(item(1, "a")), uri)
    with pytest.raises(pilum.InvalidInputError, match="unique"):
        ds.insert(interrupted(items(item(1, "a"), item(2, "a")), lambda: pilum.dataset(uri).set_primary_key(KEY)))
    assert pilum.dataset(uri).count_rows() == 1


def test_setting_a_key_checks_what_a_rival_added(uri):
    ds = pilum.write_dataset({"id": range(100)}, uri)

    def rival(_progress):
        if ds.latest_version == 1:
            pilum.dataset(uri).insert({"id": [7]})

    with pytest.raises(pilum.InvalidInputError, match="id = 7"):
        ds.set_primary_key("id", progress=rival)


def test_of_rival_inserts_of_one_key_one_lands_and_all_upserts_do(stock):
    def write(n):
        ds = pilum.dataset(stock.uri)
        added = ds.upsert([item(901, "z", n)])["num_inserted_rows"]
        try:
            ds.insert([item(900, "z", n)])
        except pilum.InvalidInputError:
            return added, 0
        return added, 1

    with ThreadPoolExecutor(6) as pool:
        assert np.sum(list(pool.map(write, range(6))), axis=0).tolist() == [1, 1]
    assert sorted(pilum.dataset(stock.uri).to_table(filter="shop >= 900")["shop"].to_pylist()) == [900, 901]


def test_an_upsert_replaces_and_adds_in_one_version(stock):
    counts = stock.upsert([item(1, "b", -1), item(900, "c", -2)])
    assert (stock.version, counts) == (2, {"num_inserted_rows": 1, "num_updated_rows": 1, "num_deleted_rows": 0})
    assert stock.get([(900, "c"), (1, "b"), (1, "a")])["n"].to_pylist() == [-2, -1, 2]
    assert_refused(stock, lambda ds: ds.upsert([item(901, "a")] * 2), "901")
    assert_refused(stock, lambda ds: ds.upsert([{"shop": 1, "n": 0}]), "sku")


def test_get_gives_a_row_for_each_key_however_they_are_given(stock):
    asked = items(item(1, "b"), item(1, "q"), item(0, "a"), item(None, "a"), item(1, "b")).select(["sku", "shop"])
    wanted = items(item(1, "b", 3), {}, item(0, "a", 0), {}, item(1, "b", 3))
    tuples = [(row["shop"], row["sku"]) for row in asked.to_pylist()]
    for keys in (tuples, asked, asked.to_pylist(), asked.to_pydict(), asked.to_struct_array(), asked.to_pandas()):
        assert_same(stock.get(keys), wanted)
    assert (stock.get(tuples, ["n"]), stock.get([])) == (wanted.select(["n"]), items())
    assert_refused(stock, lambda ds: ds.get([1]), "shop")


def test_get_finds_no_row_for_a_value_that_the_key_cannot_hold(uri):
    ds = pilum.write_dataset({"id": pa.array([0, 1, 2], pa.int8())}, uri, primary_key="id")
    for keys in ([2, 257], [2.0, 1.5], np.array([2, 257]), pa.array([2.0, 1.5]), pd.Series([2, 257]), [2, None]):
        assert ds.get(keys)["id"].to_pylist() == [2, None], keys


def test_get_reads_the_values_of_dicts_as_the_type_of_the_key(uri):
    ds = pilum.write_dataset({"id": pa.array([2**64 - 1], pa.uint64())}, uri, primary_key="id")
    assert ds.get([{"id": 2**64 - 1}]) == ds.get({"id": [2**64 - 1]}) == ds.to_table()


def test_get_and_a_small_append_read_no_file_of_other_keys(uri):
    ds = pilum.write_dataset({"id": np.random.default_rng(0).permutation(20_000)}, uri, primary_key="id")
    others = ds.data_files()
    ds.insert({"id": [-1]})
    assert (searched(ds, "id = 7"), ids(ds, "id = 7")) == (["id_idx"], [7])
    for file in others:
        Path(file).unlink()

    ds = pilum.dataset(uri)
    ds.insert({"id": [-2, 20_000]})
    assert ds.get([20_000, -1])["id"].to_pylist() == [20_000, -1]


def test_get_and_upsert_need_a_key(uri):
    ds = pilum.write_dataset({"id": [1]}, uri)
    for call in (lambda ds: ds.get([1]), lambda ds: ds.upsert({"id": [1]})):
        assert_refused(ds, call, "set_primary_key")
