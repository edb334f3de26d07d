"""A value is stored as it was given, or refused by name: on every way in, and at any depth."""

import enum
from collections import namedtuple
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pilum
import polars as pl
import pyarrow as pa
import pytest
from pilum import _values

OSLO = ZoneInfo("Europe/Oslo")
IN_OSLO = pa.timestamp("us", "Europe/Oslo")
NOON = datetime(2024, 7, 1, 12)
FINE = pd.Timestamp("2024-07-01 12:00:00.000000001")
Size = enum.IntEnum("Size", ["SMALL", "LARGE"])
REQUIRED_FIELD = pa.struct([pa.field("a", pa.int8(), nullable=False)])

# How a type and a value are put inside another.
NESTINGS = {
    "flat": (lambda kind: kind, lambda value: value),
    "list": (pa.list_, lambda value: [value]),
    "list view": (pa.large_list_view, lambda value: [None, value]),
    "vector": (lambda kind: pa.list_(kind, 2), lambda value: [value, value]),
    "struct": (lambda kind: pa.struct({"a": kind}), lambda value: {"a": value}),
    "map": (lambda kind: pa.map_(pa.string(), kind), lambda value: [("k", value)]),
    "deep": (lambda kind: pa.list_(pa.struct({"a": pa.list_(kind)})), lambda value: [{"a": [value]}, None]),
}

# A type, a value that fits it, one that does not, and how the refusal shows that.
MISFITS = [
    (pa.int64(), Decimal(2), 1.7, "1.7"),
    (pa.int64(), 2, Fraction(3, 2), "Fraction"),
    (pa.int64(), 2, True, "True"),
    (pa.int64(), 2, np.True_, "True"),
    (pa.int64(), 2, UUID(int=1), "UUID"),
    (pa.int8(), Size.LARGE, 300, "300"),
    (pa.float64(), 0.5, 2**53 + 1, "9007199254740993"),
    (pa.float64(), Decimal("0.5"), Decimal("0.12345678901234567891"), "567891"),
    (pa.float32(), 0.5, 1e300, "1e300"),
    (pa.float32(), 0.5, 2**24 + 1, "16777217"),
    (pa.float16(), 0.5, 70_000.0, "70000"),
    (pa.float16(), 2048, 2049, "2049"),
    (pa.decimal128(5, 1), 1.5, Decimal("1.25"), "1.25"),
    (pa.date32(), date(2024, 7, 1), NOON, "2024-07-01T12:00"),
    (pa.timestamp("us"), NOON, FINE, "000000001"),
    (pa.timestamp("us"), NOON, FINE.to_datetime64(), "000000001"),
    (pa.timestamp("ms"), NOON, 1.5, "1.5"),
    (pa.time32("ms"), time(1), time(1, microsecond=7), "7"),
    (pa.time64("us"), time(1), time(1, tzinfo=timezone.utc), "utc"),
    (pa.duration("us"), timedelta(1), pd.Timedelta(7), "000000007"),
    (IN_OSLO, NOON.replace(tzinfo=OSLO), datetime(2024, 3, 31, 2, 30), "skips or repeats"),
    (pa.list_(pa.string()), ["red"], "red", "'red'"),
    (pa.list_(pa.uint8()), [1], b"ab", "b'ab'"),
    (pa.list_(pa.string()), ["a"], {"a": 1}, "{'a': 1}"),
    (pa.list_(pa.int8(), 2), [1, 2], [1, 2, 3], "[1, 2, 3]"),
    (pa.struct({"a": pa.int8()}), {"a": 1}, {"a": 1, "b": 2}, "'b'"),
    (pa.dictionary(pa.int8(), pa.int64()), 2, 1.7, "1.7"),
    (pa.fixed_shape_tensor(pa.int8(), [2]), [1, 2], np.array([1, 1.5]), "1.5"),
]


def stored(ds):
    return ds.to_table()["v"].to_pylist()


def empty(uri, kind):
    return pilum.write_dataset([], uri, schema=pa.schema({"id": pa.int64(), "v": kind}))


