"""Partition folders are read as other writers spell their nulls and times."""

from datetime import UTC, date, datetime

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import ids


def partitioned(tmp_path, *spellings):
    """A dataset with a row in a folder `n=<spelling>` for each spelling."""
    files = [tmp_path / "lake" / f"n={spelling}" / "data.parquet" for spelling in spellings]
    for row, file in enumerate(files):
        file.parent.mkdir(parents=True)
        pq.write_table(pa.table({"id": [row]}), file)
    return pilum.adopt(tmp_path / "lake", tmp_path / "dataset")


def partition_values(ds):
    return ds.to_table().sort_by("id")["n"].to_pylist()


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ("7", 7),
        ("1.5", 1.5),
        ("2024-03-01", date(2024, 3, 1)),
        ("2024-03-01 10%3A30%3A00", datetime(2024, 3, 1, 10, 30)),
    ],
)
def test_a_partition_named_null_among_numbers_or_times_is_null(tmp_path, spelling, value):
    ds = partitioned(tmp_path, spelling, "NULL")
    assert partition_values(ds) == [value, None]
    assert ids(ds, "n IS NULL") == [1]


@pytest.mark.parametrize("other", ["Oslo", "007"])
def test_a_partition_named_null_among_text_stays_text(tmp_path, other):
    assert partition_values(partitioned(tmp_path, other, "NULL")) == [other, "NULL"]


def test_a_partition_named_null_that_comes_later_is_null_too(tmp_path):
    ds = partitioned(tmp_path, "7")
    later = tmp_path / "lake" / "n=NULL" / "data.parquet"
    later.parent.mkdir()
    pq.write_table(pa.table({"id": [1]}), later)
    assert partition_values(pilum.adopt(tmp_path / "lake", ds.uri, mode="sync")) == [7, None]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-01 10%3A30%3A00%2B00",
        "2024-03-01 12%3A30%3A00%2B02",
        "2024-03-01 16%3A00%3A00%2B05%3A30",
        "2024-03-01 05%3A30%3A00.000000-0500",
        "2024-03-01T10%3A30%3A00Z",
    ],
)
def test_a_partition_that_is_a_time_with_an_offset_is_that_instant(tmp_path, spelling):
    ds = partitioned(tmp_path, spelling, "2024-07-01 00%3A00%3A00%2B00", "NULL")
    instant = datetime(2024, 3, 1, 10, 30, tzinfo=UTC)
    assert partition_values(ds) == [instant, datetime(2024, 7, 1, tzinfo=UTC), None]
    assert ids(ds, "n = $instant", params={"instant": instant}) == [0]
