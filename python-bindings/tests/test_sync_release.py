"""Syncs of datasets from the release, which recorded neither a source nor fingerprints."""

import shutil

import pilum
import pytest
from fixtures.b11eb71.archive import unpack
from fixtures.b11eb71.histories import Place
from pilum import InvalidInputError
from support import BY_INDEX, BY_SCAN, assert_same, ids
from synced_files import assert_refused, folder_linked, folder_moved, is_taken_up, move, put, touch

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


@pytest.fixture
def release(tmp_path):
    """Partition folders, with deleted and updated rows, an added column and a renamed one."""
    return Place(unpack("lake", tmp_path))


def test_a_renamed_file_of_the_release_with_a_stamp_of_whole_seconds_is_not_taken_for_another(release):
    ds = release.open()
    file = min(release.lake.rglob("*.parquet"))
    move(file, file.with_name("renamed.parquet"))
    with pytest.raises(InvalidInputError, match="may hold them again"):
        pilum.adopt(release.lake, ds, "sync")
    assert release.open().version == ds.version


@pytest.mark.parametrize("how", [folder_moved, folder_linked])
def test_files_of_the_release_keep_their_edits_when_they_move(release, how):
    ds = release.open()
    before = ds.to_table()
    pilum.adopt(how(release.lake), ds, "sync")
    assert_same(ds.to_table(), before)
    assert ids(ds, "level < 5", **BY_INDEX) == ids(ds, "level < 5", **BY_SCAN)


def test_a_copy_of_the_releases_folder_doubles_no_row(release):
    ds = release.open()
    before = ds.to_table()
    is_taken_up(ds, shutil.copytree(release.lake, release.folder / "copy"))
    assert_same(ds.to_table(), before)


def test_one_sync_lets_a_dataset_of_the_release_know_its_source_and_files(release):
    ds = release.open()
    before = ds.to_table()
    assert_refused(ds, "sync it once")
    ds.sync(release.lake)
    file = min(release.lake.rglob("*.parquet"))
    move(file, renamed := file.with_name("renamed.parquet"))
    touch(renamed)
    ds.sync()
    assert_same(ds.to_table(), before)


def test_a_new_file_does_not_bring_back_a_column_that_the_release_renamed(release):
    ds = release.open()
    names = ds.schema.names
    put(release.lake / "year=2026/city=Oslo/new.parquet", {"id": [9000], "note": ["new"]})
    ds.sync(release.lake)
    assert ds.schema.names == names
    assert ds.to_table(["remark"], "id = 9000").to_pylist() == [{"remark": "new"}]
