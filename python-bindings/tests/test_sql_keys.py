"""SQL with parameters and Arrow tables, and the queries that reach a btree's order or a composite key."""

import math
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pilum
import polars as pl
import pyarrow as pa
import pytest
from pilum.errors import InvalidInputError

ROWS = 20_000
OFF = {"runtime_filter.enabled": False}


def rows(query):
    return [tuple(row.values()) for row in query.to_table().to_pylist()]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """`t` has indexes, and `bare` has the same rows and none. The least and greatest `ts` are deleted."""
    rng, root = np.random.default_rng(0), tmp_path_factory.mktemp("tables")
    table = pa.table(
        {
            "id": range(ROWS),
            "who": pa.array(rng.integers(0, 50, ROWS), pa.int32(), mask=np.arange(ROWS) % 997 == 1),
            "day": pa.array(rng.integers(0, 100, ROWS), mask=np.arange(ROWS) % 991 == 1),
            "ts": pa.array(rng.permutation(ROWS), mask=np.arange(ROWS) == 77),
            "cost": rng.random(ROWS),
        }
    )
    tables = {name: pilum.write_dataset(table, root / name) for name in ("t", "bare")}
    for key, included in [(["ts"], ["id"]), (["who", "ts"], ["id"]), (["day", "who"], None)]:
        tables["t"].create_scalar_index(key, "BTREE", include=included)
    for ds in tables.values():
        ds.delete(f"ts < 10 OR ts > {ROWS - 10}")
    return tables


def by_duckdb(tables, sql, **others):
    oracle = duckdb.connect(config={"threads": 1, "default_null_order": "nulls_last_on_asc_first_on_desc"})
    for name, table in {"t": tables["t"].to_table(), **others}.items():
        oracle.from_arrow(table).create(name)
    return oracle.sql(sql).fetchall()


@pytest.mark.parametrize(
    ("sql", "params", "spelled"),
    [
        ("SELECT id FROM t WHERE ts = $v OR ts = $v + 1 ORDER BY id", {"v": 70}, {"$v": "70"}),
        ("SELECT id FROM t WHERE ts IN ($v) ORDER BY id", {"v": [70, 71, None]}, {"$v": "70, 71, NULL"}),
        ("SELECT count(*) FROM t WHERE ts NOT IN ($v)", {"v": [70, None]}, {"$v": "70, NULL"}),
        ("SELECT count(*) FROM t WHERE ts IN ($v)", {"v": []}, {"$v": "NULL"}),
        ("SELECT count(*) FROM t WHERE ts = $v", {"v": None}, {"$v": "NULL"}),
        ("SELECT count(*) FROM t WHERE who < $v", {"v": 1.5}, {"$v": "1.5"}),
        ("SELECT count(*) FROM t WHERE who < $v", {"v": 2**40}, {"$v": str(2**40)}),
        ("SELECT id FROM t WHERE (who, day) IN ($v) ORDER BY id", {"v": [(1, 2), (3, 4)]}, {"$v": "(1, 2), (3, 4)"}),
        ("SELECT id + $v, '$v' FROM t WHERE id = 3 -- $w", {"v": 2}, {"+ $v": "+ 2"}),
        ("SELECT id FROM t ORDER BY ts LIMIT $n OFFSET $m", {"n": 3, "m": 2}, {"$n": "3", "$m": "2"}),
        ("SELECT who FROM t GROUP BY who HAVING count(*) < $v ORDER BY who", {"v": 380}, {"$v": "380"}),
        ("SELECT id % $v AS r, count(*) FROM t GROUP BY id % $v ORDER BY r", {"v": 3}, {"$v": "3"}),
        ("SELECT id FROM t WHERE ts = (SELECT max(ts) FROM t WHERE who = $v)", {"v": 7}, {"$v": "7"}),
        (
            "WITH w AS (SELECT $a AS n) SELECT n FROM w UNION ALL SELECT $A ORDER BY n",
            {"a": 1, "A": 2},
            {"$a": "1", "$A": "2"},
        ),
        ("SELECT CASE WHEN $v THEN id END FROM t WHERE id = 3", {"v": True}, {"$v": "true"}),
    ],
)
def test_a_parameter_means_what_its_literal_does(tables, sql, params, spelled):
    with_literals = sql
    for placeholder, text in spelled.items():
        with_literals = with_literals.replace(placeholder, text)
    assert rows(pilum.sql(sql, tables, params=params)) == by_duckdb(tables, with_literals) != []


