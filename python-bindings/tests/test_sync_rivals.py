"""A sync that races with another writer loses neither change, or it is refused."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pilum
import pytest
from pilum import InvalidInputError
from stores import is_commit, opened
from synced_files import (
    EDITS,
    content,
    ds_fixture,  # noqa: F401
    folder_copied,
    keys,
    lake_fixture,  # noqa: F401
    put,
    renamed,
    rows,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


def test_syncs_at_once_take_each_file_once(lake, ds, uri):
    renamed(lake)
    put(lake / "3.parquet", rows(20))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pilum.Dataset.sync, [pilum.dataset(uri) for _ in range(4)]))
    assert (ds.latest_version, keys(pilum.dataset(uri))) == (3, [*range(6), 20])


def test_a_stale_handle_syncs_the_latest_version(lake, ds, uri):
    pilum.dataset(uri).delete("id = 0")
    renamed(lake)
    ds.sync()
    assert keys(ds) == [1, 2, 3, 4, 5]


@pytest.fixture
def race(s3, proxy, path):
    """Runs a change of the dataset at `path`, and a rival just before that commits."""

    def run(change, rival):
        rivals = [rival]

        def answer(request):
            if is_commit(request) and rivals:
                rivals.pop()(opened(path, s3))
            return proxy.forward(request)

        proxy.answer = answer
        change(opened(path, proxy))
        assert not rivals

    return run


RIVALS = {
    **EDITS,
    "indexed": lambda ds: ds.create_scalar_index("id", "BTREE"),
    "renamed": lambda ds: ds.alter_columns({"path": "x", "name": "y"}),
}


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("sync_wins", [False, True], ids=["sync loses", "sync wins"])
def test_a_race_with_a_sync_loses_neither_change(s3, path, race, lake, ds, rival, sync_wins):
    pilum.adopt(lake, f"s3://{path}", storage_options=s3.options)
    RIVALS[rival](ds)
    want, copy = content(ds), folder_copied(lake)
    put(copy / "3.parquet", rows(20))
    changes = [lambda ds: ds.sync(copy), RIVALS[rival]]
    race(*(changes[::-1] if sync_wins else changes))

    shutil.rmtree(lake)
    raced = opened(path, s3)
    assert (content(raced)[:-1], keys(raced)[-1]) == (want, 20)


def test_a_sync_that_loses_to_an_edit_of_a_rewritten_file_is_refused(s3, path, race, lake):
    pilum.adopt(lake, f"s3://{path}", storage_options=s3.options)
    other = put(lake.with_name("other") / "all.parquet", rows(*range(6))).parent
    with pytest.raises(InvalidInputError, match="discard_edits"):
        race(lambda ds: ds.sync(other), EDITS["deleted"])
    assert keys(opened(path, s3)) == [1, 2, 3, 4, 5]
