"""Other engines' filters reach the indexes, and select the rows that the engine selects from its own copy."""

import math
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pilum
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pds
import pytest
from polars.testing import assert_frame_equal
from support import orders

NOON = datetime(2024, 6, 1, 12)
ZONED = NOON.replace(tzinfo=ZoneInfo("Europe/Paris"))
col = pl.col


def awkward(rows=300):
    rng = np.random.default_rng(8)

    def draw(values, data_type=None):
        return pa.array([*values, None], data_type).take(rng.integers(0, len(values) + 1, rows))

    floats = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 0.1, 1.0, 7.0]
    steps = [timedelta(seconds=n) for n in (-1, 0, 1)]
    return pa.table(
        {
            "id": np.arange(rows),
            "n": draw([-128, 0, 1, 2, 127], pa.int8()),
            "u": draw([0, 1, 2**64 - 1], pa.uint64()),
            "x": draw(floats),
            "f": draw(floats, pa.float32()),
            "s": draw(["", "a", "ab", "a%", "it's", "É", "b.c"]),
            "b": draw([b"", b"a", b"\xff"]),
            "ok": draw([True, False]),
            "t": draw([NOON + step for step in steps], pa.timestamp("s")),
            "z": draw([ZONED + step for step in steps], pa.timestamp("ms", "Europe/Paris")),
            "day": draw([date(1969, 12, 31), NOON.date()]),
            "clock": draw([NOON.time()], pa.time32("ms")),
            "price": draw([Decimal("1.50"), Decimal("-2.25")], pa.decimal128(9, 2)),
            "kind": draw(["red", "blue"]).dictionary_encode(),
            "st": draw([{"v": 1}, {"v": 2}, {"v": None}]),
            "tags": draw([[], [1, None]]),
            'a."b': draw([1, 2]),
        }
    )


@pytest.fixture(scope="module")
def table():
    return awkward()


@pytest.fixture(scope="module")
def ds(table, tmp_path_factory):
    dataset = pilum.write_dataset(table, tmp_path_factory.mktemp("awkward") / "ds", max_rows_per_file=100)
    for column in ("n", "x", "s", "z"):
        dataset.create_scalar_index(column, "BTREE")
    return dataset


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    dataset = pilum.write_dataset(orders(100_000), tmp_path_factory.mktemp("big") / "ds")
    dataset.create_scalar_index("code", "BTREE")
    return dataset


@pytest.fixture
def scans(monkeypatch):
    """The scanners that an engine asks for."""
    made, scanner = [], pilum.Dataset.scanner

    def record(*args, **options):
        made.append(scanner(*args, **options))
        return made[-1]

    monkeypatch.setattr(pilum.Dataset, "scanner", record)
    return made


def assert_looked_up(scans, rows):
    [profile] = [scan.profile() for scan in scans]
    assert (profile["rows"], profile["indexes_used"]) == (rows, ["code_idx"])
    assert profile["data_bytes_read"] < 100_000


@pytest.fixture(scope="module")
def duck(table):
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("own")
        yield connection


DUCKDB_FILTERS = """
n = 1; n > 1.5; n <> 1; n < 1000; n IN (1, 127, 5); n NOT IN (1, 127, 5); n NOT IN (1, NULL); n = 0 OR n > 100
u > 1; u IN (0, 18446744073709551615); x > 0; x >= 'inf'; x < 1; x <= 'inf'; x = 0; x <> 1; x = 'nan'; x < 'nan'
NOT x < 1; x IN (0, 7, 9); x NOT IN (0, 7, 9); x IN ('nan', 1, 5); x BETWEEN 0 AND 1; f = 0.1; f <= 0.1
f = 0.1::DOUBLE; f IN (0.1, 7, 9); s = ''; s > 'a'; s IN ('a', 'it''s', 'É'); s NOT IN ('a', 'z', 'É'); s LIKE 'a%'
s IS NULL; s IS DISTINCT FROM 'a'; b > 'a'; b IN ('', '\\xFF', 'q'); ok; NOT ok; ok = false; t = '2024-06-01 12:00:00'
t > '2024-06-01 11:59:59.5'; t < 'infinity'; z = '2024-06-01 10:00:00+00'; z >= '2024-06-01 10:00:00.0005+00'
z <> '2024-06-01 10:00:00.0005+00'; z = '2024-06-01 10:00:00.0005+00'
z IN ('2024-06-01 10:00:00+00', '2020-01-01 00:00:00+00'); day < '1970-01-01'; clock = '12:00'; price = 1.5
price IN (1.5, 3, 9); kind = 'red'; kind > 'c'; kind NOT IN ('red', 'green', 'pink'); kind IS NULL; st.v = 1
st.v IS NULL; st IS NULL; tags IS NOT NULL; "a.""b" = 2; n = 1 OR s = 'a'; id % 7 = 0 AND n > 0
x IN (SELECT x FROM own WHERE isnan(x) OR x = 0); n IN (SELECT n FROM own WHERE id < 3)
"""


