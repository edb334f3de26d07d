"""`order_by`: the same rows with and without an index, and what the index saves."""

import math
import subprocess
import sys

import numpy as np
import pilum
import pyarrow as pa
import pytest
from pilum import ColumnOrdering
from pilum.errors import InvalidInputError
from support import BY_INDEX, BY_SCAN, assert_same, ids, numbered

LATEST = ColumnOrdering("ts", ascending=False)
each_direction = pytest.mark.parametrize(
    ("ascending", "nulls_first"), [(True, False), (True, True), (False, False), (False, True)]
)


def visits(start, stop):
    rng, rows = np.random.default_rng(start), stop - start
    return pa.table(
        {
            "id": range(start, stop),
            "who": rng.integers(0, 20, rows),
            "ts": pa.array(rng.integers(0, 20_000, rows), mask=rng.random(rows) < 0.002),
            "cost": rng.random(rows),
        }
    )


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    """Its indexes have two segments and lack some rows, and some of their rows are deleted."""
    ds = pilum.write_dataset(visits(0, 40_000), tmp_path_factory.mktemp("visits"), auto_optimize=False)
    ds.insert(visits(40_000, 43_000))
    for name, key in {"by_ts": "ts", "by_who": ["who", "ts"]}.items():
        parts = [ds.build_index_segment(key, "BTREE", [each.fragment_id], name=name) for each in ds.get_fragments()]
        ds.commit_index_segments(parts)
    ds.insert(visits(43_000, 43_100))
    ds.delete("id % 11 = 0 OR ts < 300")
    assert {(index.num_segments, index.num_unindexed_rows > 0) for index in ds.describe_indices()} == {(2, True)}
    return ds


def in_order(table, *order):
    """The ids by Python's stable sort, with NaN after every other number."""
    rows = table.to_pylist()
    for by in reversed(order):
        name = by.column_name
        nulls, known = [row for row in rows if row[name] is None], [row for row in rows if row[name] is not None]
        known.sort(key=lambda row: (1, 0) if row[name] != row[name] else (0, row[name]), reverse=not by.ascending)
        rows = nulls + known if by.nulls_first else known + nulls
    return [row["id"] for row in rows]


@each_direction
@pytest.mark.parametrize("where", [None, "who = 7", "who IN (3, 7) AND ts > 9000", "cost < 0.002", "who = 99"])
def test_an_index_changes_no_row(ds, where, ascending, nulls_first):
    order = ColumnOrdering("ts", ascending, nulls_first)
    key = ("ts", "ascending" if ascending else "descending", "at_start" if nulls_first else "at_end")
    want = ds.to_table(["id", "ts"], where).sort_by([key])["id"].to_pylist()
    for limit, offset in [(1, 0), (30, 70)]:
        for options in (BY_INDEX, BY_SCAN, {}):
            assert ids(ds, where, order_by=order, limit=limit, offset=offset, **options) == want[offset:][:limit]


@each_direction
@pytest.mark.parametrize("indexed", [False, True])
def test_nan_is_greatest_and_zeros_tie_in_dataset_order(make_dataset, indexed, ascending, nulls_first):
    table = numbered([0.0, None, math.nan, -0.0, math.inf, -math.nan, -math.inf, None, 0.0, -1.0] * 3)
    ds = make_dataset(table, rows_per_file=12)
    if indexed:
        ds.create_scalar_index("x", "BTREE")
    order = ColumnOrdering("x", ascending, nulls_first)
    for limit in (1, 4, 8, 17, 29, None):
        assert_same(ds.to_table(order_by=order, limit=limit, **BY_INDEX), table, in_order(table, order)[:limit])


@pytest.mark.parametrize("ascending", [True, False])
def test_a_later_column_decides_among_very_many_ties(uri, ascending):
    table = visits(0, 6000)
    table = table.append_column("flag", pa.array([[True, False, None][n % 3] for n in range(6000)]))
    ds = pilum.write_dataset(table, uri, max_rows_per_file=2500)
    ds.create_scalar_index(["flag", "ts"], "BTREE")
    flag = ColumnOrdering("flag", ascending)
    for order in ([flag], [flag, LATEST], [flag, ColumnOrdering("who", False), LATEST]):
        want = in_order(table, *order)
        for offset in (0, 1995, 3995):
            for options in (BY_INDEX, BY_SCAN):
                assert ids(ds, None, order_by=order, limit=10, offset=offset, **options) == want[offset:][:10]


