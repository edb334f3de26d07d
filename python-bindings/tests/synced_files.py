"""Folders of plain files for the tests of syncs, ways to edit, move and rewrite them, and checks of the result."""

import io
import itertools
import os
import shutil
import warnings

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pilum import InvalidInputError, SourceWarning
from support import BY_INDEX, ids

# Two writes in one tick of the clock would have one time, so each file gets a time of its own.
TIMES = itertools.count(1_700_000_000)
# Under these options, files whose values are in another order have the same footer.
PLAIN = {"compression": "none", "use_dictionary": False}
# Rows enough for a file of over 1 MiB, of which a sync reads only the footer.
MANY = 140_000


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def rows(*keys):
    return {"id": keys, "x": [10 * key for key in keys]}


def touch(path):
    os.utime(path, (time := next(TIMES), time))


def put(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(parquet(columns, **options))
    touch(path)
    return path


def move(old, new):
    new.parent.mkdir(parents=True, exist_ok=True)
    return old.rename(new)


def keys(ds):
    """The ids in order, on which a scan, the indexes and the count agree."""
    found = sorted(ids(ds, None))
    assert sorted(ids(ds, "id >= 0", **BY_INDEX)) == found
    assert ds.count_rows() == len(found)
    return found


def content(ds):
    return ds.to_table().sort_by("id").to_pylist()


def unindexed(ds):
    return sum(index.num_unindexed_rows for index in ds.describe_indices())


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def assert_refused(ds, message):
    version = ds.latest_version
    with pytest.raises(InvalidInputError, match=message):
        ds.sync()
    assert ds.latest_version == version


def is_taken_up(ds, source=None):
    """Syncs where it is just as right to refuse, with a remedy, or to warn and wait."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SourceWarning)
            ds.sync(source)
    except InvalidInputError as refusal:
        assert "discard_edits" in str(refusal)
        return False
    return True


@pytest.fixture(name="lake")
def lake_fixture(tmp_path):
    """Three files of two rows each."""
    for part in range(3):
        put(tmp_path / f"lake/{part}.parquet", rows(2 * part, 2 * part + 1))
    return tmp_path / "lake"


@pytest.fixture(name="ds")
def ds_fixture(lake, uri):
    ds = pilum.adopt(lake, uri)
    ds.create_scalar_index("id", "BTREE", name="by_id")
    return ds


# Each edits the rows of 0.parquet.
EDITS = {
    "deleted": lambda ds: ds.delete("id = 0"),
    "all deleted": lambda ds: ds.delete("id < 2"),
    "updated": lambda ds: ds.update({"x": "-1"}, "id = 0"),
    "column added": lambda ds: ds.add_columns({"twice": "id * 2"}),
    "compacted": lambda ds: ds.optimize.compact_files(),
}


@pytest.fixture(name="edited", params=EDITS)
def edited_fixture(request, ds):
    EDITS[request.param](ds)
    return ds


# The same files, in another way. Each gives the folder in which they then are.


def touched(lake):
    for file in lake.iterdir():
        touch(file)
    return lake


def renamed(lake):
    move(lake / "0.parquet", lake / "9.parquet")
    return lake


def swapped(lake):
    for old, new in [("0", "9"), ("1", "0"), ("9", "1")]:
        move(lake / f"{old}.parquet", lake / f"{new}.parquet")
    return lake


def moved_down(lake):
    move(lake / "0.parquet", lake / "old/0.parquet")
    return lake


def moved_away_and_linked(lake):
    (lake / "0.parquet").symlink_to(move(lake / "0.parquet", lake.with_name("cold.parquet")))
    return lake


def linked_again(lake):
    (lake / "-latest.parquet").symlink_to(lake / "0.parquet")
    (lake / "circle").symlink_to(lake)
    return lake


def folder_moved(lake):
    return move(lake, lake.with_name("moved"))


def folder_linked(lake):
    lake.with_name("link").symlink_to(lake)
    return lake.with_name("link")


def folder_copied(lake):
    return touched(shutil.copytree(lake, lake.with_name("copy")))


MOVES = [touched, renamed, swapped, moved_down, moved_away_and_linked, linked_again]
FOLDER_MOVES = [folder_moved, folder_linked, folder_copied]


def rewritten_in_place(lake):
    put(lake / "0.parquet", rows(1, 0), compression="zstd")


def rewritten_under_another_name(lake):
    (lake / "0.parquet").unlink()
    put(lake / "9.parquet", rows(1, 0), compression="zstd")
