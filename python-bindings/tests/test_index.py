"""Scalar indexes: their names, their answers, and which one serves a filter."""

import itertools

import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from samples import DICTIONARIES, SCALARS, repeated
from support import INDEX_KINDS, assert_same, ids, numbered, orders

ROWS = 40_000
TABLE = orders(ROWS)


def described(ds):
    return {index.name: index.index_type for index in ds.describe_indices()}


def used(ds, where, **options):
    return sorted(ds.scanner(filter=where, **options).profile()["indexes_used"])


@pytest.fixture
def small(uri):
    return pilum.write_dataset(orders(100), uri)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    """`TABLE` with every kind of index on `code`, the btree last, and a btree on `note`."""
    ds = pilum.write_dataset(TABLE, tmp_path_factory.mktemp("indexed") / "dataset")
    for name, kind in [("bloom", "BLOOMFILTER"), ("zones", "ZONEMAP"), ("tree", "BTREE")]:
        ds.create_scalar_index("code", kind, name=name)
    ds.create_scalar_index("note", "BTREE", name="notes")
    return ds


def test_an_index_is_a_new_version_that_describes_it(small, uri):
    small.create_scalar_index("code", "BTREE")
    assert small.version == 2
    (index,) = pilum.dataset(uri).describe_indices()
    assert (index.name, index.index_type, index.field_names) == ("code_idx", "BTREE", ["code"])
    assert (index.num_rows_indexed, index.num_unindexed_rows, index.num_segments) == (100, 0, 1)
    assert index.total_size_bytes == sum(f.stat().st_size for f in (uri / "_indices").rglob("*") if f.is_file())
    assert described(pilum.dataset(uri, version=1)) == {}


def test_another_kind_stands_beside_an_index_and_the_same_kind_replaces_it(small):
    for kind in ("ZONEMAP", "BTREE", "ZONEMAP", "BTREE"):
        small.create_scalar_index("code", kind)
    assert described(small) == {"code_idx": "ZONEMAP", "code_btree_idx": "BTREE"}


def test_a_taken_name_is_replaced_unless_that_is_declined(small):
    small.create_scalar_index("code", "BTREE", name="mine")
    with pytest.raises(pilum.InvalidInputError, match="mine"):
        small.create_scalar_index("code", "BTREE", name="mine", replace=False)
    assert small.version == 2
    small.create_scalar_index("code", "BTREE", name="mine")
    assert (small.version, described(small)) == (3, {"mine": "BTREE"})


def test_a_dropped_index_serves_only_older_versions(small, uri):
    small.create_scalar_index("code", "BTREE")
    small.drop_index("code_idx")
    assert described(small) == {}
    assert used(small, "code = 5", use_scalar_index="always") == []
    assert used(pilum.dataset(uri, version=2), "code = 5", use_scalar_index="always") == ["code_idx"]
    with pytest.raises(pilum.NotFoundError, match="code_idx"):
        small.drop_index("code_idx")


def test_an_overwrite_leaves_no_index_of_the_old_rows(small, uri):
    small.create_scalar_index("id", "BTREE")
    ds = pilum.write_dataset(orders(100, start=50), uri, mode="overwrite")
    assert ids(ds, "id < 52", use_scalar_index="always") == [50, 51]