@pytest.mark.parametrize(
    "values",
    [
        ["' OR true --", "a"],
        [b"\0", b"a"],
        [2**64 - 1, 1],
        [math.inf, 0.1],
        [Decimal("1.10"), Decimal("1.11")],
        [date(2024, 2, 29), date(1969, 1, 1)],
        [datetime(2024, 1, 1, 0, 0, 0, 1), datetime(2024, 1, 1)],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_a_parameter_of_each_type_is_only_a_value(uri, values):
    table = pa.table({"x": pa.array(values, pa.uint64() if isinstance(values[0], int) else None)})
    for source in (pilum.write_dataset(table, uri), table):
        assert rows(pilum.sql("SELECT x FROM t WHERE x = $v", {"t": source}, params={"v": values[0]})) == [(values[0],)]


def test_an_integer_parameter_keeps_every_digit():
    assert rows(pilum.sql("SELECT $v", {}, params={"v": 2**64 - 1})) == [(2**64 - 1,)]


def test_a_parameter_reaches_the_index(tables):
    query = pilum.sql("SELECT cost FROM t WHERE who = $who AND ts > $ts", tables, params={"who": 7, "ts": 19_000})
    assert query.profile()["indexes_used"] == ["who_ts_idx"]


@pytest.mark.parametrize(
    ("sql", "params", "cause"),
    [
        ("SELECT $v", None, r"\$v"),
        ("SELECT $v", {"w": 1}, r"\$v"),
        ("SELECT $v", [1], "must be a dict"),
        ("SELECT $v", {"v": object()}, "object"),
        ("SELECT * FROM $v", {"v": "t"}, r"\$v"),
    ],
)
def test_a_parameter_that_is_missing_or_no_value_is_refused(tables, sql, params, cause):
    with pytest.raises(InvalidInputError, match=cause):
        pilum.sql(sql, tables, params=params).to_table()


WANTED = {"Key": [70, 71, -1], "label": ["a", None, "c"]}


@pytest.mark.parametrize(
    "kind",
    [pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame, dict, lambda data: pa.table(data).to_reader(1)],
    ids=["table", "batch", "pandas", "polars", "dict", "reader"],
)
def test_data_in_memory_joins_a_dataset_through_its_index_more_than_once(tables, kind):
    sql = "SELECT id, label FROM t JOIN wanted ON ts = key ORDER BY id"
    query = pilum.sql(sql, {**tables, "wanted": kind(WANTED)})
    assert rows(query) == rows(query) == by_duckdb(tables, sql, wanted=pa.table(WANTED))
    assert query.profile()["indexes_used"] == ["ts_idx"]


def test_an_arrow_table_may_be_alone_or_empty():
    table = pa.table(WANTED)
    assert rows(pilum.sql("SELECT max(key) FROM w", {"w": table})) == [(71,)]
    assert rows(pilum.sql("SELECT count(*), max(key) FROM w", {"w": table.schema.empty_table()})) == [(0, None)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM t WHERE x = 0 ORDER BY id",
        "SELECT id FROM t WHERE x > 1 ORDER BY id",
        "SELECT id FROM t WHERE kind = 'a' AND (id, kind) IN ((0, 'a'), (1, 'a')) ORDER BY id",
        "SELECT id FROM t ORDER BY x, id",
        "SELECT id FROM t ORDER BY x, id LIMIT 2",
        "SELECT id FROM t ORDER BY x DESC NULLS LAST, id DESC LIMIT 3",
        "SELECT min(x), isnan(max(x)), min(kind), max(kind) FROM t",
    ],
)
def test_a_query_means_the_same_on_an_arrow_table_and_on_a_dataset(uri, sql):
    kinds = pa.array(["a", "b", None, "a", "b", "a"]).dictionary_encode()
    table = pa.table({"id": range(6), "x": [0.0, -0.0, math.nan, None, -math.nan, 2.0], "kind": kinds})
    ds = pilum.write_dataset(table, uri)
    ds.create_scalar_index("x", "BTREE")
    assert rows(pilum.sql(sql, {"t": table})) == rows(pilum.sql(sql, {"t": ds})) == by_duckdb({"t": ds}, sql)


@pytest.mark.parametrize("table", ["a path", 7, None])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(InvalidInputError):
        pilum.sql("SELECT * FROM t", {"t": table})


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM t ORDER BY ts LIMIT 3",
        "SELECT id FROM t ORDER BY ts DESC LIMIT 3 OFFSET 2",
        "SELECT id FROM t WHERE who = 7 ORDER BY ts DESC NULLS LAST, id LIMIT 3",
        "SELECT id AS ts, ts AS id FROM t AS other ORDER BY 2 LIMIT 3",
        "SELECT sum(id) FROM (SELECT id FROM t ORDER BY ts LIMIT 3)",
        "SELECT min(ts), max(ts) FROM t",
        "SELECT max(ts) - min(ts) FROM t WHERE who IN (7, 8) AND ts < 9000",
        "SELECT min(ts) FROM t WHERE who = 99",
    ],
)
def test_the_first_rows_and_the_extremes_come_from_the_btree(tables, sql):
    assert rows(pilum.sql(sql, tables)) == rows(pilum.sql(sql, {"t": tables["bare"]})) == by_duckdb(tables, sql)
    query = pilum.sql(sql, tables)
    assert "in steps, until" in query.explain_plan()
    assert query.profile()["data_bytes_read"] == 0


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM t ORDER BY -ts LIMIT 3",
        "SELECT id, -ts AS ts FROM t ORDER BY ts LIMIT 3",
        "SELECT id FROM t WHERE id % 7 = 3 ORDER BY ts LIMIT 3",
        "SELECT id FROM t WHERE id IN (SELECT day FROM t) ORDER BY ts LIMIT 3",
        "SELECT DISTINCT who FROM t ORDER BY who LIMIT 3",
        "SELECT id, count(*) OVER () FROM t ORDER BY ts LIMIT 3",
        "SELECT id FROM (SELECT * FROM t ORDER BY id LIMIT 100) ORDER BY ts LIMIT 3",
        "SELECT id FROM (SELECT * FROM t ORDER BY ts LIMIT 100) WHERE who = 7 ORDER BY id",
        "SELECT id FROM (SELECT * FROM t ORDER BY ts LIMIT 100) ORDER BY ts DESC LIMIT 3",
        "SELECT count(*) FROM (SELECT * FROM t ORDER BY ts LIMIT 100) JOIN (VALUES (7), (8)) v(n) ON who = n",
        "SELECT count(*) FROM (SELECT * FROM t ORDER BY ts LIMIT 9000) a JOIN t b ON a.id = b.id WHERE b.ts < 5000",
        "SELECT ts FROM t WHERE who = 1 UNION ALL SELECT ts FROM t WHERE who = 2 ORDER BY ts LIMIT 3",
        "SELECT max(ts), min(id), count(*) FROM (SELECT * FROM t ORDER BY ts LIMIT 100)",
        "SELECT max(ts) FROM (SELECT * FROM t ORDER BY ts LIMIT 100)",
        "SELECT min(ts), count(*) FROM t WHERE who = 7",
        "SELECT min(ts), max(cost), max(who) FROM t",
        "SELECT min(ts), max(who), min(day) FROM t",
        "SELECT min(ts) FILTER (WHERE who = 7), max(DISTINCT ts) FROM t",
        "SELECT min(ts), max(ts) FROM t WHERE ts IS NULL",
        "SELECT who, max(ts) FROM t WHERE who < 3 GROUP BY ROLLUP (who) ORDER BY who",
        "SELECT id FROM t a WHERE who < 3 AND ts = (SELECT max(ts) FROM t WHERE who = a.who) ORDER BY id",
    ],
)
def test_what_lies_around_an_order_or_an_extreme_still_sees_the_right_rows(tables, sql):
    assert rows(pilum.sql(sql, tables)) == by_duckdb(tables, sql)