@pytest.mark.parametrize(("kind", "fits", "misfit", "shown"), MISFITS, ids=str)
def test_a_value_that_does_not_fit_is_refused_at_any_depth(tmp_path, kind, fits, misfit, shown):
    for name, (nest_type, nest) in NESTINGS.items():
        schema = pa.schema({"v": nest_type(kind)})
        ds = pilum.write_dataset({"v": [nest(fits), None]}, tmp_path / name, schema=schema)
        with pytest.raises(pilum.InvalidInputError, match="column 'v'") as refusal:
            ds.insert([{"v": nest(fits)}, {"v": None}, {"v": nest(misfit)}])
        assert shown in str(refusal.value), name
        assert stored(ds) == [nest(fits), None], name


def rows(value):
    return [{"id": 1, "v": value}]


def objects(value):
    return pd.DataFrame({"id": [1], "v": pd.Series([value], dtype=object)})


def upsert(ds, data):
    ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(data)


def update(ds, value):
    ds.insert(rows(None))
    ds.update({"v": "$value"}, params={"value": value})


def add_column(ds, value):
    schema = pa.schema([ds.schema.field("v")])
    ds.insert(rows(None))
    ds.drop_columns("v")
    ds.add_columns({"v": [value]}, reader_schema=schema)


WAYS_IN = {
    "rows": lambda ds, value: ds.insert(rows(value)),
    "columns": lambda ds, value: ds.insert({"id": [1], "v": [value]}),
    "iterator": lambda ds, value: ds.insert(iter(rows(value))),
    "numpy": lambda ds, value: ds.insert({"id": [1], "v": pd.Series([value]).to_numpy()}),
    "arrow": lambda ds, value: ds.insert(pa.Table.from_pylist(rows(value)), schema=ds.schema),
    "frame": lambda ds, value: ds.insert(pd.DataFrame(rows(value)), schema=ds.schema),
    "objects": lambda ds, value: ds.insert(objects(value), schema=ds.schema),
    "merge": lambda ds, value: upsert(ds, rows(value)),
    "parts": lambda ds, value: pilum.commit_fragments([pilum.write_fragments(rows(value), ds)], ds),
    "update": update,
    "new column": add_column,
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize(
    ("kind", "misfit"),
    [(pa.float32(), 1e300), (pa.date32(), NOON), (pa.decimal128(5, 1), 1.25), (IN_OSLO, datetime(2024, 10, 27, 2, 30))],
    ids=str,
)
def test_every_way_in_refuses(uri, way, kind, misfit):
    with pytest.raises(pilum.InvalidInputError, match="column 'v'"):
        WAYS_IN[way](empty(uri, kind), misfit)


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("year", [2024, 2050])
def test_a_naive_time_is_in_the_zone_of_its_column_on_every_way_in(uri, way, year):
    ds, noon = empty(uri, IN_OSLO), NOON.replace(year=year)
    WAYS_IN[way](ds, noon)
    assert stored(ds) == [noon.replace(hour=10, tzinfo=timezone.utc)]
    assert ds.count_rows("v = $noon", params={"noon": noon}) == 1


@pytest.mark.parametrize("nesting", NESTINGS)
def test_naive_and_aware_times_keep_their_meaning_at_any_depth(uri, nesting):
    nest_type, nest = NESTINGS[nesting]
    ds, aware = empty(uri, nest_type(IN_OSLO)), NOON.replace(tzinfo=timezone.utc)
    ds.insert({"id": [1, 2, 3], "v": [nest(NOON), nest(aware), nest(NOON.date())]})
    naive = pa.table({"id": [0, 4, 5], "v": pa.array([None, nest(NOON), None], nest_type(pa.timestamp("ms")))})
    ds.insert(naive.slice(1), schema=ds.schema)
    local = NOON.replace(tzinfo=OSLO)
    assert stored(ds) == [nest(local), nest(aware), nest(local.replace(hour=0)), nest(local), None]


@pytest.mark.parametrize("zone", ["Europe/Oslo", "+02:00"])
def test_a_naive_pandas_column_is_in_the_zone_of_the_dataset(uri, zone):
    ds = empty(uri, pa.timestamp("us", zone))
    ds.insert(pd.DataFrame({"id": [1, 2], "v": [NOON, NOON.replace(year=2050)]}))
    upsert(ds, pd.DataFrame({"id": [3], "v": [NOON]}))
    assert [value.astimezone(timezone.utc).hour for value in stored(ds)] == [10, 10, 10]


@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 7, 1), NOON],
        [NOON, NOON.replace(tzinfo=OSLO)],
        [NOON.replace(tzinfo=OSLO), NOON],
        [NOON, 5],
        ["a", b"b"],
        [Decimal(2), 1.7],
        [0.5, 2**53 + 1],
        [time(1, tzinfo=OSLO)],
        [FINE, datetime(9999, 1, 1)],
        [pd.Timestamp(np.datetime64("20000-01-01"))],
        [{"a": [date(2024, 7, 1)]}, {"a": [NOON]}],
    ],
    ids=str,
)
def test_values_that_no_one_type_holds_make_no_column(uri, values):
    series = pd.Series(values, dtype=object)
    for data in ({"v": values}, pd.DataFrame({"v": series}), pd.DataFrame({"n": 1}, pd.Index(series, name="v"))):
        with pytest.raises(pilum.InvalidInputError, match="column 'v'"):
            pilum.write_dataset(data, uri)
    ds = pilum.write_dataset({"id": range(len(values))}, uri)
    with pytest.raises(pilum.InvalidInputError, match="column 'v'"):
        ds.add_columns(lambda batch: {"v": values})


