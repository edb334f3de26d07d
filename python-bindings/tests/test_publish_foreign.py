"""Another engine's commit to a published table is refused or reported, and never overwritten."""

import shutil
from contextlib import suppress

import pilum
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError
from iceberg_tables import catalog, contents
from pilum.errors import ConflictError
from publish_faults import (
    CATCHERS_UP,
    changed,
    is_entry,
    logs_fixture,  # noqa: F401
    no_warning,
    on_s3,
    overtaken,
    warned,
)
from published_logs import Logs, by_id, delta_commit, metadata_file, published, rows
from published_tables import FOLDERS, FORMATS, assert_published, each_format
from stores import opened


def commit_by_hand(uri, format, text=None):
    """Adds the next file to a log, by default as a copy of the last one, mark and all."""
    logs = Logs(uri)
    name, last = (delta_commit, logs.commits()[-1]) if format == "delta" else (metadata_file, logs.metadata_files()[-1])
    file = uri / name(last + 1)
    file.write_bytes(logs.read(name(last)) if text is None else text)
    return file


@each_format
@pytest.mark.parametrize("text", [None, b'{"commitInfo":{"operation":"WRITE"}}\n', b""], ids=["copy", "other", "empty"])
def test_a_foreign_commit_stops_every_change_until_it_is_removed(uri, logs, format, text):
    ds = published(uri)
    file = commit_by_hand(uri, format, text)
    before = contents(uri)
    for change in [*CATCHERS_UP.values(), lambda ds: ds.insert(rows(8)), lambda ds: ds.checkout_version(1).restore()]:
        with warned(), pytest.raises(ConflictError, match=file.name):
            change(ds)
    assert (pilum.dataset(uri).version, pilum.dataset(uri).count_rows()) == (3, 8)
    assert contents(uri)[file] == before[file]
    file.unlink()
    ds.delete("id = 1")
    logs.assert_current()


@each_format
def test_a_foreign_commit_that_comes_just_before_the_entry_is_not_overwritten(proxy, s3, path, format):
    ds = on_s3(path, proxy, [format])
    file = f"{path}/{delta_commit(1) if format == 'delta' else metadata_file(2)}"
    with warned() as texts, overtaken(proxy, is_entry, lambda: s3.put(file, b"{}")):
        ds.delete("id = 1")
    assert "foreign commit" in texts[0]
    with pytest.raises(ConflictError, match="foreign commit"):
        ds.delete("id = 2")
    assert (s3.get(file), opened(path, s3).count_rows()) == (b"{}", 7)


@each_format
def test_unpublishing_leaves_a_log_with_a_foreign_commit_as_it_is(uri, format):
    ds = published(uri)
    commit_by_hand(uri, format)
    before = contents(uri / FOLDERS[format])
    with pytest.warns(pilum.PublishWarning, match="foreign commit"):
        ds.unpublish(format)
    ds.delete("id = 1")
    with pytest.raises(ConflictError, match="move that table's metadata away"):
        ds.publish(format)
    assert contents(uri / FOLDERS[format]) == before
    assert_published(ds)


def test_another_tables_log_that_has_only_a_checkpoint_is_left_alone(uri):
    ds = published(uri, formats=[])
    write_deltalake(uri, rows(50))
    Logs(uri).delta_table().create_checkpoint()
    (uri / delta_commit(0)).unlink()
    before = contents(uri)
    with pytest.raises(ConflictError, match="not this dataset's own"):
        ds.publish("delta")
    assert contents(uri) == before


def test_a_dataset_with_a_foreign_commit_in_each_log_can_be_unpublished(uri):
    ds = published(uri)
    for format in FORMATS:
        commit_by_hand(uri, format)
    with warned():
        for format in FORMATS:
            ds.unpublish(format)
    assert ds.published == []


def test_a_commit_through_a_catalog_is_reported_and_left_alone(uri, logs, tmp_path):
    ds = published(uri)
    table = catalog(tmp_path / "catalog").register_table("db.t", ds.publish("iceberg").location)
    table.append(rows(50))
    before = contents(uri / "metadata/foreign")
    with pytest.warns(pilum.PublishWarning, match="metadata/foreign"):
        ds.insert(rows(8))
    ds.cleanup_old_versions(retain_versions=1, delete_unverified=True)
    assert contents(uri / "metadata/foreign") == before
    assert by_id(ds.to_table()) == by_id(rows(0, 9))
    logs.assert_current()

    shutil.rmtree(uri / "metadata/foreign")
    with no_warning():
        ds.insert(rows(9))


def test_calling_publish_again_reports_a_commit_through_a_catalog(uri, tmp_path):
    """It is how a catalog is brought up to date, which loses that commit."""
    ds = published(uri, formats=["iceberg"])
    catalog(tmp_path / "catalog").register_table("db.t", ds.publish("iceberg").location).append(rows(50))
    with pytest.warns(pilum.PublishWarning, match="metadata/foreign"):
        ds.publish("iceberg")


DELTA_WRITERS = {
    "append": lambda table: write_deltalake(table, rows(50), mode="append"),
    "overwrite": lambda table: write_deltalake(table, rows(50), mode="overwrite"),
    "delete": lambda table: table.delete("id = 2"),
    "compact": lambda table: table.optimize.compact(),
    "restore": lambda table: table.restore(1),
    "set a property": lambda table: table.alter.set_table_properties({"delta.appendOnly": "true"}),
    "vacuum": lambda table: table.vacuum(0, dry_run=False, enforce_retention_duration=False),
    "full vacuum": lambda table: table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True),
}


@pytest.mark.parametrize("write", DELTA_WRITERS)
def test_deltalake_changes_and_removes_nothing(uri, logs, write):
    ds = changed(uri)
    ds.insert(rows(10))
    before, commits = contents(uri), logs.commits()
    with pytest.raises(DeltaError):
        DELTA_WRITERS[write](logs.delta_table())
    assert before.items() <= contents(uri).items()
    assert logs.commits() == commits


def test_a_checkpoint_by_deltalake_does_no_harm(uri, logs):
    ds = changed(uri, ["delta"])
    with suppress(DeltaError):
        logs.delta_table().create_checkpoint()
    ds.delete("id = 2")
    ds.cleanup_old_versions(retain_versions=1)
    logs.assert_current(["delta"])