@pytest.mark.parametrize("name", SCALARS | DICTIONARIES)
def test_every_kind_finds_every_scalar_type(uri, name):
    values = repeated((SCALARS | DICTIONARIES)[name], 30)
    key = values[0].value if name in DICTIONARIES else values[0]
    cells = values.to_pylist()
    equal = [row for row, cell in enumerate(cells) if cell == cells[0]]
    null = [row for row, cell in enumerate(cells) if cell is None]
    # NaN is never at most a number in Python either, so the two orders agree here.
    at_most = [row for row, cell in enumerate(cells) if cell is not None and cell <= cells[0]]
    ds = pilum.write_dataset(numbered(values), uri, max_rows_per_file=20)
    options = {"use_scalar_index": "always", "use_stats": False}
    for kind in INDEX_KINDS:
        ds.create_scalar_index("x", kind, name=kind)
        assert used(ds, "x = $key", params={"key": key}, **options) == [kind]
        assert ids(ds, "x = $key", params={"key": key}, **options) == equal, kind
        assert ids(ds, "x <= $key", params={"key": key}, **options) == at_most, kind
        assert ids(ds, "x IS NULL", **options) == null, kind
        ds.drop_index(kind)


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_an_index_on_a_struct_field_serves_that_field_alone(make_dataset, kind):
    structs = [{"v": 5, "w": 6}, None, {"v": None, "w": 5}, {"v": 6, "w": 6}]
    ds = make_dataset(pa.table({"id": range(4), "s": structs, "v": [6, 5, 5, 5]}))
    ds.create_scalar_index("s.v", kind, name="leaf")
    assert ds.describe_indices()[0].field_names == ["s.v"]
    cases = [("s.v = 5", [0], ["leaf"]), ("s.v IS NULL", [1, 2], ["leaf"]), ("s.w = 5", [2], []), ("v = 6", [0], [])]
    for where, rows, indexes in cases:
        assert ids(ds, where, use_scalar_index="always") == rows, where
        assert used(ds, where, use_scalar_index="always") == indexes, where


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_rows_appended_after_an_index_are_found(small, uri, kind):
    small.create_scalar_index("id", kind)
    ds = pilum.write_dataset(orders(30, start=90), uri, mode="append")
    (index,) = ds.describe_indices()
    assert (index.num_rows_indexed, index.num_unindexed_rows) == (100, 30)
    assert ids(ds, "id IN (3, 95, 110)", use_scalar_index="always") == [3, 95, 95, 110]
    assert ds.count_rows("id >= 90") == 40


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_an_index_on_no_rows_hides_no_later_row(uri, kind):
    pilum.write_dataset(orders(0), uri).create_scalar_index("id", kind)
    ds = pilum.write_dataset(orders(5), uri, mode="append")
    assert ids(ds, "id = 3", use_scalar_index="always") == [3]


def test_an_index_built_through_an_old_handle_keeps_a_rival_append(small, uri):
    pilum.write_dataset(orders(10, start=100), uri, mode="append")
    small.create_scalar_index("id", "BTREE")
    assert ids(pilum.dataset(uri), "id IN (99, 100)", use_scalar_index="always") == [99, 100]


@pytest.mark.parametrize("kinds", list(itertools.permutations(["BLOOMFILTER", "BTREE"])), ids=" then ".join)
def test_a_range_uses_the_btree_whichever_index_came_first(uri, kinds):
    ds = pilum.write_dataset(TABLE, uri)
    for kind in kinds:
        ds.create_scalar_index("code", kind, name=kind)
    assert used(ds, "code >= 20000 AND code < 20003") == ["BTREE"]
    assert used(ds, "code = 20000") == ["BTREE"]
    assert ds.count_rows("code >= 20000 AND code < 20003") == 3


def test_an_equality_uses_the_bloom_filter_when_the_btree_is_ignored(indexed):
    options = {"ignored_scalar_indices": ["tree", "zones"], "use_scalar_index": "always"}
    assert used(indexed, "code = 20000", **options) == ["bloom"]
    assert ids(indexed, "code = 20000", **options) == [TABLE["code"].index(20_000).as_py()]
    assert used(indexed, "code < 3", **options) == []


def test_a_filter_that_matches_most_rows_is_scanned_unless_an_index_is_demanded(indexed):
    options = {"ignored_scalar_indices": ["zones"]}
    assert used(indexed, "code >= 100", **options) == []
    assert used(indexed, "code >= 100", use_scalar_index="always", **options) == ["tree"]
    want = TABLE.filter(pc.field("code") >= 100)["id"].to_pylist()
    assert ids(indexed, "code >= 100", use_scalar_index="always", **options) == want


def test_indexes_can_be_turned_off(indexed):
    profile = indexed.scanner(filter="code = 20000", use_scalar_index=False).profile()
    assert (profile["rows"], profile["indexes_used"], profile["index_bytes_read"]) == (1, [], 0)