@pytest.mark.parametrize("where", DUCKDB_FILTERS.strip().replace("\n", "; ").split("; "))
def test_duckdb_selects_what_it_does_from_its_own_table(ds, duck, where):
    query = f"SELECT id, s FROM {{}} WHERE {where} ORDER BY id"
    assert duck.sql(query.format("ds")).fetchall() == duck.sql(query.format("own")).fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {}",
        "SELECT id FROM {} ORDER BY x DESC, id LIMIT 5",
        "SELECT count(*) FROM {0} a JOIN {0} b USING (x) WHERE b.id < 20",
        'SELECT sum("a.""b") FROM {}',
    ],
)
def test_duckdb_joins_and_sorts_as_on_its_own_table(ds, duck, query):
    assert duck.sql(query.format("ds")).fetchall() == duck.sql(query.format("own")).fetchall()


@pytest.mark.parametrize(("where", "rows"), [("= 77", 1), ("IN (5, 500, 50000)", 3), ("BETWEEN 10 AND 13", 4)])
def test_duckdb_reaches_the_index(big, duck, scans, where, rows):
    assert len(duck.sql(f"SELECT note FROM big WHERE code {where}").fetchall()) == rows
    assert_looked_up(scans, rows)


def test_import_stays_light_and_duckdb_may_come_later(big):
    script = """if True:
        import sys, pilum
        ds = pilum.dataset(sys.argv[1])
        assert ds.to_table(filter="code = 7").num_rows == 1
        assert not {"pandas", "polars", "ray", "pyarrow.compute", "pyarrow.dataset"} & sys.modules.keys()
        import duckdb
        filters, scanner = [], pilum.Dataset.scanner
        pilum.Dataset.scanner = lambda self, **options: filters.append(options["filter"]) or scanner(self, **options)
        assert duckdb.sql("SELECT code FROM ds WHERE code = 7").fetchall() == [(7,)]
        assert [str(each) for each in filters] == ["(code == 7)"]
    """
    subprocess.run([sys.executable, "-c", script, big.uri], check=True)


PUSHED = [
    col("n") == 1,
    col("n") > 1.5,
    pl.lit(1) < col("n"),
    col("n").is_in([1, 127, None]),
    ~col("n").is_in([1, None]),
    col("n").is_between(0, 2, closed="left"),
    col("u") > 1,
    col("x") > 0,
    col("x") == 0,
    ~(col("x") < 1),
    col("x").is_in([0.0, math.nan]),
    col("f") == 0.1,
    col("f") > 0.1,
    col("s") > "a",
    col("s").is_in(["it's", ""]),
    col("s").str.starts_with("a%"),
    col("s").str.ends_with("b"),
    ~col("s").str.contains(".", literal=True),
    col("s").is_null() | (col("n") == 0),
    col("b") > b"a",
    col("ok"),
    ~col("ok"),
    col("t") > NOON,
    col("z") <= ZONED,
    col("day") < date(1970, 1, 1),
    col("kind") == "red",
    col("st").struct.field("v") == 1,
    col("st").is_null(),
    col('a."b') == 2,
]
OTHERS = [
    col("x") == math.nan,
    col("x") < math.nan,
    col("x") >= math.inf,
    col("x").is_nan(),
    col("x") > col("f"),
    col("f") == pl.lit(0.1, pl.Float64),
    col("n") < 1000,
    col("n").is_in([]),
    ~col("n").is_in([]),
    col("n").is_in([1, None], nulls_equal=True),
    col("n").ne_missing(1),
    col("n") == 99,
    col("s").str.contains("."),
    col("t") >= NOON + timedelta(microseconds=1),
    col("z") > ZONED - timedelta(microseconds=1),
    col("price") > Decimal("1.495"),
    col("kind") > "c",
    col("kind").is_in(["red"]),
    (col("id") % 7 == 0) & (col("n") > 0),
    (col("id") % 7 == 0) | (col("n") > 0),
    ~((col("id") % 7 == 0) & (col("n") > 0)),
    col("id") > col("id").mean(),
    col("id").map_batches(lambda ids: ids < 9, pl.Boolean, is_elementwise=True),
    pl.any_horizontal(col("id") == n for n in range(0, 600, 2)),
]


