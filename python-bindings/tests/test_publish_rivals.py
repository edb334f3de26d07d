"""Rival writers publish each version once and in order, and a slow one misleads no reader."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pilum
from publish_faults import (
    answering,
    is_entry,
    is_for_a_log,
    logs_fixture,  # noqa: F401
    no_warning,
    on_s3,
    overtaken,
    remote_fixture,  # noqa: F401
    warned,
)
from published_logs import HINT, published, rows
from published_tables import FOLDERS, each_format
from service import PATIENCE
from stores import Proxy, is_commit, opened


@each_format
def test_a_slow_writer_finds_that_a_rival_has_published_its_version(proxy, s3, path, remote, format):
    ds = on_s3(path, proxy, [format])
    with no_warning(), overtaken(proxy, is_entry, lambda: opened(path, s3).delete("id = 2")):
        ds.delete("id = 1")
    remote.assert_current([format])
    assert sum(name.startswith("list-") for name in remote.names("metadata")) == len(remote.metadata_files())


def test_a_slow_writer_does_not_leave_the_hint_set_back(proxy, s3, path, remote):
    def is_hint(request):
        return request.method == "PUT" and request.path.endswith(HINT)

    ds = on_s3(path, proxy, ["iceberg"])
    with no_warning(), overtaken(proxy, is_hint, lambda: opened(path, s3).delete("id = 2")):
        ds.delete("id = 1")
    remote.assert_current(["iceberg"])


def change_and_clean_up(ds):
    for key in range(20, 23):
        ds.insert(rows(key), mode="overwrite")
    ds.cleanup_old_versions(retain_versions=1)


@each_format
def test_a_writer_that_a_cleanup_overtakes_misleads_no_reader(proxy, s3, path, remote, format):
    ds = on_s3(path, proxy, [format])
    with warned(), overtaken(proxy, is_entry, lambda: change_and_clean_up(opened(path, s3))):
        ds.delete("id = 1")
    remote.assert_read_as_latest([format])
    with no_warning():
        ds.insert(rows(30))
    ds.cleanup_old_versions(retain_versions=1)
    remote.assert_current([format])


def test_a_hint_that_an_overtaken_writer_left_at_an_expired_file_is_mended(proxy, s3, path, remote):
    ds = on_s3(path, proxy, ["iceberg"])
    rival = opened(path, s3)
    with warned(), overtaken(proxy, is_entry, lambda: change_and_clean_up(rival), lambda it: it.method == "HEAD"):
        ds.delete("id = 1")
    with no_warning():
        rival.insert(rows(30))
    remote.assert_read_as_latest(["iceberg"])


@each_format
def test_a_writer_that_is_overtaken_by_a_new_publication_does_not_spoil_it(proxy, s3, path, remote, format):
    ds = on_s3(path, proxy, [format])
    rival = opened(path, s3)
    with warned(), overtaken(proxy, is_entry, lambda: (rival.unpublish(format), rival.publish(format))):
        ds.insert(rows(8))
    remote.assert_read_as_latest([format])
    with no_warning():
        rival.insert(rows(9))
    remote.assert_current([format])


@each_format
def test_a_writer_that_is_overtaken_by_an_unpublish_leaves_no_log(proxy, s3, path, remote, format):
    ds = on_s3(path, proxy, [format])
    with warned(), overtaken(proxy, is_entry, lambda: opened(path, s3).unpublish(format)):
        ds.insert(rows(8))
    assert not remote.names(FOLDERS[format])


def test_a_publish_does_not_remove_the_manifests_of_a_rival_publish(proxy, s3, path, remote):
    """It clears the folder of an earlier table's files just when the rival has all but its metadata file there."""
    ds = on_s3(path, proxy, [])
    has_manifests, may_finish, rivals = threading.Event(), threading.Event(), []

    def answer_rival(request):
        if is_entry(request):
            has_manifests.set()
            may_finish.wait(PATIENCE)
        return other.forward(request)

    def answer(request):
        if is_for_a_log(request) and not rivals:
            rivals.append(pool.submit(opened(path, other).publish, "iceberg"))
            has_manifests.wait(PATIENCE)
        elif is_commit(request):
            may_finish.set()
            rivals[0].exception(PATIENCE)
        return proxy.forward(request)

    with closing(Proxy(s3.port)) as other, ThreadPoolExecutor(1) as pool:
        with answering(other, answer_rival), answering(proxy, answer):
            ds.publish("iceberg")
        may_finish.set()
        rivals[0].result()
    remote.assert_current(["iceberg"])


def test_rival_threads_publish_each_version_once_and_in_order(uri, logs):
    published(uri, rows(0, 20), max_rows_per_file=5)
    changes = [
        lambda ds, step: ds.insert(rows(100 + step)),
        lambda ds, step: ds.delete(f"id = {step}"),
        lambda ds, step: ds.update({"x": "-1"}, f"id = {10 + step}"),
        lambda ds, step: ds.optimize.compact_files(),
    ]

    def run(change):
        for step in range(4):
            change(pilum.dataset(uri), step)

    with no_warning(), ThreadPoolExecutor(len(changes)) as pool:
        list(pool.map(run, changes))
    assert [row["id"] for row in logs.delta_rows()] == [*range(4, 20), *range(100, 104)]
    logs.assert_current()
    logs.assert_history()


RIVAL = """
import contextlib, sys, pilum, pyarrow as pa
uri, job = sys.argv[1:]
print(flush=True)
sys.stdin.readline()
for step in range(6):
    # A cleanup may take the version from under a handle, and a new column may come in the way of an append.
    with contextlib.suppress(pilum.ConflictError, pilum.NotFoundError, pilum.InvalidInputError):
        ds = pilum.dataset(uri)
        eval(job)
"""
JOBS = [
    "ds.insert(pa.Table.from_pylist([{'id': 100 + step}], ds.schema)), ds.delete(f'id = {step}')",
    "ds.add_columns({f'plus{step}': f'id + {step}'}) if step % 3 == 2 else ds.optimize.compact_files()",
    "ds.update({'x': '-1'}, f'id = {10 + step}'), ds.cleanup_old_versions(retain_versions=2)",
]


def test_rival_processes_that_also_clean_up_leave_both_tables_current(uri, logs):
    ds = published(uri, rows(0, 20), max_rows_per_file=5)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    rivals = [subprocess.Popen([sys.executable, "-c", RIVAL, uri, job], **pipes) for job in JOBS]
    for rival in rivals:
        rival.stdout.readline()
    for rival in rivals:
        print(file=rival.stdin, flush=True)
    for rival in rivals:
        _, errors = rival.communicate(timeout=PATIENCE)
        assert rival.returncode == 0, errors
    assert logs.dataset().version > 10
    logs.assert_read_as_latest()
    ds.cleanup_old_versions(retain_versions=1)
    logs.assert_current()
