"""Appends and merges take what fits the dataset's columns without loss, and refuse the rest."""

from decimal import Decimal

import pandas as pd
import pilum
import pyarrow as pa
import pytest

PUTS = {
    "append": lambda ds, data: ds.insert(data),
    "merge": lambda ds, data: ds.merge_insert("id").when_not_matched_insert_all().execute(data),
}
FITTING = {
    "a slice": (pa.array([999, 1, None]).slice(1), pa.int8()),
    "a slice of lists": (pa.array([[999], [1], None, []]).slice(1), pa.list_(pa.int8())),
    "a slice of structs": (pa.array([{"a": 999}, {"a": 1}, None]).slice(1), pa.struct({"a": pa.int8()})),
    "a slice of maps": (
        pa.array([[("a", 999)], [("b", 1)], None], pa.map_(pa.string(), pa.int64())).slice(1),
        pa.map_(pa.string(), pa.int8()),
    ),
    "vectors": (pa.array([[1.0], [0.5, 2], None]).slice(1), pa.list_(pa.float32(), 2)),
    "an unused category": (pa.array([999, 1]).dictionary_encode().slice(1), pa.int8()),
    "into a dictionary": (pa.array([1, 2], pa.int32()), pa.dictionary(pa.int8(), pa.int64())),
    "decimals": (pa.array([Decimal("-1.500")]), pa.decimal128(9, 2)),
    "whole floats": (pa.array([2.0, None]), pa.int64()),
    "times": (pa.array([-(10**9)], pa.timestamp("ns")), pa.timestamp("s")),
}
LOSSY = {
    "a fraction": (pa.array([1.5]), pa.int64()),
    "a sign": (pa.array([-1]), pa.uint64()),
    "2**63": (pa.array([2.0**63]), pa.int64()),
    "digits": (pa.array([2**53 + 1]), pa.float64()),
    "the last integer": (pa.array([2**63 - 1]), pa.float64()),
    "an overflow": (pa.array([1e300]), pa.float32()),
    "an overflow of halves": (pa.array([1e6]), pa.float16()),
    "an overflow in a vector": (pa.array([[1e300]]), pa.list_(pa.float32(), 1)),
    "a scale": (pa.array([Decimal("0.001")]), pa.decimal128(9, 2)),
    "a precision": (pa.array([Decimal("1000.00")]), pa.decimal128(4, 2)),
    "nanoseconds": (pa.array([-1], pa.timestamp("ns")), pa.timestamp("us")),
    "a far time": (pa.array([10**11], pa.timestamp("s")), pa.timestamp("ns")),
    "a long duration": (pa.array([10**11], pa.duration("s")), pa.duration("ns")),
    "a far date": (pa.array([200_000], pa.date32()), pa.timestamp("ns")),
    "a time of day": (pa.array([1], pa.timestamp("s")), pa.date32()),
    "a field": (pa.array([[{"a": 1, "b": 2}]]), pa.list_(pa.struct({"a": pa.int8()}))),
    "a length": (pa.array([[1.0]]), pa.list_(pa.float32(), 2)),
}


def empty(kind):
    return pilum.write_dataset([], "memory://", schema=pa.schema({"id": pa.int64(), "x": kind}))


def rows(values):
    return pa.table({"id": range(len(values)), "x": values})


@pytest.mark.parametrize("put", PUTS)
@pytest.mark.parametrize("case", FITTING)
def test_what_fits_keeps_its_values(put, case):
    values, kind = FITTING[case]
    ds = empty(kind)
    PUTS[put](ds, rows(values))
    assert (ds.schema.field("x").type, ds.to_table()["x"].to_pylist()) == (kind, values.to_pylist())


@pytest.mark.parametrize("put", PUTS)
@pytest.mark.parametrize("case", LOSSY)
def test_what_would_change_is_refused(put, case):
    values, kind = LOSSY[case]
    ds = empty(kind)
    with pytest.raises(pilum.InvalidInputError, match=r"\bx\b"):
        PUTS[put](ds, rows(values))
    assert ds.latest_version == 1


