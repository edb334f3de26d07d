"""Batch reads in Spark: filters, types and options."""

import math
import shutil
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pilum
import pyarrow as pa
import pytest
from pilum.spark._types import arrow_schema, for_spark, spark_schema
from spark_session import ids_by_filter, ids_of, load, session
from support import comparable, orders, put

HOURS = [datetime(2024, 1, 1, hour) for hour in (0, 3, 9, 12, 18)]
AWKWARD = {
    "id": range(6),
    "x": [1.5, math.nan, None, -0.0, 0.0, -math.inf],
    "f": pa.array([0.1, math.nan, None, -0.0, 0.0, 0.2], pa.float32()),
    "s": ["a%b", "a_b", "it's", None, "a\\b", "😀"],
    "price": pa.array([*map(Decimal, ["1.10", "-0.01", "0", "1.11", "99.99"]), None], pa.decimal128(10, 2)),
    "long": pa.array([Decimal(f"{10**19}.{n:018}") for n in range(6)], pa.decimal128(38, 18)),
    "big": pa.array([0, 1, 1 << 63, (1 << 64) - 1, None, 5], pa.uint64()),
    "day": [date(1, 1, 1), date(1582, 10, 10), date(1969, 12, 31), date(2024, 1, 1), date(9999, 12, 31), None],
    "at": pa.array([*HOURS, None], pa.timestamp("ms", "America/New_York")),
    "wall": pa.array([*HOURS, None], pa.timestamp("ns")),
    "raw": [b"", b"\x00", b"\x7f", b"\x80", b"\xff", None],
    "kind": pa.array(["b", "a", None, "b", "c", "A"]).dictionary_encode(),
    "st": [{"a": 1, "b.c": "x"}, None, {"a": None, "b.c": "y"}, {"a": 2, "b.c": None}, {"a": 1, "b.c": "y"}, None],
    "st.a": [9, 9, 1, 1, None, 2],
    'a "b` $c': [1, 2, 3, None, 2, 1],
    "flag": [True, False, None, True, False, None],
}
FILTERS = {
    "floats": ["x > 1", "x = double('NaN')", "x = -0.0D", "x IN (0.0D, 1.5D)", "NOT (x <=> 1.5D)", "f = 0.1F"],
    "text": [r"s LIKE 'a\\%%'", r"s LIKE '%\\\\b'", "s IN ('it\\'s', NULL)", "s > '\uffff'", "kind NOT IN ('a', 'c')"],
    "bytes": ["kind COLLATE UTF8_LCASE = 'a'", "raw > X'7F'", "NOT flag", "s < CAST(X'FF' AS STRING)"],
    "decimals": ["price = 1.1", "price < 1.105", "big >= 9223372036854775808", f"long = {10**19}.{3:018}"],
    "dates": ["day = DATE '1582-10-10'", "day < DATE '+10000-01-01'", "day > DATE '1969-12-31'"],
    "times": [
        "at = TIMESTAMP '2024-01-01 18:00:00'",
        "at < TIMESTAMP '2024-01-01 12:00:00.000001'",
        "at BETWEEN TIMESTAMP '0001-01-01 00:00:00' AND TIMESTAMP '9999-12-31 23:59:59-08:00'",
        "wall = TIMESTAMP_NTZ '2024-01-01 09:00:00'",
        "wall < TIMESTAMP_NTZ '9999-01-01 00:00:00'",
    ],
    "names": ["st.a = 1", "`st.a` = 1", "st.a IS NULL", "st.`b.c` = 'y'", '`a "b`` $c` = 2', "ID = 3"],
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The frame, and each row's verdicts as Spark computes them with no filter to push."""
    dataset = pilum.write_dataset(pa.table(AWKWARD), tmp_path_factory.mktemp("awkward") / "dataset")
    for column in ("x", "s", "price", "at"):
        dataset.create_scalar_index(column, "BTREE")
    frame = load(dataset.uri)
    filters = [where for group in FILTERS.values() for where in group]
    rows = frame.selectExpr("id", *filters).collect()
    return frame, {where: sorted(row[0] for row in rows if row[at]) for at, where in enumerate(filters, 1)}


@pytest.mark.parametrize("group", FILTERS)
def test_a_pushed_filter_keeps_sparks_meaning(awkward, group):
    frame, wanted = awkward
    assert all(wanted[where] for where in FILTERS[group])
    assert ids_by_filter(frame, FILTERS[group]) == {where: wanted[where] for where in FILTERS[group]}


def test_each_use_of_a_frame_has_its_own_filter(uri):
    pilum.write_dataset(orders(20), uri)
    frame = load(uri)
    assert ids_of(frame.filter("id = 3")) == [3]
    assert frame.count() == 20
    pairs = frame.filter("id < 8").select("id").join(frame.filter("id > 5").select("id", "code"), "id")
    assert ids_of(pairs) == [6, 7]


def test_a_lookup_is_one_task(uri):
    dataset = pilum.write_dataset({"id": [n * 7919 % 20_000 for n in range(20_000)]}, uri, max_rows_per_file=2000)
    dataset.create_scalar_index("id", "BTREE")
    frame = load(uri, split_size=1000)
    assert frame.rdd.getNumPartitions() >= 10
    lookup = frame.filter("id = 77")
    assert (lookup.rdd.getNumPartitions(), ids_of(lookup)) == (1, [77])
    assert frame.filter("id = -1").collect() == []


def test_days_times_and_decimals_prune_too(uri):
    days = [datetime(2024, 1, day) for day in (1, 2, 3)]
    table = {
        "day": [day.date() for day in days],
        "at": pa.array(days, pa.timestamp("us", "UTC")),
        "price": pa.array([Decimal(n) for n in (1, 2, 3)], pa.decimal128(38, 30)),
    }
    pilum.write_dataset(table, uri, max_rows_per_file=1)
    frame = load(uri, split_size=1)
    for where in ("day = DATE '2024-01-02'", "at = TIMESTAMP '2024-01-02 09:00:00'", f"price = 2.{0:030}"):
        assert frame.filter(where).rdd.getNumPartitions() == 1, where


def test_every_layout_of_arrow_keeps_its_values(uri):
    at = datetime(2024, 1, 1, 3, 0, 0, 1)
    small = pa.uint8()
    columns = {
        "u8": ([0, None, 255], small),
        "u32": ([0, None, (1 << 32) - 1], pa.uint32()),
        "u64": ([0, None, (1 << 64) - 1], pa.uint64()),
        "large": (["", None, "é"], pa.large_string()),
        "view": (["", None, "é" * 20], pa.string_view()),
        "fixed": ([b"ab", None, b"\0\0"], pa.binary(2)),
        "wide": ([Decimal("1.5"), None, Decimal("-2.5")], pa.decimal256(20, 1)),
        "date": ([date(1969, 1, 1), None, date(2024, 1, 1)], pa.date64()),
        "nanos": ([at, None, at], pa.timestamp("ns")),
        "zoned": ([at.replace(tzinfo=timezone.utc), None, None], pa.timestamp("ns", "Europe/Paris")),
        "span": ([timedelta(days=-1), None, timedelta(seconds=1)], pa.duration("s")),
        "nothing": ([None] * 3, pa.null()),
        "coded": (["b", None, "a"], pa.dictionary(pa.int32(), pa.string())),
        "vector": ([[1.0, 2.0], None, [3.0, 4.0]], pa.list_(pa.float32(), 2)),
        "lists": ([[[1], None, []], None, [[255, None]]], pa.large_list(pa.list_(small))),
        "struct": ([{"a": 1, "b": [2]}, None, {"a": None, "b": None}], pa.struct({"a": small, "b": pa.list_(small)})),
        "map": ([[("a", 1)], None, [("b", None), ("c", 255)]], pa.map_(pa.string(), small)),
        "maps": ([[[(1, 2)], None], None, [[], [(3, 4)]]], pa.list_(pa.map_(small, small))),
    }
    table = pa.table({name: pa.array(values * 3, kind) for name, (values, kind) in columns.items()})
    table = table.append_column("half", pa.array(np.arange(9, dtype=np.float16))).append_column("id", [range(9)])
    pilum.write_dataset(table, uri).delete("id IN (0, 4)")
    wanted = [row for row in table.to_pylist() if row["id"] not in (0, 4)]
    assert comparable(load(uri).toArrow().sort_by("id").to_pylist()) == comparable(wanted)


@pytest.mark.parametrize("start", range(4))
def test_a_slice_of_a_nested_column_keeps_its_values(start):
    small = pa.uint8()
    maps = pa.array([[(1, 2)], None, [], [(3, None), (4, 5)]], pa.map_(small, small))
    vectors = pa.array([[1, 2], None, [3, 4], [5, None]], pa.list_(small, 2))
    both = pa.StructArray.from_arrays([maps, vectors], ["m", "v"], mask=pa.array([False, False, True, False]))
    batch = pa.record_batch({"maps": maps, "vectors": vectors, "both": both}).slice(start)
    converted = for_spark(batch, arrow_schema(spark_schema(batch.schema)))
    converted.validate(full=True)
    assert converted.to_pylist() == batch.to_pylist()


def test_what_spark_cannot_hold_is_refused_by_name_and_can_be_left_out(uri):
    huge = pa.array([Decimal(1)], pa.decimal256(50, 0))
    pilum.write_dataset({"id": [1], "huge": huge, "fine": pa.array([1], pa.timestamp("ns"))}, uri)
    with pytest.raises(Exception, match=r"no type for .* column 'huge'"):
        load(uri)
    frame = load(uri, columns="fine, id")
    with pytest.raises(Exception, match="cannot hold column 'fine'"):
        frame.collect()
    assert ids_of(frame) == [1]


def test_a_frame_stays_on_its_version_and_options_choose_another(uri):
    dataset = pilum.write_dataset(orders(6), uri)
    dataset.tags.create("first", 1)
    between = datetime.now(timezone.utc)
    dataset.delete("id < 2")
    loaded = load(uri)
    dataset.delete("id < 4")
    assert ids_of(loaded.filter("id < 5")) == [2, 3, 4]
    for option in ({"version": 1}, {"version": "first"}, {"asof": between.isoformat()}):
        assert load(uri, **option).count() == 6


def test_the_filter_option_holds_beside_sparks_filters(uri):
    pilum.write_dataset(orders(6), uri)
    frame = load(uri, columns="note,id", filter="id = 1 OR id > 3 AND amount >= 0 -- a comment")
    assert (frame.columns, ids_of(frame.filter("id < 5"))) == (["note", "id"], [1, 4])


def test_a_fresh_frame_sees_files_that_were_not_synced(uri, lake):
    put(lake / "a.parquet", {"id": [1]})
    pilum.adopt(lake, uri)
    frame = load(uri, fresh=True)
    put(lake / "b.parquet", {"id": [2]})
    assert ids_of(frame) == [1, 2]


def test_a_wrong_option_is_named(uri):
    pilum.write_dataset(orders(1), uri)
    with pytest.raises(Exception, match="no option 'versoin'"):
        load(uri, versoin=1)


def test_a_frame_refuses_a_dataset_that_took_the_place_of_its_own(uri):
    pilum.write_dataset(orders(1), uri)
    frame = load(uri)
    shutil.rmtree(uri)
    pilum.write_dataset(orders(2), uri)
    with pytest.raises(Exception, match="another has taken its place"):
        frame.collect()


def test_where_the_jvm_cannot_be_extended_filters_are_left_to_spark(uri, monkeypatch):
    pilum.write_dataset(orders(6), uri)
    spark = session().newSession()
    monkeypatch.setattr("pilum.spark._provider.install", lambda spark: "there is no compiler")
    # The shared JVM already has a class for the usual name.
    plain = type("Plain", (pilum.spark.PlainSource,), {"name": classmethod(lambda cls: "pilum_plain")})
    monkeypatch.setattr(pilum.spark, "PlainSource", plain)
    with pytest.warns(RuntimeWarning, match="there is no compiler"):
        pilum.spark.register(spark)
    spark._jvm.org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)
    try:
        frame = spark.read.format("pilum_plain").option("filter", "id > 0").load(str(uri))
        assert ids_by_filter(frame, ["id < 2", "id > 4"]) == {"id < 2": [1], "id > 4": [5]}
    finally:
        spark._jvm.org.apache.spark.sql.SparkSession.setActiveSession(session()._jsparkSession)
