"""A sync recognises files that were touched, moved or linked, and takes no other file for one of them."""

import shutil

import numpy as np
import pilum
import pyarrow as pa
import pytest
from pilum import CorruptDataError
from support import BY_INDEX, ids
from synced_files import (
    FOLDER_MOVES,
    MANY,
    MOVES,
    PLAIN,
    assert_refused,
    content,
    ds_fixture,  # noqa: F401
    edited_fixture,  # noqa: F401
    folder_moved,
    is_taken_up,
    keys,
    lake_fixture,  # noqa: F401
    linked_again,
    move,
    parquet,
    put,
    rows,
    touch,
    unindexed,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


@pytest.mark.parametrize("how", MOVES + FOLDER_MOVES)
def test_the_same_files_keep_their_rows_edits_and_indexes(lake, edited, uri, how):
    before = edited.to_table(), set(uri.glob("_indices/*")), unindexed(edited)
    pilum.adopt(how(lake), edited, "sync", auto_optimize=False)
    assert (edited.to_table(), set(uri.glob("_indices/*")), unindexed(edited)) == before
    assert keys(edited) == sorted(before[0]["id"].to_pylist())


@pytest.mark.parametrize("how", FOLDER_MOVES)
@pytest.mark.parametrize(
    "sync", [pilum.Dataset.sync, lambda ds, at: pilum.adopt(at, ds, "sync")], ids=["sync", "adopt"]
)
def test_a_folder_is_remembered_where_it_was_last_found(lake, ds, how, sync):
    ds.delete("id = 0")
    folder = how(lake)
    (folder / "2.parquet").unlink()
    sync(ds, folder)
    put(folder / "3.parquet", rows(20))
    ds.sync()
    assert (keys(ds), ds.source.location) == ([1, 2, 3, 20], str(folder))


def test_a_link_to_a_file_of_a_partition_doubles_no_row(tmp_path, uri):
    file = put(tmp_path / "lake/day=1/a.parquet", rows(0))
    ds = pilum.adopt(tmp_path / "lake", uri)
    (tmp_path / "lake/latest.parquet").symlink_to(file)
    ds.sync()
    assert content(ds) == [{"id": 0, "x": 0, "day": 1}]


def test_a_first_adoption_takes_a_linked_file_once(lake, uri):
    assert keys(pilum.adopt(linked_again(lake), uri)) == [*range(6)]


def test_a_copy_beside_its_original_is_another_file(lake, ds):
    shutil.copy(lake / "0.parquet", lake / "copy.parquet")
    ds.sync()
    assert keys(ds) == [0, 0, 1, 1, 2, 3, 4, 5]


def test_a_move_by_copy_and_removal_undoes_no_edit_if_a_sync_comes_between(lake, edited):
    before = content(edited)
    shutil.copy(lake / "0.parquet", lake / "9.parquet")
    is_taken_up(edited)
    (lake / "0.parquet").unlink()
    edited.sync()
    assert content(edited) == before


def test_twin_files_keep_their_own_edits_when_their_folder_moves(tmp_path, uri):
    for name in "ab":
        put(tmp_path / f"lake/{name}.parquet", rows(0, 1))
    ds = pilum.adopt(tmp_path / "lake", uri)
    ds.add_columns(pa.table({"at": range(4)}))
    ds.delete("at = 0")
    folder = folder_moved(tmp_path / "lake")
    (folder / "a.parquet").unlink()
    ds.sync(folder)
    assert ds.to_table()["at"].to_pylist() == [2, 3]


def test_a_large_file_that_was_touched_keeps_its_edits_and_is_indexed(tmp_path, uri):
    file = put(tmp_path / "lake/a.parquet", {"id": np.arange(MANY)}, **PLAIN)
    assert file.stat().st_size > 1 << 20
    ds = pilum.adopt(file.parent, uri)
    ds.create_scalar_index("id", "ZONEMAP")
    ds.delete("id = 1")
    touch(file)
    with pytest.raises(CorruptDataError, match="sync"):
        ds.to_table()
    assert ids(pilum.dataset(uri, fresh=True), "id < 3") == [0, 2]
    ds.sync()
    assert (ids(ds, "id < 3", **BY_INDEX), unindexed(ds)) == ([0, 2], 0)


@pytest.mark.parametrize("count", [100, MANY], ids=["small", "large"])
def test_other_rows_behind_the_same_footer_leave_no_stale_index(tmp_path, uri, count):
    first, second = (parquet({"id": order}, **PLAIN) for order in (np.arange(count), np.arange(count)[::-1]))
    assert first != second
    assert first[-200:] == second[-200:]
    (file := tmp_path / "a.parquet").write_bytes(first)
    ds = pilum.adopt(file, uri)
    ds.create_scalar_index("id", "BTREE")
    file.write_bytes(second)
    touch(file)
    fresh = pilum.dataset(uri, fresh=True)
    ds.sync()
    for handle in (fresh, ds):
        assert ids(handle, "id < 3", **BY_INDEX) == ids(handle, "id < 3") == [2, 1, 0]
    assert unindexed(ds) == 0


def test_other_rows_behind_the_same_footer_do_not_inherit_a_deletion(tmp_path, uri):
    file = put(tmp_path / "a.parquet", rows(0, 1, 9), **PLAIN)
    ds = pilum.adopt(file, uri)
    ds.delete("id = 1")
    put(file, rows(0, 5, 9), **PLAIN)
    assert_refused(ds, r"a\.parquet changed")


def test_a_large_file_of_another_folder_is_not_taken_for_one_with_the_same_footer(tmp_path, uri):
    for folder, middle in [("a", 1), ("b", 2)]:
        put(tmp_path / folder / "part.parquet", {"id": [0, *[middle] * MANY, 9]}, **PLAIN)
        ds = pilum.adopt(tmp_path / folder, uri, "sync")
    assert (ds.count_rows("id = 1"), ds.count_rows("id = 2")) == (MANY, MANY)


@pytest.fixture
def days(tmp_path, uri):
    for day in (1, 2):
        put(tmp_path / f"days/day={day}/a.parquet", rows(day, day + 10))
    ds = pilum.adopt(tmp_path / "days", uri)
    ds.create_scalar_index("day", "BITMAP")
    return ds


def test_a_file_in_another_partition_has_that_value(tmp_path, days):
    move(tmp_path / "days/day=1", tmp_path / "days/day=3")
    days.sync()
    assert (ids(days, "day = 1", **BY_INDEX), ids(days, "day = 3", **BY_INDEX)) == ([], [1, 11])


def test_an_edited_file_in_another_partition_is_refused(tmp_path, days):
    days.delete("id = 1")
    move(tmp_path / "days/day=1", tmp_path / "days/day=3")
    assert_refused(days, "day=1.*has left.*day=3")


def test_partitions_keep_their_values_when_their_folder_moves(tmp_path, days):
    days.delete("id = 1")
    before = days.to_table()
    days.sync(folder_moved(tmp_path / "days"))
    assert days.to_table() == before


def test_a_sync_of_one_partition_leaves_the_others(tmp_path, days):
    put(tmp_path / "days/day=2/a.parquet", rows(20))
    put(tmp_path / "days/day=3/a.parquet", rows(30))
    assert keys(pilum.adopt(tmp_path / "days/day=2", days, "sync")) == [1, 11, 20]
    days.sync()
    assert keys(days) == [1, 11, 20, 30]
