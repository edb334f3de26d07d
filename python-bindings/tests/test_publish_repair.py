"""Logs that were removed, blocked, moved or copied are brought up to date, or the error says how."""

import os
import shutil

import pilum
import pytest
from iceberg_tables import contents
from pilum.errors import NotFoundError
from publish_faults import (
    CATCHERS_UP,
    changed,
    logs_fixture,  # noqa: F401
    no_warning,
)
from published_logs import HINT, LAST_CHECKPOINT, Logs, metadata_file, published, rows
from published_tables import FOLDERS, assert_published, each_format


@pytest.mark.parametrize("catch_up", CATCHERS_UP)
def test_logs_that_were_removed_are_written_again(uri, logs, catch_up):
    ds = changed(uri)
    for folder in FOLDERS.values():
        shutil.rmtree(uri / folder)
    with no_warning():
        CATCHERS_UP[catch_up](ds)
    logs.assert_current()


@each_format
def test_a_log_that_cannot_be_written_again_says_how_to_start_anew(uri, logs, format):
    ds = changed(uri, [format])
    ds.cleanup_old_versions(retain_versions=1)
    shutil.rmtree(uri / FOLDERS[format])
    with pytest.warns(pilum.PublishWarning, match="unpublish"):
        ds.delete("id = 2")
    with pytest.raises(NotFoundError, match="unpublish"):
        ds.publish(format)
    ds.unpublish(format)
    ds.publish(format)
    logs.assert_current([format])


@each_format
def test_a_disk_that_refuses_a_log_fails_no_commit(uri, logs, format):
    ds, folder = published(uri), uri / FOLDERS[format]
    aside = folder.rename(uri.parent / "aside")
    folder.write_text("in the way")
    with pytest.warns(pilum.PublishWarning, match="version 4 is committed"):
        ds.delete("id = 1")
    folder.unlink()
    aside.rename(folder)
    assert sorted(logs.assert_valid()) == [3, 4]
    ds.insert(rows(8))
    logs.assert_current()


@pytest.mark.parametrize("hint", [None, b"", b"0", b"1", b"99", b"\xff", b"18446744073709551615"])
def test_a_missing_or_wrong_hint_is_mended(uri, logs, hint):
    ds = changed(uri, ["iceberg"])
    (uri / HINT).unlink() if hint is None else (uri / HINT).write_bytes(hint)
    assert ds.publish("iceberg").location == str(uri / metadata_file(4))
    logs.assert_current(["iceberg"])


def test_a_cleanup_leaves_no_hint_at_a_checkpoint_that_it_removes(uri, logs):
    """A slow writer can set `_last_checkpoint` back, and a failure can leave it behind."""
    ds = published(uri, formats=["delta"])
    ds.delete("id = 1")
    ds.cleanup_old_versions(retain_versions=1)
    stale = logs.read(LAST_CHECKPOINT)
    for key in range(8, 18):
        ds.insert(rows(key))
    (uri / LAST_CHECKPOINT).write_bytes(stale)
    ds.cleanup_old_versions(retain_versions=2)
    logs.assert_read_as_latest(["delta"])
    logs.assert_current(["delta"])


@pytest.mark.parametrize("catch_up", ["commit", "publish"])
def test_a_moved_dataset_is_described_anew(uri, tmp_path, catch_up):
    changed(uri).delete("id = 3")
    logs = Logs(uri.rename(tmp_path / "moved"))
    logs.assert_current(["delta"])
    ds = logs.dataset()
    with no_warning():
        CATCHERS_UP[catch_up](ds)
    assert logs.metadata()["location"] == f"file://{logs.root}"
    logs.assert_current()
    logs.assert_history()
    ds.cleanup_old_versions(retain_versions=1)
    assert_published(ds)


def test_a_copy_and_its_original_go_their_own_ways(uri, logs, tmp_path):
    ds = changed(uri)
    ds.delete("id = 3")
    copy, before = Logs(shutil.copytree(uri, tmp_path / "copy")), contents(uri)
    copy.dataset().cleanup_old_versions(retain_versions=2)
    copy.dataset().insert(rows(50))
    copy.dataset().cleanup_old_versions(retain_versions=1, delete_unverified=True)
    assert contents(uri) == before
    ds.insert(rows(60), mode="overwrite")
    ds.cleanup_old_versions(retain_versions=1)
    logs.assert_current()
    copy.assert_current()


def test_a_commit_through_a_link_keeps_the_table_and_its_history(uri, logs, tmp_path):
    changed(uri)
    os.symlink(uri, tmp_path / "link")
    pilum.dataset(tmp_path / "link").delete("id = 3")
    (tmp_path / "link").unlink()
    assert len(logs.metadata()["snapshots"]) == 5
    logs.assert_current()