@pytest.mark.parametrize("ascending", [True, False])
def test_text_that_differs_only_far_from_its_start_is_in_order(uri, ascending):
    table = numbered([f"{'x' * 5000}{n * 37 % 100:02}" for n in range(100)] + ["x", "y", None])
    ds = pilum.write_dataset(table.append_column("k", pa.array([1] * 103)), uri)
    order = ColumnOrdering("x", ascending)
    for key in (["x"], ["k", "x"]):
        ds.create_scalar_index(key, "BTREE")
        assert ids(ds, "k = 1", order_by=order, limit=7, **BY_INDEX) == in_order(table, order)[:7]


def test_a_dictionary_is_in_the_order_of_its_values_as_in_filters(uri):
    sizes = pa.DictionaryArray.from_arrays([0, 1, 2], ["small", "medium", "large"], ordered=True)
    ds = pilum.write_dataset(numbered(sizes), uri)
    assert (ids(ds, None, order_by="x"), ids(ds, "x < 'medium'")) == ([2, 1, 0], [2])
    assert ds.to_table(order_by="x", limit=1)["x"].chunk(0).dictionary == sizes.dictionary


def test_a_column_that_the_filter_fixes_leaves_the_order_to_the_next(ds):
    query = {"order_by": ["who", LATEST], "limit": 5}
    assert ids(ds, "who = 7", **query) == in_order(ds.to_table(filter="who = 7"), LATEST)[:5]
    assert "walk by_who" in ds.scanner(filter="who = 7", **query).explain_plan()


@pytest.mark.parametrize(("where", "index"), [(None, "by_ts"), ("who = 7", "by_who"), ("who IN (3, 7)", "by_who")])
def test_the_latest_rows_cost_a_fraction_of_a_scan(ds, where, index):
    walked, scanned = (ds.scanner(["id"], where, order_by=LATEST, limit=2, **options) for options in ({}, BY_SCAN))
    assert index in walked.profile()["indexes_used"]
    assert walked.profile()["data_bytes_read"] * 4 < scanned.profile()["data_bytes_read"]


def test_without_an_index_other_columns_are_read_only_for_the_best_rows(uri):
    rng = np.random.default_rng(0)
    ds = pilum.write_dataset({"k": rng.permutation(3000), "blob": [rng.bytes(1000) for _ in range(3000)]}, uri)
    best = ds.scanner(order_by="k", limit=3)
    assert best.to_table() == ds.to_table().sort_by("k")[:3]
    assert best.profile()["data_bytes_read"] * 10 < ds.scanner().profile()["data_bytes_read"]


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"order_by": LATEST, "limit": 5, "offset": 2}, "Order: ts DESC\n  walk by_ts in steps, until 7 rows pass"),
        ({"order_by": "ts", "limit": 5, "filter": "who = 7"}, "walk by_who"),
        ({"order_by": "ts", "limit": 5, "use_scalar_index": False}, "keep the best 5 of the rows that pass"),
        ({"order_by": ["cost", "ts"], "limit": 5}, "Order: cost, ts\n  keep the best 5"),
        ({"order_by": ColumnOrdering("ts", nulls_first=True)}, "Order: ts NULLS FIRST\n  sort the rows that pass"),
        ({"order_by": "who", "filter": "who = 7"}, "the filter leaves one value of each"),
    ],
)
def test_the_plan_says_how_the_order_comes_about(ds, query, reason):
    assert reason in ds.scanner(**query).explain_plan()


def test_a_filter_that_an_index_makes_small_is_sorted_rather_than_walked(uri):
    ds = pilum.write_dataset(visits(0, 20_000), uri)
    for column in ("id", "ts"):
        ds.create_scalar_index(column, "BTREE")
    assert "keep the best 5" in ds.scanner(filter="id IN (5, 9000, 17000)", order_by="ts", limit=5).explain_plan()


@pytest.mark.parametrize(
    ("limit", "offset"), [(0, 0), (0, 5), (None, 5), (10**6, 5), (5, 10**6), (2**63 - 1, 2**63 - 1)]
)
def test_a_window_may_be_empty_or_pass_the_end(ds, limit, offset):
    want = in_order(ds.to_table(filter="who = 7"), LATEST)[offset:][:limit]
    scanner = ds.scanner(["id"], "who = 7", order_by=LATEST, limit=limit, offset=offset)
    assert (scanner.to_table()["id"].to_pylist(), scanner.count_rows()) == (want, len(want))


