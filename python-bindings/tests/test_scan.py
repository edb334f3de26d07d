"""Projection, windows, positions and the forms of a scan's result."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pilum
import polars
import pyarrow as pa
import pytest
from support import assert_same, ids, orders, rows_of

TABLE = orders(1000)


@pytest.fixture
def ds(make_dataset):
    return make_dataset(TABLE, rows_per_file=300)


def test_columns_come_in_the_order_asked(ds):
    assert_same(ds.to_table(columns=["note", "id"]), TABLE.select(["note", "id"]))


def test_columns_may_be_computed(ds):
    got = ds.to_table(columns={"key": "id", "twice": "id * 2", "loud": "upper(note)"}, filter="id = 301")
    assert got.column_names == ["key", "twice", "loud"]
    assert got.to_pylist() == [{"key": 301, "twice": 602, "loud": TABLE["note"][301].as_py().upper()}]


def test_a_filter_may_use_columns_that_are_not_returned(ds):
    assert_same(ds.to_table(columns=["note"], filter="id IN (650, 3)"), TABLE.select(["note"]), [3, 650])


def test_a_scan_that_matches_nothing_keeps_its_schema(ds):
    assert_same(ds.to_table(filter="id < 0"), TABLE, [])
    assert ds.scanner(filter="id < 0").to_reader().schema == TABLE.schema


@pytest.mark.parametrize(("where", "matches"), [(None, range(1000)), ("id % 3 = 1", range(1, 1000, 3))])
def test_limit_and_offset_count_matching_rows(ds, where, matches):
    for offset, limit in [(0, 0), (0, 7), (95, 10), (295, 10), (330, None), (None, 5000), (5000, 1)]:
        want = list(matches[offset:][:limit])
        assert ids(ds, where, offset=offset, limit=limit) == want, (offset, limit)
        assert ds.scanner(filter=where, offset=offset, limit=limit).count_rows() == len(want), (offset, limit)


def test_row_ranges_count_across_fragments(ds):
    rows = [0, *range(295, 305), 999]
    assert_same(ds.to_table(row_ranges=rows_of(rows)), TABLE, rows)
    assert_same(ds.to_table(row_ranges=pilum.RowRanges.EMPTY), TABLE, [])


def test_row_ranges_apply_before_the_filter_and_the_limit(ds):
    assert ids(ds, "id % 2 = 0", row_ranges=rows_of(range(295, 305)), offset=1, limit=3) == [298, 300, 302]


def test_a_row_range_past_the_end_is_an_index_error(ds):
    with pytest.raises(IndexError):
        ds.to_table(row_ranges=rows_of([5, 1000]))


def test_a_row_address_is_the_fragment_and_the_offset(ds):
    got = ds.to_table(columns=["id"], filter="id IN (2, 300, 999)", with_row_address=True)
    assert got.schema.field("_rowaddr").type == pa.uint64()
    assert got.to_pydict() == {"id": [2, 300, 999], "_rowaddr": [2, 1 << 32, (3 << 32) + 99]}


def test_every_form_of_result_has_the_same_rows(ds):
    options = {"columns": ["id", "note"], "filter": "id >= 250"}
    scanner, want = ds.scanner(**options), TABLE.select(["id", "note"]).slice(250)
    assert_same(scanner.to_table(), want)
    assert_same(pa.Table.from_batches(list(scanner.to_batches())), want)
    assert_same(pa.Table.from_batches(list(ds.to_batches(**options))), want)
    assert_same(scanner.to_reader().read_all(), want)
    assert_same(pa.RecordBatchReader.from_stream(scanner).read_all(), want)
    assert ds.to_pandas(**options).equals(want.to_pandas())
    assert scanner.projected_schema == want.schema
    assert scanner.count_rows() == scanner.profile()["rows"] == 750


def test_no_batch_is_larger_than_the_batch_size(ds):
    batches = list(ds.to_batches(batch_size=70))
    assert max(map(len, batches)) == 70
    assert_same(pa.Table.from_batches(batches), TABLE)


def test_other_engines_read_a_scanner_as_an_arrow_stream(ds):
    scanner = ds.scanner(columns=["id"], filter="id < 400")
    assert polars.DataFrame(scanner)["id"].to_list() == list(range(400))
    assert duckdb.from_arrow(scanner.to_reader()).sum("id").fetchall() == [(sum(range(400)),)]


def test_a_stream_outlives_its_handle_and_its_version(uri):
    reader = pilum.write_dataset(TABLE, uri, max_rows_per_file=100).scanner().to_reader()
    first = reader.read_next_batch()
    pilum.write_dataset(orders(1), uri, mode="overwrite")
    assert_same(pa.Table.from_batches([first, *reader]), TABLE)


def test_a_scan_can_feed_a_write(ds, uri):
    assert_same(pilum.write_dataset(ds.scanner(filter="id >= 10"), uri).to_table(), TABLE.slice(10))


def test_count_rows_counts_all_or_the_matches(ds):
    assert [ds.count_rows(where) for where in (None, "code < 123", "false")] == [1000, 123, 0]


def test_head_gives_the_first_rows(ds):
    for count in (0, 301, 2000):
        assert_same(ds.head(count), TABLE.slice(0, count))
    assert ds.head(2, ["id"], "id > 298").to_pydict() == {"id": [299, 300]}


def test_sample_gives_distinct_whole_rows(ds):
    sample = ds.sample(50)
    positions = sample["id"].to_pylist()
    assert len(set(positions)) == 50
    assert set(positions) != set(range(50))
    assert_same(sample, TABLE, positions)


def test_a_sample_is_in_dataset_order_only_when_asked(ds):
    shuffled, ordered = (ds.sample(50, ["id"], randomize_order=mix)["id"].to_pylist() for mix in (True, False))
    assert shuffled != sorted(shuffled)
    assert ordered == sorted(ordered)


def test_take_follows_its_positions(ds):
    positions = [999, 300, 0, 299, 300, 300]
    assert_same(ds.take(positions), TABLE, positions)
    assert_same(ds.take(positions, columns=["note"]), TABLE.select(["note"]), positions)
    assert_same(ds.take([]), TABLE, [])
    assert_same(ds.take(TABLE["code"].to_numpy()), TABLE, TABLE["code"].to_pylist())
    with pytest.raises(pilum.OutOfRangeError):
        ds.take([0, 1000])


def test_threads_share_a_handle(ds):
    with ThreadPoolExecutor(4) as workers:
        found = list(workers.map(lambda key: ids(ds, "id = $key", params={"key": key}), range(0, 1000, 25)))
    assert found == [[key] for key in range(0, 1000, 25)]


def test_statistics_skip_row_groups_and_use_stats_turns_that_off(ds):
    pruned, full = (ds.scanner(filter="id = 450", use_stats=use).profile() for use in (True, False))
    assert pruned["rows"] == full["rows"] == 1
    assert pruned["row_groups_read"] == 1
    assert full["row_groups_read"] == full["row_groups_total"] >= 4
    assert ds.scanner(filter="id > 5000").profile()["data_bytes_read"] == 0


def test_statistics_skip_by_a_struct_leaf(make_dataset):
    ds = make_dataset(pa.table({"id": range(400), "s": [{"v": row} for row in range(400)]}), rows_per_file=100)
    assert ids(ds, "s.v = 250") == [250]
    assert ds.scanner(filter="s.v = 250").profile()["row_groups_read"] == 1


def test_statistics_skip_pages_inside_a_row_group(uri):
    ds = pilum.write_dataset(pa.table({"id": range(40_000), "x": orders(40_000)["amount"].sort()}), uri)
    params = {"x": ds.take([30_000])["x"][0]}
    assert ids(ds, "x = $x", params=params) == [30_000]
    pruned, full = (ds.scanner(filter="x = $x", params=params, use_stats=use).profile() for use in (True, False))
    assert pruned["data_bytes_read"] * 5 < full["data_bytes_read"]


def test_a_limit_stops_the_reading(uri):
    ds = pilum.write_dataset(orders(40_000), uri, max_rows_per_file=10_000)
    few, everything = ds.scanner(limit=5).profile(), ds.scanner().profile()
    assert (few["rows"], everything["rows"]) == (5, 40_000)
    assert 0 < few["data_bytes_read"] * 3 < everything["data_bytes_read"]
    assert everything["dense_pages"] > 0
    assert everything["requests"] > 0
    assert (everything["indexes_used"], everything["index_bytes_read"]) == ([], 0)


def test_arguments_go_by_pylances_names_and_by_the_short_ones(ds):
    assert ds.take(indices=[3, 1]) == ds.take(positions=[3, 1]) == ds.take([3, 1])
    assert ds.head(num_rows=2) == ds.head(n=2) == ds.take([0, 1])
    assert len(ds.sample(num_rows=2)) == len(ds.sample(n=2)) == 2
    assert ds.delete(predicate="id = 0") == ds.delete(filter="id = 1") == {"num_deleted_rows": 1}
    for call in (ds.take, ds.delete, lambda: ds.delete("id = 2", filter="id = 3")):
        with pytest.raises(pilum.InvalidInputError):
            call()


@pytest.mark.parametrize("positions", [3, np.int64(3), b"ab", {3: 1}])
def test_take_needs_a_list(ds, positions):
    with pytest.raises(pilum.InvalidInputError, match="must be a list"):
        ds.take(positions)
