"""Input that does not fit is refused, and what does fit comes back whole."""

import os
import struct
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def test_a_generator_is_a_column(uri):
    pilum.write_dataset({"a": [0]}, uri)
    assert pilum.write_dataset({"a": iter([1, 2])}, uri, mode="append").to_table()["a"].to_pylist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("kind", "fits", "does_not"),
    [
        (pa.int32(), 2.0, 1.5),
        (pa.int32(), Decimal(2), Decimal("1.5")),
        (pa.int32(), 2, np.float32(2.5)),
        (pa.list_(pa.int8()), [2], [2.7]),
        (pa.struct({"a": pa.int8()}), {"a": 1}, {"a": 1.5}),
        (pa.struct({"a": pa.int8()}), {"a": 1}, {"a": 1, "b": 2}),
        (pa.date32(), date(2024, 1, 1), datetime(2024, 1, 1, 12)),
        (pa.timestamp("s"), datetime(2024, 1, 1), datetime(2024, 1, 1, microsecond=5)),
    ],
    ids=str,
)
def test_a_value_is_never_cut_to_fit_its_column(uri, kind, fits, does_not):
    schema = pa.schema({"x": kind})
    assert pilum.write_dataset([{"x": fits}], uri, schema=schema).to_table()["x"].to_pylist() == [fits]
    for data, given in (([{"x": does_not}], None), (pa.table({"x": [does_not]}), schema)):
        with pytest.raises(pilum.InvalidInputError, match="'x'"):
            pilum.write_dataset(data, uri, schema=given, mode="append")


def nested(depth):
    return 1 if depth == 0 else {"inner": nested(depth - 1)}


@pytest.mark.parametrize(
    "column",
    [
        pa.array([b"\xff"]).view(pa.string()),
        pa.ListArray.from_arrays([0, 2], pa.array([b"\xc3", b"\xa9"]).view(pa.string())),
        pa.array([Decimal(10**15)], pa.decimal128(20, 0)).view(pa.decimal128(5, 0)),
        pa.array([nested(50)]),
    ],
    ids=["text", "split character", "decimal", "depth"],
)
def test_what_could_not_be_read_back_is_not_written(uri, column):
    with pytest.raises(pilum.InvalidInputError, match='"x"'):
        pilum.write_dataset(pa.table({"x": column}), uri)


def test_a_schema_that_cannot_cross_to_rust_is_a_typed_error(uri):
    for table in (pa.table({"a\0b": [1]}), pa.table({"a": [1]}, metadata={"key": b"\xff"})):
        with pytest.raises(pilum.InvalidInputError):
            pilum.write_dataset(table, uri)


def sizes(values, categories):
    return pd.DataFrame({"size": pd.Categorical(values, categories, ordered=True)})


def test_ordered_categories_keep_their_order_through_appends(uri):
    pilum.write_dataset(sizes([], ["lo", "hi"]), uri)
    pilum.write_dataset(sizes(["hi", "lo"], ["lo", "hi"]), uri, mode="append")
    ds = pilum.write_dataset(sizes(["mid"], ["lo", "mid", "hi"]), uri, mode="append")
    pd.testing.assert_frame_equal(ds.to_table().to_pandas(), sizes(["hi", "lo", "mid"], ["lo", "mid", "hi"]))
    with pytest.raises(pilum.InvalidInputError, match="size"):
        pilum.write_dataset(sizes(["lo"], ["hi", "lo"]), uri, mode="append")


@pytest.mark.parametrize(
    "values",
    [pa.array([True, False]), pa.array([5, 1], pa.duration("s")), pa.array([[2], []]), pa.array([{"a": 2}, {"a": 1}])],
    ids=lambda values: str(values.type),
)
def test_a_dictionary_of_any_values_comes_back_as_it_was(uri, values):
    table = pa.table({"x": pa.DictionaryArray.from_arrays(pa.array([1, None, 0, 1], pa.int8()), values, ordered=True)})
    pilum.write_dataset(table, uri)
    assert pilum.dataset(uri).to_table().equals(table)


def test_an_adopted_interval_keeps_its_months(tmp_path, uri):
    duckdb.sql("SELECT INTERVAL 14 MONTH + INTERVAL 3 DAY AS span").write_parquet(str(tmp_path / "f.parquet"))
    assert pilum.adopt(tmp_path / "f.parquet", uri).to_table()["span"].to_pylist() == [struct.pack("<III", 14, 3, 0)]


def test_an_adopted_list_of_seconds_keeps_its_zone(tmp_path, uri):
    pq.write_table(pa.table({"t": pa.array([[0]], pa.list_(pa.timestamp("s", "Asia/Tokyo")))}), tmp_path / "f.parquet")
    assert pilum.adopt(tmp_path / "f.parquet", uri).schema.field("t").type.value_type.tz == "Asia/Tokyo"


def test_a_page_checksum_guards_a_one_row_read(tmp_path, uri):
    source, marker = tmp_path / "f.parquet", struct.pack("<q", 500)
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"x": range(10_000)}), source, **options)
    source.write_bytes(source.read_bytes().replace(marker, struct.pack("<q", 501), 1))
    with pytest.raises(pilum.CorruptDataError, match=r"f\.parquet"):
        pilum.adopt(source, uri).take([500])


def test_a_mask_is_not_taken_for_positions(uri):
    with pytest.raises(pilum.InvalidInputError, match="positions"):
        pilum.write_dataset({"x": [1, 2]}, uri).take(np.array([True, False]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_its_own_scans_and_is_refused_its_parents(uri):
    ds = pilum.write_dataset({"x": np.random.default_rng(0).random(300_000)}, uri)
    batches = ds.to_batches()
    next(batches)
    if (child := os.fork()) == 0:
        try:
            next(batches)
        except pilum.InvalidInputError:
            os._exit(0 if ds.to_table().num_rows == 300_000 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
