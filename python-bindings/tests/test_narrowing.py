"""Casting a column to a type that is not wider, which is checked by value."""

from datetime import date, datetime
from decimal import Decimal

import deltalake
import pilum
import pyarrow as pa
import pytest
from support import BY_INDEX, ids, numbered

FITS = {
    "integer": ([1, None, -128], pa.int8(), [1, None, -128]),
    "whole floats": ([1.0, None, 3.0], pa.uint16(), [1, None, 3]),
    "rounded floats": ([0.5, 1 + 2**-30], pa.float32(), [0.5, 1.0]),
    "decimal": ([Decimal("1.50")], pa.decimal128(2, 1), [Decimal("1.5")]),
    "coarser time": ([datetime(2024, 1, 2, 3)], pa.timestamp("s"), [datetime(2024, 1, 2, 3)]),
    "date": ([datetime(2024, 1, 2)], pa.date32(), [date(2024, 1, 2)]),
    "small text": (pa.array(["a", None], pa.large_string()), pa.string(), ["a", None]),
    "vector": ([[1.0, 2.0], None], pa.list_(pa.float16(), 2), [[1.0, 2.0], None]),
}
MISFITS = {
    "range": ([1, 300], pa.int8(), "300 does not fit"),
    "fraction": ([1.0, 2.5], pa.int64(), "2.5 does not fit"),
    "overflow": ([1.0, 1e300], pa.float32(), "too large"),
    "digits": ([1, 2**53 + 1], pa.float64(), "rounded"),
    "length": ([[1.0, 2.0], [1.0]], pa.list_(pa.float32(), 2), "1 items, not 2"),
}


@pytest.mark.parametrize("case", FITS)
def test_a_column_keeps_its_place_and_its_values(make_dataset, case):
    values, kind, wanted = FITS[case]
    ds = make_dataset(numbered(values).select(["x", "id"]), rows_per_file=2)
    ds.alter_columns({"path": "x", "data_type": kind})

    assert (ds.schema.names, ds.schema.field("x").type) == (["x", "id"], kind)
    assert ds.to_table()["x"].to_pylist() == wanted
    assert ds.validate() == []


@pytest.mark.parametrize("case", MISFITS)
def test_a_value_that_does_not_fit_is_named_and_nothing_changes(uri, case):
    values, kind, message = MISFITS[case]
    ds = pilum.write_dataset(numbered(values), uri, max_rows_per_file=1)
    before = set(uri.rglob("*.*"))
    with pytest.raises(pilum.InvalidInputError, match=f'"x".*{message}'):
        ds.alter_columns({"path": "x", "data_type": kind})
    assert set(uri.rglob("*.*")) == before


def test_deleted_rows_need_not_fit_even_in_a_required_column(uri):
    schema = pa.schema([("id", pa.int64()), pa.field("x", pa.int64(), nullable=False)])
    ds = pilum.write_dataset(numbered([1000, 1, 2000, 2]), uri, schema)
    ds.delete("x > 100")
    ds.alter_columns({"path": "x", "data_type": pa.int8()})

    assert ds.schema.field("x") == pa.field("x", pa.int8(), nullable=False)
    assert ds.to_table()["x"].to_pylist() == [1, 2]
    assert pilum.dataset(uri, version=1).to_table()["x"].to_pylist() == [1000, 1, 2000, 2]


def test_indexes_and_the_key_follow_a_cast_and_a_rename(uri):
    ds = pilum.write_dataset(numbered([5, 6, 7]), uri, primary_key="id")
    ds.create_scalar_index("x", "BTREE", include=["id"])
    ds.alter_columns({"path": "id", "data_type": pa.int16()}, {"path": "x", "name": "y", "data_type": pa.float32()})

    assert [index.num_rows_indexed for index in ds.describe_indices()] == [3, 3]
    assert ids(ds, "y = 6", **BY_INDEX) == [1]
    assert ds.get([2]).to_pylist() == [{"id": 2, "y": 7.0}]
    with pytest.raises(pilum.PilumError, match="key"):
        ds.insert([{"id": 2, "y": 0.0}])


def test_a_field_of_a_struct_is_cast_alone(uri):
    ds = pilum.write_dataset([{"s": {"a": 1, "b": "x"}}, {"s": None}], uri)
    ds.alter_columns({"path": "s.a", "data_type": pa.int8()}, {"path": "s.b", "name": "c"})
    assert ds.schema.field("s").type == pa.struct([("a", pa.int8()), ("c", pa.string())])
    assert ds.to_table()["s"].to_pylist() == [{"a": 1, "c": "x"}, None]


def test_a_published_table_follows_the_cast(uri):
    ds = pilum.write_dataset(numbered([5, 6]), uri)
    ds.publish("delta")
    ds.alter_columns({"path": "x", "data_type": pa.int16()})

    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(uri))
    assert pa.table(query.execute("SELECT x FROM t ORDER BY x").read_all())["x"] == pa.chunked_array(
        [[5, 6]], pa.int16()
    )


def test_a_dataset_that_follows_a_table_is_not_cast(tmp_path):
    deltalake.write_deltalake(tmp_path / "table", numbered([5, 6]))
    with pytest.raises(pilum.PilumError, match="table"):
        pilum.adopt(tmp_path / "table", tmp_path / "ds").alter_columns({"path": "x", "data_type": pa.int8()})


def test_the_feed_gives_no_null_for_values_from_before_a_cast(uri):
    ds = pilum.write_dataset(numbered([7, 8]), uri)
    ds.delete("id = 1")
    ds.alter_columns({"path": "id", "data_type": pa.int8()})
    ds.delete("id = 0")

    with pytest.raises(pilum.InvalidInputError, match='"id" is Int64 in version 1'):
        ds.changes(1).read_all()
    assert ds.changes(1, 2).read_all()["id"].to_pylist() == [1]
    assert ds.changes(2).read_all()["id"].to_pylist() == [0]
    assert ds.changes(1, columns=["x"]).read_all()["x"].to_pylist() == [8, 7]


def test_a_cast_puts_no_nulls_in_deleted_rows(uri):
    ds = pilum.write_dataset(numbered([7, 8]), uri)
    ds.delete("id = 0")
    ds.alter_columns({"path": "x", "data_type": pa.int8()})
    ds.alter_columns({"path": "x", "nullable": False})
    assert not ds.schema.field("x").nullable
