"""Every Arrow type that Parquet can hold comes back as it went in."""

from datetime import date, datetime
from decimal import Decimal

import duckdb
import pilum
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import EVERY_TYPE, SCALARS, repeated
from support import assert_same, numbered, orders, rows_of


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_values_come_back_by_scan_and_by_take(uri, name):
    table = numbered(repeated(EVERY_TYPE[name], 1500))
    pilum.write_dataset(table, uri, max_rows_per_file=1000)
    ds = pilum.dataset(uri)
    assert ds.schema == table.schema
    assert_same(ds.to_table(), table)
    positions = [1499, 0, 1, 2, 3, 4, 5, 6, 7, 1000, 999, 2]
    assert_same(ds.take(positions), table, positions)


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_a_slice_is_written_without_the_rest_of_its_array(uri, name):
    table = numbered(repeated(EVERY_TYPE[name], 20)).slice(3, 9)
    assert_same(pilum.write_dataset(table, uri).to_table(), table)


@pytest.mark.parametrize("name", SCALARS)
def test_one_row_of_a_flat_type_takes_the_sparse_path(uri, name):
    table = numbered(repeated(SCALARS[name], 3000))
    scanner = pilum.write_dataset(table, uri).scanner(columns=["x"], row_ranges=rows_of([2401]))
    assert_same(scanner.to_table(), table.select(["x"]), [2401])
    assert scanner.profile()["dense_pages"] == 0


def test_one_row_of_nested_structs_takes_the_sparse_path(make_dataset):
    values = pa.array([{"a": {"v": 1}, "t": "x"}, {"a": {"v": None}, "t": None}, {"a": None, "t": "y"}, None])
    table = numbered(repeated(values, 4000))
    ds = make_dataset(table)
    for row in range(3000, 3004):
        scanner = ds.scanner(row_ranges=rows_of([row]))
        assert_same(scanner.to_table(), table, [row])
        profile = scanner.profile()
        assert profile["dense_pages"] == 0
        assert profile["sparse_pages"] > 0


def test_metadata_and_nullability_come_back(uri):
    child = pa.field("v", pa.int32(), nullable=False, metadata={"depth": "two"})
    fields = [
        pa.field("id", pa.int64(), nullable=False, metadata={"unit": "µs"}),
        pa.field("s", pa.struct([child]), metadata={"depth": "one"}),
        pa.field("items", pa.list_(pa.field("thing", pa.string(), nullable=False))),
    ]
    schema = pa.schema(fields, metadata={"owner": "tests", "empty": ""})
    table = pa.table({"id": [1], "s": [{"v": 2}], "items": [["a"]]}, schema)
    pilum.write_dataset(table, uri)
    ds = pilum.dataset(uri)
    for got in (ds.schema, ds.to_table().schema, ds.take([0]).schema):
        assert got.equals(schema, check_metadata=True)
    assert_same(ds.to_table(), table)


def test_batches_may_each_bring_their_own_dictionary(uri):
    chunks = [pa.array(words).dictionary_encode() for words in (["a", "b", "a"], ["c", None, "a"])]
    table = numbered(pa.chunked_array(chunks))
    assert_same(pilum.write_dataset(table, uri).to_table(), table)


def test_a_value_far_larger_than_a_page_comes_back(uri):
    table = numbered(pa.array([b"before", bytes(range(256)) * 8000, b"after"]))
    assert_same(pilum.write_dataset(table, uri).take([2, 1]), table, [2, 1])


UNION = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])])
IMPOSSIBLE = {
    "sparse union": UNION,
    "dense union": pa.UnionArray.from_dense(pa.array([0], pa.int8()), pa.array([0], pa.int32()), [pa.array([1])]),
    "union in a struct": pa.StructArray.from_arrays([UNION], ["u"]),
    "interval": pa.array([pa.MonthDayNano([1, 2, 3])], pa.month_day_nano_interval()),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_a_type_that_parquet_cannot_hold_is_refused_by_column(uri, name):
    with pytest.raises(pilum.UnsupportedError, match="oddity"):
        pilum.write_dataset(pa.table({"oddity": IMPOSSIBLE[name]}), uri)
    with pytest.raises(pilum.NotFoundError):
        pilum.dataset(uri)


ENGINES = {
    "pyarrow": lambda files: pq.read_table(files).to_pylist(),
    "duckdb": lambda files: duckdb.read_parquet(files).to_arrow_table().to_pylist(),
    "polars": lambda files: polars.read_parquet(files).to_dicts(),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_other_engines_read_the_data_files(uri, engine):
    columns = {
        "flag": pa.array([True, None, False]),
        "small": pa.array([-128, None, 127], pa.int8()),
        "unsigned": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "single": pa.array([0.5, None, -2.0], pa.float32()),
        "price": pa.array([Decimal("12.34"), None, Decimal("-0.01")], pa.decimal128(12, 2)),
        "day": pa.array([date(2024, 2, 29), None, date(1969, 1, 1)]),
        "second": pa.array([datetime(2024, 2, 29, 1, 2, 3), None], pa.timestamp("s")),
        "micro": pa.array([datetime(1960, 1, 1, 0, 0, 0, 7), None]),
        "blob": pa.array([b"\x00\xff", None, b""]),
        "view": pa.array(["a string that is not inlined", None], pa.string_view()),
        "kind": pa.array(["x", None, "y"]).dictionary_encode(),
        "items": pa.array([[1, None], [], None]),
        "vector": pa.array([[1.0, 2.0], [3.0, 4.0]], pa.list_(pa.float32(), 2)),
        "point": pa.array([{"x": 1, "y": "a"}, {"x": None, "y": None}, None]),
    }
    table = orders(3000)
    for name, values in columns.items():
        table = table.append_column(name, repeated(values, 3000))
    files = pilum.write_dataset(table, uri, max_rows_per_file=2000).data_files()
    assert len(files) == 2
    assert ENGINES[engine](files) == table.to_pylist()


def test_other_engines_see_a_date_where_the_column_is_date64(uri):
    files = pilum.write_dataset(pa.table({"day": pa.array([date(2024, 2, 29)], pa.date64())}), uri).data_files()
    assert ENGINES["duckdb"](files) == ENGINES["pyarrow"](files) == [{"day": date(2024, 2, 29)}]