def test_an_or_uses_indexes_only_when_each_side_has_one(indexed):
    code, note, amount = TABLE["code"][7].as_py(), TABLE["note"][9].as_py(), TABLE["amount"][11].as_py()
    assert used(indexed, f"code = {code} OR note = '{note}'") == ["notes", "tree"]
    assert ids(indexed, f"code = {code} OR note = '{note}'") == [7, 9]
    assert ids(indexed, f"code = {code} OR amount = $v", params={"v": amount}) == [7, 11]


def test_the_rest_of_an_and_is_checked_after_the_index(indexed):
    want = [row for row, code in enumerate(TABLE["code"].to_pylist()) if code < 8 and row % 2]
    assert used(indexed, "code < 8 AND id % 2 = 1") == ["tree"]
    assert ids(indexed, "code < 8 AND id % 2 = 1") == want
    assert ids(indexed, "code < 8 AND id % 2 = 1", offset=1, limit=2) == want[1:3]


def test_a_prefix_uses_the_btree(indexed):
    prefix = TABLE["note"][9].as_py()[:-3]
    want = TABLE.filter(pc.starts_with(pc.field("note"), prefix))["id"].to_pylist()
    for where in (f"note LIKE '{prefix}%'", f"starts_with(note, '{prefix}')"):
        assert (ids(indexed, where), used(indexed, where)) == (want, ["notes"])


def test_the_plan_names_every_index_on_the_column_and_no_other(indexed):
    plan = indexed.scanner(filter="code BETWEEN 10 AND 12").explain_plan()
    assert [name for name in ("bloom", "zones", "tree", "notes") if name in plan] == ["bloom", "zones", "tree"]


def test_a_lookup_reads_a_few_pages(indexed):
    where = f"note = '{TABLE['note'][12_345].as_py()}'"
    lookup, scan = (indexed.scanner(filter=where, use_scalar_index=use).profile() for use in (True, False))
    assert_same(indexed.to_table(filter=where), TABLE, [12_345])
    assert (lookup["rows"], lookup["dense_pages"]) == (1, 0)
    assert 0 < lookup["sparse_pages"] <= 2 * TABLE.num_columns
    assert 0 < lookup["data_bytes_read"] * 4 < scan["data_bytes_read"]


def test_an_index_is_loaded_page_by_page_and_then_cached(uri):
    ds = pilum.write_dataset(TABLE, uri)
    ds.create_scalar_index("note", "BTREE")
    scanner = ds.scanner(filter="note = $v", params={"v": TABLE["note"][5]})
    first, second = scanner.profile(), scanner.profile()
    assert first["rows"] == second["rows"] == 1
    assert 0 < first["index_bytes_read"] * 4 < ds.describe_indices()[0].total_size_bytes
    assert second["index_bytes_read"] == 0


def test_a_bloom_filter_spares_the_data_for_absent_keys(uri):
    ds = pilum.write_dataset(TABLE, uri)
    ds.create_scalar_index("note", "BLOOMFILTER")

    def cost(use):
        filters = [f"note = 'note-8{key}-absent'" for key in range(10)]
        profiles = [ds.scanner(filter=where, use_scalar_index=use).profile() for where in filters]
        assert [profile["rows"] for profile in profiles] == [0] * 10
        return sum(profile["data_bytes_read"] for profile in profiles)

    assert cost("always") * 4 < cost(False)


def test_a_zone_map_skips_data_without_statistics(uri):
    ds = pilum.write_dataset(numbered(TABLE["amount"].sort()), uri)
    ds.create_scalar_index("x", "ZONEMAP")
    options = {"filter": "x < 0.001", "use_stats": False}
    zoned, scan = (ds.scanner(use_scalar_index=use, **options).profile() for use in ("always", False))
    assert zoned["rows"] == scan["rows"] == TABLE.filter(pc.field("amount") < 0.001).num_rows
    assert zoned["data_bytes_read"] * 2 < scan["data_bytes_read"]
