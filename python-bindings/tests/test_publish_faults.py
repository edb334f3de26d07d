"""Failures and kills leave the published logs valid and never ahead, and the next writer catches them up."""

import itertools
import json
import subprocess
import sys

import polars as pl
import pytest
from pilum.errors import StorageError
from publish_faults import (
    answering,
    denying,
    is_entry,
    is_for_a_log,
    no_warning,
    on_s3,
    remote_fixture,  # noqa: F401
    warned,
)
from published_logs import by_id, rows
from published_tables import FOLDERS, FORMATS, each_format
from service import PATIENCE
from stores import is_commit, opened


class Outage:
    """Is true of the requests that are `counted`, from the one with this `number` on."""

    def __init__(self, number, counted=is_for_a_log):
        self._number, self._counted, self._counter = number, counted, itertools.count()
        self.has_begun = False

    def __call__(self, request):
        is_denied = self._counted(request) and next(self._counter) >= self._number
        self.has_begun |= is_denied
        return is_denied


def test_the_readers_read_tables_that_were_published_on_s3(s3, path, remote):
    ds = on_s3(path, s3)
    ds.delete("id = 1")
    ds.update({"x": "-1"}, "id = 2")
    ds.cleanup_old_versions(retain_versions=2)
    remote.assert_current()
    remote.assert_history()
    assert by_id(pl.scan_delta(ds.uri, storage_options=s3.options).collect().to_arrow()) == by_id(ds.to_table())


def test_the_requests_of_a_commit_do_not_grow_with_the_history(proxy, path):
    ds = on_s3(path, proxy, auto_optimize=False)
    counts = []
    for key in range(8, 22):
        proxy.drain()
        ds.insert(rows(key))
        requests = list(filter(is_for_a_log, proxy.drain()))
        assert all("foreign" in request.path for request in requests if "list-type" in request.path)
        counts.append(len(requests))
    assert counts[-1] == counts[0] <= 14
    assert max(counts) <= counts[0] + 13


@each_format
def test_an_outage_at_any_request_leaves_the_commit_and_a_valid_log(proxy, s3, path, remote, format):
    ds = on_s3(path, proxy, [format], auto_optimize=False)
    for number in itertools.count():
        outage, before = Outage(number), ds.version
        with warned() as texts, denying(proxy, outage):
            ds.update({"x": str(number + 100)}, f"id = {number % 8}")
        assert (ds.version, bool(texts)) == (before + 1, outage.has_begun)
        assert remote.assert_valid([format])[0] in (before, ds.version)
        opened(path, s3).cleanup_old_versions(retain_versions=1)
        assert remote.assert_valid([format]) == [ds.version]
        if not outage.has_begun:
            break
    assert number > 2
    remote.assert_current([format])


def test_a_lost_reply_to_each_write_publishes_the_version_once(proxy, path, remote):
    ds, seen = on_s3(path, proxy), set()

    def answer(request):
        reply = proxy.forward(request)
        if request.method == "PUT" and is_for_a_log(request) and request.path not in seen:
            seen.add(request.path)
            return None
        return reply

    with no_warning(), answering(proxy, answer):
        ds.delete("id = 1")
    assert (len(seen), remote.commits(), remote.metadata_files()) == (5, [0, 1, 2], [1, 2])
    remote.assert_current()


@each_format
def test_a_log_that_is_several_versions_behind_holds_up_nothing_and_is_caught_up(proxy, s3, path, remote, format):
    ds = on_s3(path, proxy)
    with warned() as texts, denying(proxy, lambda request: FOLDERS[format] in request.path):
        ds.delete("id = 1")
        ds.add_columns({"twice": "id * 2"})
        ds.alter_columns({"path": "x", "name": "y"})
    assert len(texts) == 3
    assert all("is committed" in text and format in text.lower() for text in texts)
    assert remote.assert_valid() == [3 if each == format else 6 for each in FORMATS]

    with no_warning():
        opened(path, s3).delete("id = 2")
    remote.assert_current()
    remote.assert_history()


