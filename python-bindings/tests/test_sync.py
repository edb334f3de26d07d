"""A sync of plain files keeps every edit and has every row once, or it is refused."""

import pilum
import pyarrow as pa
import pytest
from support import BY_INDEX, orders, searched
from synced_files import (
    assert_refused,
    content,
    ds_fixture,  # noqa: F401
    edited_fixture,  # noqa: F401
    files_of,
    is_taken_up,
    keys,
    lake_fixture,  # noqa: F401
    move,
    put,
    rewritten_in_place,
    rewritten_under_another_name,
    rows,
    unindexed,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


# Files that come, change and leave


def test_added_changed_and_removed_files_are_one_version(lake, ds):
    (lake / "0.parquet").unlink()
    put(lake / "1.parquet", rows(10, 11, 12))
    put(lake / "3.parquet", rows(20))
    ds.sync()
    assert (ds.version, keys(ds), unindexed(ds)) == (3, [4, 5, 10, 11, 12, 20], 0)


def test_no_change_is_no_version(lake, edited, uri):
    before = files_of(uri)
    edited.sync()
    edited.sync(lake)
    pilum.adopt(lake, edited, "sync")
    assert files_of(uri) == before


def test_a_new_file_undoes_no_edit(lake, edited):
    before = content(edited)
    put(lake / "3.parquet", rows(20))
    edited.sync()
    assert (content(edited)[:-1], keys(edited)[-1]) == (before, 20)


def test_only_what_is_new_is_indexed(tmp_path, uri):
    put(tmp_path / "lake/0.parquet", orders(60_000))
    ds = pilum.adopt(tmp_path / "lake", uri)
    ds.create_scalar_index("code", "BTREE")
    (old,) = uri.glob("_indices/*")
    put(tmp_path / "lake/1.parquet", orders(10_000, 60_000))
    ds.sync()
    (new,) = set(uri.glob("_indices/*")) - {old}
    (index,) = ds.describe_indices()
    assert (index.num_segments, index.num_unindexed_rows) == (2, 0)
    assert new.stat().st_size < old.stat().st_size / 3
    assert ds.count_rows("code >= 59999", **BY_INDEX) == 10_001


def test_a_file_that_was_moved_over_another_replaces_it(lake, ds):
    ds.delete("id = 0")
    move(lake / "0.parquet", lake / "1.parquet")
    ds.sync()
    assert keys(ds) == [1, 4, 5]


def test_a_file_that_was_moved_over_an_edited_one_undoes_no_edit(lake, ds):
    ds.delete("id = 2")
    ds.optimize.compact_files()
    move(lake / "0.parquet", lake / "1.parquet")
    if is_taken_up(ds):
        assert keys(ds) == [0, 1, 3, 4, 5]


# Refusals


@pytest.mark.parametrize("rewrite", [rewritten_in_place, rewritten_under_another_name])
def test_a_rewrite_of_edited_rows_is_refused_until_the_edits_are_discarded(lake, edited, rewrite):
    rewrite(lake)
    assert_refused(edited, r"0\.parquet.*discard_edits")
    edited.sync(discard_edits=True)
    assert content(edited) == pa.table(rows(*range(6))).to_pylist()
    assert (searched(edited, "id = 0", **BY_INDEX), unindexed(edited)) == (["by_id"], 0)


def test_a_rewrite_of_other_rows_keeps_the_edits(lake, ds):
    ds.delete("id = 5")
    rewritten_under_another_name(lake)
    ds.sync()
    assert keys(ds) == [*range(5)]


def test_discarding_drops_written_rows_once(ds):
    ds.insert(rows(20))
    ds.sync(discard_edits=True)
    version = ds.version
    ds.sync(discard_edits=True)
    assert (keys(ds), ds.version) == ([*range(6)], version)


def test_a_sync_without_the_new_files_lets_an_edited_one_leave(lake, ds):
    ds.delete("id = 0")
    (lake / "0.parquet").unlink()
    ds.sync()
    put(lake / "3.parquet", rows(20))
    ds.sync()
    assert keys(ds) == [2, 3, 4, 5, 20]


@pytest.mark.parametrize("name", ["0.parquet", "9.parquet"])
def test_a_file_that_returns_after_its_edits_were_dropped_names_the_version_to_restore(lake, ds, tmp_path, name):
    ds.delete("id = 0")
    away = move(lake / "0.parquet", tmp_path / "away.parquet")
    ds.sync()
    move(away, lake / name)
    assert_refused(ds, "is back.*restore version 3")
    (ds := ds.checkout_version(3)).restore()
    ds.sync()
    assert keys(ds) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["0.parquet", "9.parquet"])
def test_compacted_rows_stay_once_while_their_file_leaves_and_returns(lake, ds, tmp_path, name):
    ds.delete("id = 0")
    ds.optimize.compact_files()
    for old, new in [(lake / "0.parquet", tmp_path / "away"), (tmp_path / "away", lake / name)]:
        move(old, new)
        ds.sync()
        assert keys(ds) == [1, 2, 3, 4, 5]
