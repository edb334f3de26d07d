"""Syncs of plain files on S3."""

import os
import shutil

import pilum
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pilum import InvalidInputError, SourceWarning
from stores import NUMBERS
from synced_files import (
    PLAIN,
    assert_refused,
    ds_fixture,  # noqa: F401
    keys,
    lake_fixture,  # noqa: F401
    parquet,
    rows,
    unindexed,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


@pytest.fixture
def bucket(s3, no_real_settings):
    """A folder on S3 with two files of two rows each."""
    folder = f"lake/{next(NUMBERS)}"
    for part in range(2):
        s3.put(f"{folder}/{part}.parquet", parquet(rows(2 * part, 2 * part + 1)))
    return folder


def upload(s3, local):
    folder = f"lake/{next(NUMBERS)}/{local.name}"
    for file in filter(os.path.isfile, local.rglob("*")):
        s3.put(f"{folder}/{file.relative_to(local)}", file.read_bytes())
    return f"s3://{folder}"


def test_objects_that_moved_keep_their_edits_and_indexes(s3, bucket, uri):
    ds = pilum.adopt(f"s3://{bucket}", uri, storage_options=s3.options)
    ds.create_scalar_index("id", "BTREE")
    ds.delete("id = 0")
    s3.put(f"{bucket}/new/9.parquet", s3.get(f"{bucket}/0.parquet"))
    s3.delete(f"{bucket}/0.parquet")
    assert keys(pilum.dataset(uri, fresh=True, storage_options=s3.options)) == [1, 2, 3]
    ds.sync()
    assert (keys(ds), unindexed(ds)) == ([1, 2, 3], 0)


def test_a_folder_that_was_uploaded_keeps_its_edits(s3, no_real_settings, lake, ds, uri):
    ds.delete("id = 0")
    folder = upload(s3, lake)
    shutil.rmtree(lake)
    (ds := pilum.dataset(uri, storage_options=s3.options)).sync(folder)
    assert (keys(ds), unindexed(ds)) == ([1, 2, 3, 4, 5], 0)


def test_an_object_with_other_rows_behind_the_same_footer_does_not_inherit_a_deletion(s3, bucket, uri):
    s3.put(f"{bucket}/2.parquet", parquet(rows(10, 11, 19), **PLAIN))
    ds = pilum.adopt(f"s3://{bucket}", uri, storage_options=s3.options)
    ds.delete("id = 11")
    s3.put(f"{bucket}/2.parquet", parquet(rows(10, 15, 19), **PLAIN))
    assert_refused(ds, r"2\.parquet changed")


def test_a_sync_with_no_change_reads_no_object(s3, proxy, bucket, uri):
    ds = pilum.adopt(f"s3://{bucket}", uri, storage_options=proxy.options)
    proxy.drain()
    ds.sync()
    assert [request for request in proxy.drain() if ".parquet" in request.path] == []


def test_objects_that_are_no_data_yet_are_passed_over(s3, bucket):
    pilum.write_dataset(rows(20), f"s3://{bucket}/other", storage_options=s3.options)
    ds = pilum.adopt(f"s3://{bucket}", f"s3://{bucket}/own", storage_options=s3.options)
    ds.insert(rows(4))
    s3.put(f"{bucket}/2.parquet._COPYING_", parquet(rows(30)))
    s3.put(f"{bucket}/3.parquet", parquet(rows(40))[:100])
    with pytest.warns(SourceWarning, match="half written"):
        ds.sync()
    assert keys(ds) == [*range(5)]


def test_a_prefix_that_has_become_empty_warns(s3, bucket, uri):
    ds = pilum.adopt(f"s3://{bucket}/*.parquet", uri, storage_options=s3.options)
    for file in s3.paths(bucket):
        s3.delete(file)
    with pytest.warns(SourceWarning, match="has become empty"):
        ds.sync()
    assert keys(ds) == []


def test_dead_objects_of_a_delta_table_are_refused(s3, no_real_settings, tmp_path, uri):
    write_deltalake(tmp_path / "table", pa.table({"id": range(4), "day": [1, 1, 2, 2]}), partition_by=["day"])
    DeltaTable(tmp_path / "table").delete("id = 0")
    root = upload(s3, tmp_path / "table")
    for source in (f"{root}/day=1", f"{root}/*/*.parquet", root.removesuffix("/table")):
        with pytest.raises(InvalidInputError, match=f"dead.*table at {root}"):
            pilum.adopt(source, uri, storage_options=s3.options)
    assert keys(pilum.adopt(f"{root}/day=2", uri, storage_options=s3.options)) == [2, 3]


def test_a_spark_stream_gives_only_its_committed_objects(s3, bucket, uri):
    s3.put(f"{bucket}/_spark_metadata/0", f'v1\n{{"path": "s3a://{bucket}/1.parquet", "action": "add"}}'.encode())
    with pytest.raises(InvalidInputError, match="uncommitted"):
        pilum.adopt(f"s3://{bucket}/*.parquet", uri, storage_options=s3.options)
    assert keys(pilum.adopt(f"s3://{bucket}", uri, storage_options=s3.options)) == [2, 3]