@each_format
def test_a_publish_that_cannot_write_its_log_fails_and_is_finished_by_another(proxy, path, remote, format):
    ds = on_s3(path, proxy, [])
    with warned(), denying(proxy, is_entry), pytest.raises(StorageError):
        ds.publish(format)
    ds.publish(format)
    assert ds.version == 2
    remote.assert_current([format])


def test_a_commit_that_is_refused_is_in_neither_log(proxy, path, remote):
    ds = on_s3(path, proxy)
    with denying(proxy, is_commit), pytest.raises(StorageError):
        ds.delete("id = 1")
    assert remote.assert_valid() == [3, 3]


def test_a_checkpoint_that_is_refused_leaves_the_table_readable(proxy, path, remote):
    ds = on_s3(path, proxy, ["delta"])
    with warned() as texts, denying(proxy, lambda request: "checkpoint" in request.path):
        for key in range(8, 19):
            ds.insert(rows(key))
    assert len(texts) == 1
    remote.assert_current(["delta"])


WRITER = """
import json, sys, pilum
pilum.dataset(sys.argv[1], storage_options=json.loads(sys.argv[2])).delete("id = 1")
"""


def test_a_kill_between_a_commit_and_its_publication_leaves_it_to_the_next_writer(proxy, s3, path, remote):
    ds = on_s3(path, s3)

    def answer(request):
        reply = proxy.forward(request)
        if is_commit(request):
            writer.kill()
            writer.wait()
        return reply

    with answering(proxy, answer):
        writer = subprocess.Popen([sys.executable, "-c", WRITER, ds.uri, json.dumps(proxy.options)])
        assert writer.wait(PATIENCE) < 0
    assert (remote.dataset().version, remote.assert_valid()) == (4, [3, 3])
    assert remote.delta_rows() == remote.iceberg_rows() == by_id(rows(0, 8))
    ds.insert(rows(8))
    remote.assert_current()


@each_format
def test_a_cleanup_that_cannot_catch_a_log_up_removes_no_version(proxy, path, remote, format):
    ds = on_s3(path, proxy, [format])
    with warned(), denying(proxy, is_entry):
        ds.insert(rows(0, 2), mode="overwrite")
        with pytest.raises(StorageError):
            ds.cleanup_old_versions(retain_versions=1)
    assert (len(ds.versions()), remote.assert_valid([format])) == (3, [2])


@each_format
def test_an_outage_among_the_first_writes_of_a_cleanup_leaves_the_table_readable(proxy, path, remote, format):
    ds = on_s3(path, proxy, [format])
    for number in range(4):
        ds.insert(rows(number), mode="overwrite")
        outage = Outage(number, lambda request: request.method not in ("GET", "HEAD"))
        with denying(proxy, outage), pytest.raises(StorageError):
            ds.cleanup_old_versions(retain_versions=1)
        remote.assert_read_as_latest([format])
    ds.cleanup_old_versions(retain_versions=1)
    remote.assert_current([format])


@each_format
def test_a_cleanup_that_keeps_more_can_follow_one_that_stopped_after_expiring_the_log(proxy, path, remote, format):
    ds = on_s3(path, proxy, [format])
    for key in range(4):
        ds.delete(f"id = {key}")
    at_the_boundary = denying(proxy, lambda request: request.method == "PUT" and not is_for_a_log(request))
    with at_the_boundary, pytest.raises(StorageError):
        ds.cleanup_old_versions(retain_versions=1)
    ds.cleanup_old_versions(retain_versions=3)
    assert len(ds.versions()) == 3
    remote.assert_current([format])


@each_format
def test_an_unpublish_that_stopped_halfway_is_finished_by_another_or_by_a_publish(proxy, path, remote, format):
    ds = on_s3(path, proxy, [])
    for finish in [ds.unpublish, ds.publish]:
        ds.publish(format)
        ds.insert(rows(ds.version + 10))
        with denying(proxy, lambda request: request.method in ("DELETE", "POST")), pytest.raises(StorageError):
            ds.unpublish(format)
        finish(format)
        assert bool(remote.names(FOLDERS[format])) == bool(ds.published)
    remote.assert_current([format])
