"""What a sync does with files that are not yet data, and with a source that has become empty."""

import pilum
import pytest
from pilum import SourceWarning
from synced_files import (
    ds_fixture,  # noqa: F401
    folder_moved,
    keys,
    lake_fixture,  # noqa: F401
    move,
    parquet,
    put,
    rows,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


@pytest.mark.parametrize(
    "name",
    [
        "3.parquet._COPYING_",
        "3.parquet.tmp",
        "3.parquet.part",
        ".3.parquet.Xa1b",
        "3.parquet#1",
        "_temporary/3.parquet",
    ],
)
@pytest.mark.parametrize("pattern", ["", "*"], ids=["folder", "glob"])
def test_a_file_that_is_being_copied_counts_once_it_has_its_name(lake, uri, name, pattern):
    ds = pilum.adopt(lake / pattern, uri)
    file = put(lake / name, rows(20))
    ds.sync()
    assert ds.version == 1
    move(file, lake / "3.parquet")
    ds.sync()
    assert keys(ds) == [*range(6), 20]


def test_a_folder_counts_whatever_its_name_ends_in(lake, ds):
    put(lake / "tpch.part/a.parquet", rows(20))
    ds.sync()
    assert keys(ds) == [*range(6), 20]


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
def test_datasets_inside_the_source_are_passed_over(lake, pattern):
    pilum.write_dataset(rows(20), lake / "other")
    ds = pilum.adopt(lake / pattern, lake / "own")
    ds.update({"x": "-1"}, "id = 0")
    ds.sync()
    assert keys(ds) == [*range(6)]


@pytest.mark.parametrize("length", [0, 2, 4, 100, -1])
def test_a_half_written_file_is_left_for_the_next_sync(lake, ds, length):
    (lake / "3.parquet").write_bytes(parquet(rows(20))[:length])
    put(lake / "4.parquet", rows(30))
    with pytest.warns(SourceWarning, match=r"3\.parquet is half written"):
        ds.sync()
    assert keys(ds) == [*range(6), 30]
    put(lake / "3.parquet", rows(20))
    ds.sync()
    assert keys(ds) == [*range(6), 20, 30]


def test_a_file_that_is_being_put_back_keeps_its_edits(lake, ds):
    ds.delete("id = 0")
    (lake / "0.parquet").write_bytes(b"PAR1")
    with pytest.warns(SourceWarning, match="half written"):
        ds.sync()
    put(lake / "0.parquet", rows(0, 1))
    ds.sync()
    assert keys(ds) == [1, 2, 3, 4, 5]


def test_a_file_that_is_no_parquet_is_named(lake, ds):
    (lake / "notes.txt").write_text("These are no rows.")
    with pytest.raises(pilum.PilumError, match=r"notes\.txt"):
        ds.sync()


@pytest.mark.parametrize("pattern", ["", "*.parquet"], ids=["folder", "glob"])
def test_a_source_that_has_become_empty_warns_and_can_be_restored(lake, uri, pattern):
    ds = pilum.adopt(lake / pattern, uri)
    ds.delete("id = 0")
    disk = folder_moved(lake)
    lake.mkdir()
    with pytest.warns(SourceWarning, match="has become empty.*restore"):
        ds.sync()
    assert keys(ds) == []

    disk.replace(lake)
    (ds := ds.checkout_version(2)).restore()
    ds.sync()
    assert keys(ds) == [1, 2, 3, 4, 5]


def test_a_source_that_has_become_empty_warns_when_edits_are_discarded_too(lake, ds):
    ds.delete("id = 0")
    folder_moved(lake)
    lake.mkdir()
    with pytest.warns(SourceWarning, match="has become empty"):
        ds.sync(discard_edits=True)


def test_an_emptied_folder_is_still_followed_after_a_sync_of_another(lake, ds, tmp_path):
    pilum.adopt(other := put(tmp_path / "other/a.parquet", rows(10)).parent, ds, "sync")
    for file in lake.iterdir():
        file.unlink()
    with pytest.warns(SourceWarning, match="has become empty"):
        ds.sync()
    pilum.adopt(other, ds, "sync")
    put(lake / "3.parquet", rows(20))
    ds.sync()
    assert keys(ds) == [10, 20]