@pytest.mark.parametrize(
    ("values", "kind", "wanted"),
    [
        ([NOON, FINE, pd.NaT], pa.timestamp("ns"), [NOON, FINE, None]),
        ([[pd.Timedelta(7)]], pa.list_(pa.duration("ns")), None),
        (pl.Series([FINE.value]).cast(pl.Datetime("ns")), pa.timestamp("ns"), [FINE]),
        (np.array([3], "datetime64[10s]"), pa.timestamp("s"), [datetime(1970, 1, 1, 0, 0, 30)]),
        (np.array(["a\0b"]), pa.string(), ["a\0b"]),
        ([np.ma.array([1, 2], mask=[False, True])], pa.list_(pa.int64()), [[1, None]]),
        ([np.ones(2, "float32"), None, []], pa.list_(pa.float32()), [[1, 1], None, []]),
        ([2049, np.float16(1.5)], pa.float64(), None),
        ([1, 2.5, None], pa.float64(), None),
        ([date(2024, 7, 1), datetime(2024, 7, 2)], pa.date32(), [date(2024, 7, 1), date(2024, 7, 2)]),
        ([{}, {"a": 1}], pa.struct({"a": pa.int64()}), [{"a": None}, {"a": 1}]),
    ],
    ids=lambda each: str(each) if isinstance(each, pa.DataType) else "",
)
def test_a_new_column_gets_a_type_that_holds_every_value(uri, values, kind, wanted):
    ds = pilum.write_dataset({"v": values}, uri)
    assert (ds.schema.field("v").type, stored(ds)) == (kind, wanted or values)


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        (pa.float32(), 0.1, float(np.float32(0.1))),
        (pa.float32(), float("-inf"), float("-inf")),
        (pa.float64(), 2**60, 2**60),
        (pa.float64(), 10**20, 10**20),
        (pa.uint64(), 2**64 - 1, 2**64 - 1),
        (pa.decimal128(38, 0), 2**70, 2**70),
        (pa.timestamp("s"), 60, datetime(1970, 1, 1, 0, 1)),
        (pa.timestamp("s"), NOON.replace(tzinfo=OSLO), NOON.replace(hour=10)),
        (pa.binary(), "é", "é".encode()),
        (pa.uuid(), UUID(int=7), UUID(int=7)),
        (pa.bool8(), True, True),
        (pa.date32(), pd.NaT, None),
        (pa.map_(pa.int8(), pa.int8()), {1: 2.0}, [(1, 2)]),
        (pa.struct({"a": pa.int8(), "b": pa.int8()}), (1, 2), {"a": 1, "b": 2}),
        (pa.struct({"a": pa.int8(), "b": pa.int8()}), namedtuple("Pair", "b a")(1, 2), {"a": 2, "b": 1}),
    ],
    ids=str,
)
def test_a_value_in_another_form_is_taken(uri, kind, value, wanted):
    ds = empty(uri, kind)
    ds.insert(rows(value) + rows(None))
    assert stored(ds) == [wanted, None]


