"""Counts, extremes and limits that read no data, or only as much as they need."""

import math

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import SCALARS
from support import comparable, numbered, orders

ROWS = 20_000
TABLE = orders(ROWS)


def counted(ds, where, **options):
    """How many rows pass, and the bytes of data that finding so takes."""
    scanner = ds.scanner(columns=[], filter=where, **options)
    profile = scanner.profile()
    assert scanner.count_rows() == profile["rows"]
    return profile["rows"], profile["data_bytes_read"]


def answered(ds, sql):
    """The one row of a query, and the bytes of data that it reads."""
    query = pilum.sql(sql, {"t": ds})
    return [column[0].as_py() for column in query.to_table().columns], query.profile()["data_bytes_read"]


def test_statistics_count_the_files_that_they_settle(make_dataset):
    ds = make_dataset(TABLE, rows_per_file=5000)
    for where, rows in [(None, ROWS), ("id >= 5000", 15_000), ("id < 0", 0), ("note IS NOT NULL", ROWS)]:
        assert counted(ds, where) == (rows, 0), where
    rows, read = counted(ds, "id >= 5001")
    assert rows == 14_999
    assert 0 < read < counted(ds, "id >= 5001", use_stats=False)[1] / 2


def test_statistics_count_no_null_and_no_nan_as_a_match(make_dataset):
    ds = make_dataset(pa.table({"n": [1, None, 3], "x": [1.0, math.nan, 3.0]}))
    assert [ds.count_rows(where) for where in ("n >= 1", "x <= 3", "x > 3")] == [2, 2, 1]


@pytest.mark.parametrize("kind", ["BTREE", "BITMAP"])
def test_an_exact_index_counts_without_the_data(uri, kind):
    ds = pilum.write_dataset(numbered([row * 7919 % 100 or None for row in range(ROWS)]), uri)
    ds.create_scalar_index("x", kind)
    for where, rows in [("x = 7", 200), ("x IN (1, 2, 500)", 400), ("x IS NULL", 200), ("x BETWEEN 5 AND 6", 400)]:
        assert counted(ds, where, use_scalar_index="always") == (rows, 0), where
    ds = pilum.write_dataset(numbered([7, 8, None]), uri, mode="append")
    assert [ds.count_rows(where) for where in ("x = 7", "x <> 7", "x IS NULL")] == [201, 19_601, 201]


def test_a_limit_stops_the_scan(make_dataset):
    ds = make_dataset(TABLE, rows_per_file=250)
    whole = ds.scanner().profile()["data_bytes_read"]
    for where, first in [(None, [2, 3, 4]), ("id % 2 = 1", [5, 7, 9])]:
        scanner = ds.scanner(filter=where, limit=3, offset=2)
        assert scanner.to_table()["id"].to_pylist() == first
        assert scanner.profile()["data_bytes_read"] < whole / 2
    assert ds.scanner(limit=0).profile()["data_bytes_read"] == 0
    row, read = answered(ds, "SELECT id, note FROM t LIMIT 1")
    assert row == [0, TABLE["note"][0].as_py()]
    assert read < whole / 10


def test_sql_takes_counts_and_extremes_from_the_manifest(make_dataset):
    ds = make_dataset(TABLE, rows_per_file=5000)
    sql = "SELECT count(*), count(note), min(code), max(code) FROM t"
    assert answered(ds, sql) == ([ROWS, ROWS, 0, ROWS - 1], 0)
    assert answered(ds, "SELECT count(*) FROM t WHERE id >= 5000") == ([15_000], 0)


@pytest.mark.parametrize("name", SCALARS)
def test_extremes_of_every_type_are_those_of_the_rows(uri, name):
    ds = pilum.write_dataset(numbered(SCALARS[name]), uri, max_rows_per_file=2)
    sql = "SELECT min(x), max(x), count(x) FROM t"
    quick, read = (pilum.sql(text, {"t": ds}).to_table() for text in (sql, f"{sql} WHERE id % 9 < 9"))
    assert quick.schema.types == read.schema.types
    assert comparable(quick.to_pylist()) == comparable(read.to_pylist())


def test_extremes_are_of_the_rows_that_the_query_leaves(uri):
    ds = pilum.write_dataset({"x": [5, -3, None, 20, 100]}, uri)
    for sql, want in [
        ("SELECT max(x), count(x) FROM t WHERE x < 50", [20, 3]),
        ("SELECT max(x) FILTER (WHERE x < 50) FROM t", [20]),
        ("SELECT max(x) FROM (SELECT * FROM t LIMIT 2)", [5]),
        ("SELECT min(x) FROM (SELECT * FROM t OFFSET 2)", [20]),
        ("SELECT max(y) FROM (SELECT CAST(x AS VARCHAR) AS y FROM t)", ["5"]),
        ("SELECT max(b.x), count(b.x) FROM t a LEFT JOIN t b ON a.x = b.x + 1", [None, 0]),
    ]:
        assert answered(ds, sql)[0] == want, sql


def test_a_file_without_statistics_is_read_for_its_extremes(tmp_path, uri):
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [9, None]}), tmp_path / "b.parquet", write_statistics=False)
    ds = pilum.adopt(tmp_path / "*.parquet", uri)
    assert answered(ds, "SELECT min(x), max(x), count(x) FROM t")[0] == [1, 9, 3]