PAIRS = pa.table({"a": [*range(20), 3, None, 5, 2**40], "b": [*range(0, 100, 5), 15, 7, None, 1]})


def test_a_join_on_two_keys_searches_for_their_pairs(tables):
    sql = "SELECT id, cost FROM t JOIN pairs ON who = a AND day = b ORDER BY id"
    pairs = pa.table({"a": pa.array(range(20), pa.int32()), "b": range(0, 100, 5)})
    on, off = (pilum.sql(sql, {**tables, "pairs": pairs}, options) for options in (None, OFF))
    assert rows(on) == rows(off) == by_duckdb(tables, sql, pairs=pairs) != []
    assert on.profile()["indexes_used"] == ["day_who_idx"]


def test_a_join_reads_nothing_for_rows_that_match_each_key_but_no_pair(uri):
    n = np.random.default_rng(0).integers(0, 200, ROWS)
    ds = pilum.write_dataset({"a": n, "b": n, "id": range(ROWS)}, uri)
    ds.create_scalar_index(["a", "b"], "BTREE")
    crossed = pa.table({"a": [1, 2], "b": [2, 1]})
    profile = pilum.sql("SELECT id FROM t JOIN crossed USING (a, b)", {"t": ds, "crossed": crossed}).profile()
    assert (profile["rows"], profile["indexes_used"], profile["data_bytes_read"]) == (0, ["a_b_idx"], 0)


