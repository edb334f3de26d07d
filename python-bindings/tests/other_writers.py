"""Files with the mistakes of other writers, and the check that they are read rightly.

A file that PyArrow, DuckDB and Polars all read is read with their rows, whatever its metadata claims. PyArrow writes
each file, and `forge` then gives it another writer's mistake.
"""

import struct

import duckdb
import pilum
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forge import forged
from support import BY_INDEX, ids, numbered

# More rows than are ever read sparsely, so that both decoders are used.
ROWS = 3000
PAGE_ROWS = 500
POSITIONS = [0, 2, 499, 500, 502, 1501, 2500, ROWS - 1]

ARROW2 = b"Arrow2 - Native Rust implementation of Arrow"
POLARS_2_0 = b"Polars (python) version 2.0.0 (build 22a147de)"
SEGMENT_GO = b"github.com/segmentio/parquet-go"
UNKNOWN_WRITER = b"some writer 1.0"

NUMBERS = [None if row % 7 == 3 else row for row in range(ROWS)]
WORDS = [None if row % 7 == 3 else f"word-{row // 10:03}" for row in range(ROWS)]
NULL_FILTERS = ["x IS NULL", "x IS NOT NULL"]
NUMBER_FILTERS = ["x = 1700", "x <> 1700", "x < 40", "x >= 0", "x > 2990", *NULL_FILTERS]
WORD_FILTERS = ["x = 'word-170'", "x <> 'word-170'", "x >= 'word'", "x > 'word-298'", *NULL_FILTERS]


@pytest.fixture(name="source")
def source_fixture(tmp_path):
    return tmp_path / "source.parquet"


def write(values, path, **options):
    """Writes `values` as the column `x`, beside `id`, in small pages with a page index."""
    defaults = {"max_rows_per_page": PAGE_ROWS, "write_page_index": True, "data_page_version": "1.0"}
    pq.write_table(numbered(values), path, **defaults | options)


def int64(number):
    return struct.pack("<q", number)


def peers_table(path):
    """The file's rows, once it is sure that the rule applies to it."""
    table = pq.read_table(path)
    assert duckdb.connect().read_parquet(str(path)).to_arrow_table().num_rows == table.num_rows
    assert polars.read_parquet(path).height == table.num_rows
    return table


def passing(table, where):
    """The `id` of each row that passes a filter, by DuckDB, which sees the rows and no metadata."""
    oracle = duckdb.connect()
    oracle.from_arrow(table).create("t")
    return [row for (row,) in oracle.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()]


def answer(ds, sql):
    return list(pilum.sql(sql, {"t": ds}).to_table().to_pylist()[0].values())


def assert_has_rows(ds, table):
    rows = table.to_pylist()
    assert ds.count_rows() == len(rows)
    assert ds.to_table().to_pylist() == rows
    for position in POSITIONS:
        assert ds.take([position]).to_pylist() == [rows[position]]
    assert ds.to_table(filter="id BETWEEN 1499 AND 1504").to_pylist() == rows[1499:1505]
    assert ds.to_table(filter="id >= 501").to_pylist() == rows[501:]


def assert_aggregates(ds, table):
    values = table["x"].drop_null().to_pylist()
    # One at a time, because a query reads the rows as soon as one of its aggregates needs them.
    for function, want in {"min": min(values), "max": max(values), "count": len(values)}.items():
        assert answer(ds, f"SELECT {function}(x) FROM t") == [want], function


def assert_is_read_rightly(source, uri, filters=()):
    """Checks scans and takes, and with `filters` on `x` also counts, aggregates and indexes."""
    table = peers_table(source)
    ds = pilum.adopt(source, uri)
    assert_has_rows(ds, table)
    if not filters:
        return

    expected = {where: passing(table, where) for where in filters}
    for where, want in expected.items():
        assert ids(ds, where) == want, where
        assert ds.count_rows(where) == len(want), where
        assert answer(ds, f"SELECT count(*) FROM t WHERE {where}") == [len(want)], where
    assert_aggregates(ds, table)

    for kind in ("ZONEMAP", "BTREE"):
        ds.create_scalar_index("x", kind, name="by_x", replace=True)
        for where, want in expected.items():
            assert ids(ds, where, use_scalar_index="always") == want, (kind, where)
            assert ids(ds, where, **BY_INDEX) == want, (kind, where)


CUT = 16
PREFIX = "sixteen-letters-"
# A page for each of six values. Cutting makes the third to fifth seem to hold only the prefix, and lowers the last.
LONG_VALUES = ["short", PREFIX, PREFIX + "a", PREFIX + "b", PREFIX + "é", "the-greatest-value-of-all"]
LONG_WORDS = [value for value in LONG_VALUES for _ in range(PAGE_ROWS)]


def cut_column_index(chunk):
    index = chunk.column_index
    index.min_values = [value[:CUT] for value in index.min_values]
    index.max_values = [value[:CUT] for value in index.max_values]


def cut_statistics(chunk, exact=None):
    statistics = chunk.statistics
    statistics.min_value = statistics.min_value[:CUT]
    statistics.max_value = statistics.max_value[:CUT]
    statistics.is_min_value_exact = statistics.is_max_value_exact = exact


def write_cut(path, where, data_type="string", writer=SEGMENT_GO):
    in_pages = where.startswith("pages")
    group_rows = ROWS if in_pages else PAGE_ROWS
    write(pa.array(LONG_WORDS, data_type), path, row_group_size=group_rows, write_page_index=in_pages)
    with forged(path) as file:
        file.footer.created_by = writer
        for chunk in file.chunks("x"):
            if in_pages:
                cut_column_index(chunk)
            else:
                cut_statistics(chunk, exact=False if where == "chunks, marked inexact" else None)
            if where == "pages, no chunk statistics":
                chunk.metadata.statistics = None


CUT_PLACES = ["pages", "pages, no chunk statistics", "chunks", "chunks, marked inexact"]
