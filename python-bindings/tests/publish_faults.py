"""Published datasets for the tests of faults, and ways to deny or hold their requests."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pilum
import pytest
from published_logs import Logs, published, rows
from published_tables import FOLDERS, FORMATS, publish
from stores import Reply

DENIED = Reply(403, {}, b"<Error><Code>AccessDenied</Code></Error>")


@pytest.fixture(name="logs")
def logs_fixture(uri):
    return Logs(uri)


@pytest.fixture(name="remote")
def remote_fixture(s3, path, no_real_settings, monkeypatch):
    """The logs at `path`, which the readers reach without the proxy."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return Logs(path, s3)


@contextmanager
def warned():
    """Gathers the texts of publishing's warnings, which no filter turns into errors."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [str(warning.message) for warning in caught if warning.category is pilum.PublishWarning]


@contextmanager
def no_warning():
    with warned() as texts:
        yield
    assert not texts


@contextmanager
def answering(proxy, answer):
    proxy.answer = answer
    try:
        yield
    finally:
        proxy.answer = proxy.forward


def on_s3(path, store, formats=FORMATS, **options):
    return published(f"s3://{path}", formats=formats, storage_options=store.options, **options)


def is_for_a_log(request):
    return any(folder in request.path for folder in FOLDERS.values())


def is_entry(request):
    """Whether it creates a Delta commit or an Iceberg metadata file."""
    return request.method == "PUT" and request.path.endswith(".json")


def denying(proxy, is_denied):
    return answering(proxy, lambda request: DENIED if is_denied(request) else proxy.forward(request))


def overtaken(proxy, is_slow, rival, is_denied_later=lambda request: False):
    """Holds the first request that `is_slow` for as long as `rival` runs."""
    rivals, outcomes = [rival], []

    def answer(request):
        if is_slow(request) and rivals:
            with ThreadPoolExecutor(1) as pool:
                outcomes.append(pool.submit(rivals.pop()))
        return DENIED if outcomes and is_denied_later(request) else proxy.forward(request)

    @contextmanager
    def held():
        with answering(proxy, answer):
            yield
        (outcome,) = outcomes
        outcome.result()

    return held()


def changed(uri, formats=FORMATS):
    ds = published(uri, formats=formats)
    ds.delete("id = 1")
    ds.insert(rows(8, 10))
    ds.optimize.compact_files()
    return ds


CATCHERS_UP = {
    "commit": lambda ds: ds.delete("id = 2"),
    "cleanup": lambda ds: ds.cleanup_old_versions(retain_versions=2),
    "publish": publish,
}
