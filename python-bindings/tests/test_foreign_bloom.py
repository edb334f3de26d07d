"""The bloom filters that PyArrow and DuckDB put into their files."""

import math

import duckdb
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DICTIONARIES, SCALARS, repeated
from support import BY_SCAN, ids, numbered

TYPES = {name: values for name, values in (SCALARS | DICTIONARIES).items() if not pa.types.is_boolean(values.type)}


def by_pyarrow(table, file, **options):
    pq.write_table(table, file, row_group_size=2048, bloom_filter_options={"x": {"ndv": 2048, "fpp": 0.001}}, **options)


def by_duckdb(table, file):
    options = "ROW_GROUP_SIZE 2048, BLOOM_FILTER_FALSE_POSITIVE_RATIO 0.001"
    duckdb.connect(config={"threads": 1}).from_arrow(table).query("t", f"COPY t TO '{file}' ({options})")


def adopted(write, values, folder, **options):
    write(numbered(values), folder / "source.parquet", **options)
    assert pq.read_metadata(folder / "source.parquet").row_group(0).column(1).bloom_filter_offset
    return pilum.adopt(folder / "source.parquet", folder / "dataset")


def assert_every_value_is_found(ds):
    for value in ds.to_table(["x"])["x"][:6]:
        options = {"params": {"value": value.value if pa.types.is_dictionary(value.type) else value}}
        want = ids(ds, "x IS NOT DISTINCT FROM $value", **options, **BY_SCAN)
        assert want
        assert ids(ds, "x IS NOT DISTINCT FROM $value", **options) == want, value


@pytest.mark.parametrize("write", [by_pyarrow, by_duckdb])
@pytest.mark.parametrize("spell", [int, float, "{:04}".format], ids=["int", "float", "text"])
def test_a_lookup_reads_only_the_row_group_that_has_the_key(tmp_path, write, spell):
    # The four row groups span the same range, so their statistics exclude nothing.
    keys = [row % 64 * 5 + row // 2048 for row in range(8192)]
    ds = adopted(write, [spell(key) for key in keys], tmp_path)
    for wanted, groups in [([101], 1), ([104], 0), ([100, 103, 104], 2)]:
        options = {"params": {"keys": [spell(key) for key in wanted]}}
        assert ids(ds, "x IN ($keys)", **options) == [row for row, key in enumerate(keys) if key in wanted]
        assert ds.scanner(filter="x IN ($keys)", **options).profile()["row_groups_read"] == groups
    assert ds.scanner(filter="x <> $key", params={"key": spell(104)}).count_rows() == 8192


@pytest.mark.parametrize("name", TYPES)
def test_no_value_of_any_type_is_lost(tmp_path, name):
    assert_every_value_is_found(adopted(by_pyarrow, repeated(TYPES[name], 16), tmp_path))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("timestamp[us]", {"use_deprecated_int96_timestamps": True}),
        ("timestamp[s]", {"coerce_timestamps": "us"}),
        ("decimal128(7, 2)", {"store_decimal_as_integer": True}),
        ("uint32", {"version": "1.0"}),
    ],
)
def test_no_value_is_lost_that_is_stored_as_another_type(tmp_path, name, options):
    assert_every_value_is_found(adopted(by_pyarrow, repeated(SCALARS[name], 16), tmp_path, **options))


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint32", "uint64", "float", "decimal128(7, 2)", "binary"])
def test_no_value_that_duckdb_wrote_is_lost(tmp_path, name):
    assert_every_value_is_found(adopted(by_duckdb, repeated(SCALARS[name], 200), tmp_path))


@pytest.mark.parametrize("write", [by_pyarrow, by_duckdb])
@pytest.mark.parametrize("data_type", [pa.float32(), pa.float64()], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_zero_and_a_nan_of_either_sign_are_found(tmp_path, write, data_type, sign):
    values = [-1.0, math.copysign(0, sign), math.copysign(math.nan, sign), None, 1.0] * 40
    ds = adopted(write, pa.array(values, data_type), tmp_path)
    for where, first in [("x = 0", 1), ("x = -0.0", 1), ("x IN ('NaN', 0.5)", 2), ("x = 0.5 OR x IS NULL", 3)]:
        assert ids(ds, where) == list(range(first, 200, 5)), where