@pytest.mark.parametrize("nesting", ["list", "vector", "struct", "map"])
def test_a_required_item_may_be_missing_only_with_its_parent(uri, nesting):
    nest_type, nest = NESTINGS[nesting]
    ds = empty(uri, nest_type(pa.field("a", pa.int8(), nullable=False)) if nesting != "struct" else REQUIRED_FIELD)
    ds.insert(rows(None))
    ds.insert(rows(nest(1)) + rows(None))
    with pytest.raises(pilum.InvalidInputError):
        ds.insert(rows(nest(None)))
    assert stored(ds) == [None, nest(1), None]


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (pa.array([1, 2]), pa.bool_()),
        (pa.array(["inf", "1e300"]), pa.float32()),
        (pa.array([Decimal(1), Decimal("12345678901234567.89")]), pa.float64()),
        (pa.array([1.0, 1e300]).dictionary_encode(), pa.float32()),
        (pa.array([date(2024, 1, 1), date(9999, 1, 1)]), pa.timestamp("ns")),
        (pa.array([{"k": 1.0}, {"k": 1e300}], pa.map_(pa.string(), pa.float64())), pa.map_(pa.string(), pa.float32())),
    ],
    ids=lambda each: str(getattr(each, "type", each)),
)
def test_a_cast_is_judged_by_the_values_in_hand(uri, given, kind):
    table, schema = pa.table({"v": given}), pa.schema({"v": kind})
    with pytest.raises(pilum.InvalidInputError, match="column 'v'"):
        pilum.write_dataset(table, uri, schema=schema)
    assert pilum.write_dataset(table.slice(0, 1), uri, schema=schema).to_table() == table.slice(0, 1).cast(schema)


@pytest.mark.parametrize("column", ["red", b"red", {"a": 1}])
def test_one_value_is_not_taken_for_a_column_of_its_parts(uri, column):
    with pytest.raises(pilum.InvalidInputError, match="not a list of values"):
        pilum.write_dataset({"v": column}, uri)


def test_a_parameter_is_not_altered(uri):
    ds = pilum.write_dataset({"at": [NOON, FINE], "clock": [time(1), time(2)]}, uri)
    assert ds.to_table(filter="at IN ($at)", params={"at": np.array([FINE], object)})["clock"].to_pylist() == [time(2)]
    with pytest.raises(pilum.InvalidInputError, match=r"\$clock.*no zone"):
        ds.count_rows("clock = $clock", params={"clock": time(1, tzinfo=timezone.utc)})


def test_a_list_parameter_is_fitted_item_by_item(uri):
    schema = pa.schema({"n": pa.list_(pa.int64()), "at": pa.list_(IN_OSLO, 2)})
    ds, aware = pilum.write_dataset({"n": [None], "at": [None]}, uri, schema=schema), NOON.replace(tzinfo=timezone.utc)
    ds.update({"n": "$n", "at": "$at"}, params={"n": [2**53 + 1, 2.0], "at": [NOON, aware]})
    assert ds.to_table().to_pylist() == [{"n": [2**53 + 1, 2], "at": [NOON.replace(tzinfo=OSLO), aware]}]


def test_values_that_overflow_one_array_are_written_in_chunks(uri, monkeypatch):
    def at_most_two(values, wanted):
        if len(values) > 2:
            raise pa.ArrowCapacityError("too large")
        return pa.array(values)

    monkeypatch.setattr(_values, "exact_array", at_most_two)
    values = [None, None, None, *({"image": bytes([n])} for n in range(4))]
    assert stored(pilum.write_dataset({"v": values}, uri)) == values