@pytest.mark.parametrize("put", PUTS)
def test_a_filtered_frame_may_lack_a_column(put):
    ds = empty(pa.int8())
    PUTS[put](ds, pd.DataFrame({"id": [1, 2, 3, 4]}).query("id != 2"))
    assert ds.to_table().to_pydict() == {"id": [1, 3, 4], "x": [None] * 3}


def test_a_merge_keeps_the_fields_of_a_struct_by_name():
    ds = pilum.write_dataset({"id": [0], "x": [{"a": 1, "b": 2}]}, "memory://")
    ds.merge_insert("id").when_matched_update_all().execute(rows(pa.array([{"b": 4.0, "a": 3.0}])))
    assert ds.to_table()["x"].to_pylist() == [{"a": 3, "b": 4}]


@pytest.mark.parametrize("kind", ["BTREE", "BITMAP", "BLOOMFILTER", "ZONEMAP"])
def test_an_index_serves_a_widened_column(kind):
    ds = pilum.write_dataset(rows(pa.array([1, 2], pa.int8())), "memory://")
    ds.create_scalar_index("x", kind)
    ds.insert(rows(pa.array([2**40, 2])), schema_mode="merge")
    for _ in range(2):
        assert [ds.count_rows(f"x = {x}", use_scalar_index="always") for x in (1, 2, 2**40)] == [1, 2, 1]
        ds.optimize.optimize_indices()
    ds.validate()


def test_a_new_column_does_not_revive_a_dropped_one():
    ds = pilum.write_dataset({"id": [0], "x": [5]}, "memory://")
    ds.drop_columns("x")
    ds.insert({"id": [1], "x": [6]}, schema_mode="merge")
    assert ds.to_table()["x"].to_pylist() == [None, 6]


def test_rivals_that_add_columns_never_mix_them():
    ds = pilum.write_dataset({"id": [0]}, "memory://")

    def batches():
        yield pa.table({"id": [1], "a": [10]})
        pilum.dataset(ds.uri).insert({"id": [2], "b": [20]}, schema_mode="merge")
        yield pa.table({"id": [3], "a": [30]})

    try:
        ds.insert(batches(), schema_mode="merge")
    except pilum.ConflictError:
        assert pilum.dataset(ds.uri).to_table().to_pydict() == {"id": [0, 2], "b": [None, 20]}
    else:
        assert ds.to_table(["a", "b"]).to_pydict() == {"a": [None, None, 10, 30], "b": [None, 20, None, None]}


def test_python_values_grow_a_column_only_when_they_must():
    ds = empty(pa.int8())
    ds.insert({"x": [1]}, schema_mode="merge")
    assert ds.schema.field("x").type == pa.int8()
    ds.insert({"x": iter([2, 999])}, schema_mode="merge")
    assert ds.to_table()["x"].to_pylist() == [1, 2, 999]


def test_python_values_add_a_field_to_a_struct():
    ds = empty(pa.struct({"a": pa.int64()}))
    ds.insert([{"x": {"a": 1, "b": 2}}], schema_mode="merge")
    assert ds.to_table()["x"].to_pylist() == [{"a": 1, "b": 2}]


def test_a_merge_rounds_no_key_to_that_of_another_row(uri):
    dataset = pilum.write_dataset(pa.table({"x": pa.array([16777216.0], pa.float32())}), uri)
    with pytest.raises(pilum.InvalidInputError, match="16777217"):
        dataset.merge_insert("x").when_matched_delete().execute(pa.table({"x": [16777217.0]}))
    assert dataset.count_rows() == 1


def test_a_merge_refuses_a_struct_that_would_lose_a_field(uri):
    dataset = pilum.write_dataset({"id": [0], "x": [{"a": 1, "b": 2}]}, uri)
    with pytest.raises(pilum.InvalidInputError, match='"b" is missing'):
        dataset.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [0], "x": [{"a": 3}]}))