@pytest.mark.parametrize("limit", [7, None])
def test_it_goes_with_the_other_options_of_a_scan(ds, limit):
    query = {"filter": "who = 7 AND ts > 18000", "order_by": LATEST, "limit": limit}
    want = ids(ds, query["filter"], order_by=LATEST)[:limit]
    batches = list(ds.to_batches(["id"], batch_size=3, **query))
    assert (pa.Table.from_batches(batches)["id"].to_pylist(), max(map(len, batches))) == (want, 3)
    assert ds.to_table({"ts": "-id"}, **query)["ts"].to_pylist() == [-row for row in want]
    assert ds.to_table([], **query).num_rows == len(want)

    addresses = ds.to_table(["id"], query["filter"], with_row_address=True).to_pylist()
    by_id = {row["id"]: row for row in addresses}
    assert ds.to_table(["id"], with_row_address=True, **query).to_pylist() == [by_id[row] for row in want]


def test_only_the_given_fragments_are_ordered(ds):
    for fragments in (ds.get_fragments()[1:2], ds.get_fragments()[2:]):
        want = in_order(ds.to_table(fragments=fragments), LATEST)[:5]
        assert ids(ds, None, order_by=LATEST, limit=5, fragments=fragments, **BY_INDEX) == want


def test_names_dicts_and_orderings_mix_and_the_first_mention_of_a_column_counts(uri):
    ds = pilum.write_dataset({"id": range(4), "s": [{"v": 1}, None, {"v": 2}, {"v": 1}]}, uri)
    descending = {"column_name": "s.v", "ascending": False, "nulls_first": True}
    assert ids(ds, None, order_by=[descending, "s.v", ColumnOrdering("id", False)]) == [1, 2, 3, 0]
    assert ids(ds, None, order_by=descending) == [1, 2, 0, 3]
    assert ids(ds, None, order_by=[]) == [0, 1, 2, 3]
    ds.delete("true")
    assert ds.to_table(order_by="id", limit=1) == ds.schema.empty_table()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order_by": "di"}, 'no column "di"'),
        ({"order_by": "v"}, "must be a scalar"),
        ({"order_by": [("id", "descending")]}, "column_name"),
        ({"order_by": {"column_name": "id", "descending": True}}, "ascending"),
        ({"order_by": {"column_name": "id", "ascending": "no"}}, "ascending"),
        ({"order_by": "id", "nearest": {"column": "v", "q": [0.0], "k": 1}}, "order"),
    ],
)
def test_an_order_that_cannot_be_is_refused(uri, options, cause):
    ds = pilum.write_dataset({"id": [1], "v": pa.array([[1.0]], pa.list_(pa.float32(), 1))}, uri)
    with pytest.raises(InvalidInputError, match=cause):
        ds.to_table(**options)


SORTS_IN_A_MEBIBYTE = """
import sys, numpy as np, pilum, pyarrow as pa, pyarrow.compute as pc
n = np.random.default_rng(0).permutation(20_000)
table = pa.table({
    "group": pa.array(n % 7, mask=n % 100 == 0),
    "text": [f"{each:07} {'x' * 200}" for each in n],
    "zero": np.where(n % 2, 0.0, -0.0),
    "kind": pa.array(["a", "b", None]).take(n % 3).dictionary_encode(),
    "nested": [{"tags": [each, None]} if each % 5 else None for each in n.tolist()],
})
ds = pilum.write_dataset(table, sys.argv[1], max_rows_per_file=8000)
pilum.configure(memory_limit=1 << 20)
try:
    for name, ascending, limit in [("group", False, None), ("text", True, 15_000), ("zero", True, None)]:
        got = ds.to_table(order_by=pilum.ColumnOrdering(name, ascending), limit=limit)
        want = table.take(pc.sort_indices(table, [(name, "ascending" if ascending else "descending")]))[:limit]
        assert got.equals(want), name
        assert (np.signbit(got["zero"]) == np.signbit(want["zero"])).all()
except pilum.PilumError as error:
    print(error)
"""


def sort_in_a_mebibyte(uri, temporary, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temporary))
    command = [sys.executable, "-c", SORTS_IN_A_MEBIBYTE, uri]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_a_sort_past_the_memory_limit_is_stable_and_leaves_no_file(uri, tmp_path, monkeypatch):
    (spills := tmp_path / "spills").mkdir()
    assert sort_in_a_mebibyte(uri, spills, monkeypatch) == ""
    assert list(spills.iterdir()) == []


def test_a_sort_past_the_memory_limit_needs_the_temporary_folder(uri, tmp_path, monkeypatch):
    assert "absent" in sort_in_a_mebibyte(uri, tmp_path / "absent", monkeypatch)
