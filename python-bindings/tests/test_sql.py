"""SQL on datasets: what it means, what it refuses, and what runtime filters save."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pilum
import pyarrow as pa
import pytest

OFF = {"runtime_filter.enabled": False}
FACTS = 200_000


def rows(query):
    return sorted((tuple(row.values()) for row in query.to_table().to_pylist()), key=repr)


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    """Sales point at items, and items at makers. `sales.day` follows the row order, and `sales.item` does not."""
    random, root = np.random.default_rng(1), tmp_path_factory.mktemp("star")
    tables = {
        "makers": pa.table({"maker_id": range(10_000), "name": [f"maker {n}" for n in range(10_000)]}),
        "items": pa.table({"item_id": range(40_000), "maker": random.permutation(40_000) % 10_000}),
        "days": pa.table({"day_id": range(2000), "holiday": np.arange(2000) == 700}),
        "sales": pa.table(
            {"item": random.integers(0, 40_000, FACTS), "day": np.arange(FACTS) // 100, "paid": random.random(FACTS)}
        ),
    }
    datasets = {name: pilum.write_dataset(table, root / name) for name, table in tables.items()}
    datasets["sales"].create_scalar_index("item", "BTREE")
    datasets["items"].create_scalar_index("maker", "BTREE")
    oracle = duckdb.connect()
    for name, table in tables.items():
        oracle.register(name, table)
    return datasets, lambda sql: sorted(oracle.sql(sql).fetchall(), key=repr)


@pytest.mark.parametrize(
    ("sql", "indexes"),
    [
        ("SELECT paid, day FROM sales JOIN items ON item = item_id WHERE maker = 7", {"item_idx", "maker_idx"}),
        ("SELECT paid, item FROM sales JOIN days ON day = day_id WHERE holiday", set()),
        (
            "SELECT paid, day FROM sales JOIN items ON item = item_id JOIN makers ON maker = maker_id "
            "WHERE name = 'maker 7'",
            {"item_idx", "maker_idx"},
        ),
    ],
    ids=["index", "clustered", "chain"],
)
def test_a_selective_join_reads_an_eighth(star, sql, indexes):
    datasets, answer = star
    on, off = pilum.sql(sql, datasets), pilum.sql(sql, datasets, OFF)
    assert rows(on) == rows(off) == answer(sql) != []
    profile = on.profile()
    assert (set(profile["indexes_used"]), profile["runtime_filters"]) == (indexes, ["min_max", "in"])
    assert profile["data_bytes_read"] * 8 < off.profile()["data_bytes_read"]
    assert "runtime_filter=" in on.explain_plan()
    assert "runtime_filter=" not in off.explain_plan()


def test_the_threshold_counts_distinct_keys(star):
    sql = "SELECT count(*) FROM sales JOIN items ON item = maker WHERE maker < 50"
    for threshold, kind in ((51, "in"), (50, "bloom")):
        query = pilum.sql(sql, star[0], {"runtime_filter.in_filter_threshold": threshold})
        assert (query.profile()["runtime_filters"], rows(query)) == (["min_max", kind], star[1](sql))


@pytest.mark.parametrize("rate", [0.0001, 0.9])
def test_a_bloom_filter_of_any_rate_keeps_the_answer(star, rate):
    sql = "SELECT count(*) FROM sales JOIN items ON item = item_id WHERE maker < 500"
    query = pilum.sql(sql, star[0], {"runtime_filter.bloom_filter_fpp": rate})
    assert (query.profile()["runtime_filters"], rows(query)) == (["min_max", "bloom"], star[1](sql))


def test_a_table_that_a_query_does_not_read_leaves_its_filters_alone(tmp_path):
    """A join of 17,000 keys lists them only beside a table of over 4.3 million rows."""
    sizes = {"few": 17_000, "many": 60_000}
    tables = {name: pilum.write_dataset({"k": range(size)}, tmp_path / name) for name, size in sizes.items()}
    tables["unread"] = pilum.write_dataset(pa.table({"x": pa.nulls(4_400_000)}), tmp_path / "unread")
    query = pilum.sql("SELECT count(*) FROM many JOIN few USING (k)", tables)
    assert (rows(query), query.profile()["runtime_filters"]) == ([(17_000,)], ["min_max"])


def test_an_empty_build_side_reads_nothing(star):
    profile = pilum.sql("SELECT paid FROM sales JOIN items ON item = item_id WHERE maker < 0", star[0]).profile()
    assert (profile["rows"], profile["sparse_pages"], profile["dense_pages"]) == (0, 0, 0)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), min(day) FROM sales",
        "SELECT day, count(*) AS n FROM sales GROUP BY day HAVING count(*) > 99.5 ORDER BY day DESC LIMIT 3",
        "SELECT day_id FROM days WHERE day_id > (SELECT max(day) - 2.5 FROM sales)",
        "SELECT item_id FROM items i WHERE maker = 3 AND 5 < (SELECT count(*) FROM sales WHERE item = i.item_id)",
        "SELECT * FROM (SELECT CASE WHEN holiday THEN 1 ELSE day_id / 8000.0 END AS x FROM days) WHERE x > 0.9",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT maker FROM r JOIN items ON item_id = n WHERE n = 1) "
        "SELECT * FROM r",
        "SELECT D.Day_ID AS Total FROM DAYS d WHERE HOLIDAY ORDER BY total",
    ],
)
def test_a_query_agrees_with_duckdb(star, sql):
    assert rows(pilum.sql(sql, star[0])) == star[1](sql) != []


@pytest.mark.parametrize(
    "key",
    [
        lambda n: date(2020, 1, 1) + timedelta(n),
        lambda n: datetime(2020, 1, 1) + timedelta(seconds=n),
        lambda n: Decimal(n) / 4,
        lambda n: f"key {n}",
    ],
    ids=["date", "timestamp", "decimal", "string"],
)
def test_each_key_type_gets_both_kinds(tmp_path, key):
    many = pilum.write_dataset({"k": [key(n) for n in range(3000)], "n": range(3000)}, tmp_path / "many")
    tables = {"many": many, "few": pilum.write_dataset({"k": [key(5), key(2900)]}, tmp_path / "few")}
    for threshold, kind in ((1000, "in"), (0, "bloom")):
        options = {"runtime_filter.in_filter_threshold": threshold}
        query = pilum.sql("SELECT n FROM many JOIN few ON many.k = few.k", tables, options)
        assert (rows(query), query.profile()["runtime_filters"]) == ([(2900,), (5,)], ["min_max", kind])


@pytest.mark.parametrize(
    "where",
    [
        "f > 2",
        "f = 0",
        "n > 1.5",
        "narrow = 0.1",
        "s.v IS NULL",
        '"a.b" = 2',
        "tag = 'x'",
        "user = 2",
        "ST_BoxIntersects(ST_MakeBox2D(n, n, n, n), ST_MakeBox2D(0, 0, 1.5, 1.5))",
    ],
)
def test_a_filter_means_the_same_pushed_down_or_not(uri, where):
    columns = {
        "f": [-math.nan, -0.0, 1.0],
        "n": [1, 2, None],
        "narrow": pa.array([0.1, 0.2, 0.3], pa.float32()),
        "s": [{"v": 1}, None, {"v": None}],
        "a.b": [1, 2, 3],
        "user": [1, 2, 3],
        "tag": pa.array(["x", "y", None]).dictionary_encode(),
    }
    ds = pilum.write_dataset({"id": range(3), **columns}, uri)
    want = [(row,) for row in ds.to_table(["id"], where)["id"].to_pylist()]
    assert 0 < len(want) < 3
    for table in ("t", "(SELECT * FROM t ORDER BY id LIMIT 3)"):
        assert rows(pilum.sql(f"SELECT id FROM {table} WHERE {where}", {"t": ds})) == want


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO days SELECT * FROM days",
        "COPY days TO 'out.csv'",
        "CREATE EXTERNAL TABLE e STORED AS CSV LOCATION 'out.csv'",
        "SELECT * INTO copy FROM days",
        "SET datafusion.execution.batch_size = 1",
        "SELECT * FROM 'out.csv'",
        "SELECT 1; SELECT 2",
        "SELECT nothing FROM days",
        "SELECT * FROM days WHERE day_id = 'seven'",
        "SELECT " + "(" * 500 + "1" + ")" * 500,
    ],
    ids=lambda sql: sql[:30],
)
def test_what_writes_or_reads_elsewhere_or_is_wrong_is_refused(star, sql):
    with pytest.raises(pilum.InvalidInputError):
        pilum.sql(sql, star[0])


@pytest.mark.parametrize(
    ("name", "value"),
    [("enabled", 2), ("in_filter_threshold", -1), ("bloom_filter_fpp", 0), ("bloom_filter_fpp", math.nan), ("on", 1)],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(pilum.InvalidInputError, match=name):
        pilum.sql("SELECT 1", {}, {f"runtime_filter.{name}": value})


def test_a_join_past_the_memory_limit_says_so(star):
    pilum.configure(memory_limit=1 << 20)
    try:
        query = pilum.sql("SELECT sum(a.day + b.day) FROM sales a JOIN sales b ON a.paid = b.paid", star[0])
    finally:
        pilum.configure(memory_limit=1 << 30)
    with pytest.raises(pilum.InvalidInputError, match="memory_limit"):
        query.to_table()


@pytest.mark.parametrize("value", ["day_id + 9223372036854775807", "9223372036854775807 * 2"])
def test_an_integer_overflow_is_an_error(star, value):
    with pytest.raises(pilum.InvalidInputError, match="verflow"):
        pilum.sql(f"SELECT {value} FROM days", star[0]).to_table()


def test_a_result_streams(star):
    query = pilum.sql("SELECT day FROM sales", star[0])
    assert 0 < query.to_reader().read_next_batch().num_rows < FACTS
    assert pa.table(query).num_rows == FACTS
