"""A dataset remembers the folders, globs and lists that it adopted, and a sync follows them."""

import pilum
import pytest
from pilum import NotFoundError
from synced_files import (
    EDITS,
    assert_refused,
    ds_fixture,  # noqa: F401
    folder_moved,
    keys,
    lake_fixture,  # noqa: F401
    move,
    put,
    rows,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


def test_a_dataset_that_adopted_nothing_has_no_source(uri):
    ds = pilum.write_dataset(rows(0), uri)
    assert ds.source is None
    assert_refused(ds, "remembers no source")


def test_a_relative_folder_is_remembered_from_anywhere(lake, uri, monkeypatch):
    monkeypatch.chdir(lake.parent)
    pilum.adopt("lake/", uri)
    monkeypatch.chdir(uri)
    put(lake / "3.parquet", rows(20))
    (ds := pilum.dataset(uri)).sync()
    assert (ds.source.format, ds.source.location, ds.source.version) == ("parquet", str(lake), None)
    assert keys(ds) == [*range(6), 20]


def test_a_remembered_glob_takes_only_what_it_matches(lake, uri):
    ds = pilum.adopt(lake / "[013].parquet", uri)
    put(lake / "3.parquet", rows(20))
    put(lake / "4.parquet", rows(30))
    move(lake / "0.parquet", lake / "0.old")
    ds.sync()
    assert keys(ds) == [2, 3, 20]


def test_a_remembered_list_follows_its_own_files_alone(lake, uri):
    ds = pilum.adopt([lake / "0.parquet", lake / "1.parquet"], uri)
    (lake / "0.parquet").unlink()
    put(lake / "1.parquet", rows(10))
    ds.sync()
    assert (keys(ds), ds.source.location) == ([10], str(lake))


@pytest.mark.parametrize("mode", ["append", "sync"])
def test_every_adopted_folder_is_remembered(lake, ds, tmp_path, mode):
    pilum.adopt(put(tmp_path / "other/a.parquet", rows(10)).parent, ds, mode)
    put(lake / "3.parquet", rows(20))
    put(tmp_path / "other/b.parquet", rows(30))
    ds.sync()
    assert keys(ds) == [*range(6), 10, 20, 30]


def test_an_overwrite_forgets_the_source(lake, ds, tmp_path):
    pilum.adopt(put(tmp_path / "other/a.parquet", rows(10)).parent, ds, "overwrite")
    ds.sync()
    assert keys(ds) == [10]
    ds.insert(rows(20), mode="overwrite")
    assert ds.source is None


def test_an_adoption_that_syncs_one_folder_leaves_other_rows(lake, ds, tmp_path):
    other = put(tmp_path / "lake2/a.parquet", rows(10)).parent
    ds.insert(rows(20))
    for folder in (other, lake):
        assert keys(pilum.adopt(folder, ds, "sync")) == [*range(6), 10, 20]


def test_a_sync_mirrors_the_source_that_it_is_given_and_keeps_written_rows(lake, ds, tmp_path):
    ds.insert(rows(20))
    ds.sync(put(tmp_path / "other/a.parquet", rows(10)).parent)
    assert keys(ds) == [10, 20]
    ds.sync()
    assert keys(ds) == [10, 20]


@pytest.mark.parametrize(
    "sync", [pilum.Dataset.sync, lambda ds, at: pilum.adopt(at, ds, "sync")], ids=["sync", "adopt"]
)
@pytest.mark.parametrize(
    "edit", [lambda ds: None, EDITS["deleted"], EDITS["all deleted"]], ids=["as is", "some", "all"]
)
def test_a_list_drops_what_left_it_for_good(lake, uri, sync, edit):
    files = sorted(lake.iterdir())
    ds = pilum.adopt(files, uri)
    edit(ds)
    sync(ds, files[1:])
    assert keys(ds) == [2, 3, 4, 5]
    ds.sync()
    assert keys(ds) == [2, 3, 4, 5]
    ds.sync(discard_edits=True)
    assert keys(ds) == [2, 3, 4, 5]


def test_files_that_are_synced_one_by_one_add_up(lake, uri):
    for file in [*sorted(lake.iterdir()), lake / "0.parquet"]:
        ds = pilum.adopt(file, uri, "sync")
    assert keys(ds) == [*range(6)]


def test_lists_that_share_no_file_add_up(lake, uri):
    pilum.adopt([lake / "0.parquet", lake / "1.parquet"], uri, "sync")
    assert keys(pilum.adopt([lake / "2.parquet", put(lake / "3.parquet", rows(6))], uri, "sync")) == [*range(7)]


def test_a_sync_of_one_list_leaves_the_files_of_another(lake, uri, tmp_path):
    files = sorted(lake.iterdir())
    pilum.adopt(files[:2], uri)
    pilum.adopt([put(tmp_path / f"other/{key}.parquet", rows(key)) for key in (10, 11)], uri, "append")
    assert keys(pilum.adopt(files, uri, "sync")) == [*range(6), 10, 11]


def test_a_source_that_is_missing_or_mistyped_drops_nothing(lake, ds):
    for source in (lake.with_name("lkae"), lake / "*.parqet"):
        with pytest.raises(NotFoundError, match="no files"):
            ds.sync(source)
    folder_moved(lake)
    with pytest.raises(NotFoundError, match="lake"):
        ds.sync()
    assert ds.latest_version == 2
