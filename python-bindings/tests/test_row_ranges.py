"""`RowRanges`, and the reader of one Parquet file that they drive."""

import operator
import random

import pilum
import pyarrow.parquet as pq
import pytest
from support import assert_same, orders, rows_of


def test_runs_of_rows_become_ranges():
    ranges = rows_of([2, 3, 4, 9, 11, 12, 2**33])
    assert list(ranges) == [range(2, 5), range(9, 10), range(11, 13), range(2**33, 2**33 + 1)]
    assert ranges.row_count == 7
    assert [row for row in range(14) if row in ranges] == [2, 3, 4, 9, 11, 12]


def test_a_builder_given_no_rows_builds_empty():
    ranges = pilum.RowRanges.builder().build()
    assert ranges == pilum.RowRanges.EMPTY
    assert ranges != rows_of([0])
    assert (list(ranges), ranges.row_count) == ([], 0)


@pytest.mark.parametrize("row", [8, 7, 0, -2])
def test_a_row_that_does_not_increase_is_refused_and_left_out(row):
    builder = pilum.RowRanges.builder()
    builder.add_selected(8)
    with pytest.raises(ValueError):
        builder.add_selected(row)
    builder.add_selected(9)
    assert list(builder.build()) == [range(8, 10)]


@pytest.mark.parametrize("combine", [operator.or_, operator.and_, operator.sub])
@pytest.mark.parametrize("density", [0.0, 0.02, 0.5, 0.98])
def test_set_operations_agree_with_sets_and_change_neither_side(combine, density):
    rng = random.Random(3)
    first, second = ({row for row in range(2000) if rng.random() < share} for share in (density, 0.4))
    left, right = rows_of(sorted(first)), rows_of(sorted(second))
    result, want = combine(left, right), sorted(combine(first, second))
    assert [row for run in result for row in run] == want
    assert result == rows_of(want)
    assert (left, right) == (rows_of(sorted(first)), rows_of(sorted(second)))


@pytest.fixture(params=[True, False], ids=["page index", "no page index"])
def path(request, tmp_path):
    path = tmp_path / "orders.parquet"
    options = {"row_group_size": 8000, "data_page_size": 4096, "write_batch_size": 128, "use_dictionary": False}
    pq.write_table(orders(20_000), path, compression="none", write_page_index=request.param, **options)
    return path


def test_a_parquet_file_gives_the_selected_rows_and_columns(path):
    file, table = pilum.ParquetFile(path), orders(20_000)
    assert (file.schema, file.num_rows) == (table.schema, 20_000)
    rows = [0, *range(7990, 8010), 19_999]
    assert_same(file.read(rows_of(rows)), table, rows)
    assert_same(file.read(rows_of(rows), columns=["note", "id"]), table.select(["note", "id"]), rows)
    assert_same(file.read(pilum.RowRanges.EMPTY), table, [])
    with pytest.raises(IndexError):
        file.read(rows_of([20_000]))


def test_the_byte_ranges_of_a_row_are_one_page_of_its_column_chunk(path):
    file = pilum.ParquetFile(path)
    chunk = pq.read_metadata(path).row_group(1).column(2)
    (page,) = file.byte_ranges(rows_of([12_000]), columns=["amount"])
    assert chunk.data_page_offset <= page.start < page.stop <= chunk.data_page_offset + chunk.total_compressed_size
    assert len(page) < 8192
    assert orders(20_000)["amount"].to_numpy()[12_000].tobytes() in path.read_bytes()[page.start : page.stop]
    assert file.byte_ranges(pilum.RowRanges.EMPTY) == []