@pytest.mark.parametrize("narrow", [False, True], ids=["with a cast", "of one type"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, a FROM t JOIN pairs ON who = a AND day = b",
        "SELECT id, a FROM t RIGHT JOIN pairs ON day = b AND who = a",
        "SELECT count(*) FROM t LEFT JOIN pairs ON who = a AND day = b",
        "SELECT id FROM t JOIN pairs ON who IS NOT DISTINCT FROM a AND day IS NOT DISTINCT FROM b",
        "SELECT id FROM t JOIN pairs ON who = a AND day = b AND id % 2 = b % 2",
        "SELECT id FROM t JOIN pairs ON who = a AND day = a",
        "SELECT id FROM t JOIN pairs ON day = a AND day = b",
        "SELECT id FROM t JOIN pairs p ON who = p.a JOIN pairs q ON day = q.b WHERE id < 500",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM pairs WHERE who = a AND day = b)",
        "SELECT count(*) FROM t WHERE NOT EXISTS (SELECT 1 FROM pairs WHERE who = a AND day = b)",
        "SELECT id FROM (SELECT id, who, day FROM t UNION ALL SELECT -id, who, day + 1 FROM t) "
        "JOIN pairs ON who = a AND day = b",
    ],
)
def test_a_filter_on_pairs_drops_no_row_of_a_join(tables, sql, narrow):
    pairs = PAIRS[:-1].cast(pa.schema({"a": pa.int32(), "b": pa.int64()})) if narrow else PAIRS
    got, want = rows(pilum.sql(sql, {**tables, "pairs": pairs})), by_duckdb(tables, sql, pairs=pairs)
    assert sorted(got, key=repr) == sorted(want, key=repr) != []