@pytest.mark.parametrize("number", range(len(PUSHED + OTHERS)))
def test_polars_selects_what_it_does_from_its_own_frame(ds, table, scans, number):
    predicate = (PUSHED + OTHERS)[number]
    want = pl.DataFrame(table).filter(predicate).select("id", "s")
    assert_frame_equal(pilum.scan_polars(ds).filter(predicate).select("id", "s").collect(), want)
    if number < len(PUSHED):
        assert [scan.count_rows() for scan in scans] == [want.height]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_polars_keeps_the_order_of_head_and_filter(ds, table, engine):
    for query in (
        lambda frame: frame,
        lambda frame: frame.head(0),
        lambda frame: frame.head(150).filter(col("n") == 1),
        lambda frame: frame.filter(col("n") == 1).head(5),
        lambda frame: frame.slice(95, 10).select("s", 'a."b', "id"),
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.filter(col("n") == 1).select(pl.len()),
        lambda frame: frame.sort("x", "id").head(3),
    ):
        assert_frame_equal(query(pilum.scan_polars(ds)).collect(engine=engine), query(pl.DataFrame(table)))


def test_polars_reaches_the_index_beside_a_part_that_it_keeps(big, scans):
    found = pilum.scan_polars(big).filter(col("code").is_in([5, 500, 50_001]), col("code") % 2 == 1).collect()
    assert sorted(found["code"]) == [5, 50_001]
    assert_looked_up(scans, 3)


def test_polars_head_reads_only_its_rows(big, scans):
    assert pilum.scan_polars(big).head(3).collect()["id"].to_list() == [0, 1, 2]
    assert scans[0].profile()["data_bytes_read"] < 100_000


def test_a_lazy_frame_stays_on_its_version(uri):
    dataset = pilum.write_dataset(orders(10), uri)
    frame = pilum.scan_polars(dataset)
    dataset.delete("true")
    assert (frame.collect().height, pilum.scan_polars(dataset).collect().shape) == (10, (0, 4))


def test_a_pyarrow_expression_reaches_the_index(big, scans):
    big.scanner(filter=pc.field("code").isin([5, 500]))
    assert_looked_up(scans, 2)


def test_pyarrow_dataset_methods_work_or_say_what_to_use(big):
    assert isinstance(big, pds.Dataset)
    assert [name for name in dir(pds.Dataset) if not name.startswith("_") and not hasattr(big, name)] == []
    assert big.partition_expression.equals(pc.scalar(True))
    assert pa.table(big).num_rows == 100_000
    for name in ("filter", "sort_by", "join", "join_asof", "replace_schema"):
        with pytest.raises(pilum.UnsupportedError, match=name):
            getattr(big, name)("id")
    with pytest.raises(TypeError):
        pds.Scanner.from_dataset(big)
    with pytest.raises(pilum.UnsupportedError, match="union"):
        pds.dataset([big, big])


def test_a_pandas_frame_comes_back_as_it_went(uri):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], "Int64"),
            "x": [0.5, math.nan, 2.0],
            "s": ["a", None, "c"],
            "kind": pd.Categorical(["lo", "hi", "lo"], ["lo", "mid", "hi"], ordered=True),
            "t": pd.to_datetime(["2024-06-01 12:00:00.000000001", None, "1960-01-01 00:00:00.0"], utc=True),
        },
        index=pd.Index([10, 20, 30], name="key"),
    )
    dataset = pilum.write_dataset(frame, uri)
    pd.testing.assert_frame_equal(dataset.to_pandas(), frame)
    pd.testing.assert_frame_equal(dataset.to_pandas(filter="x > 1"), frame[frame.x > 1])
