"""A fresh handle has the rows that a sync would give, and writes nothing."""

import pickle

import pilum
import pyarrow as pa
import pytest
from pilum import InvalidInputError, SourceWarning
from support import BY_INDEX, searched
from synced_files import (
    EDITS,
    ds_fixture,  # noqa: F401
    files_of,
    keys,
    lake_fixture,  # noqa: F401
    put,
    renamed,
    rewritten_in_place,
    rows,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


@pytest.fixture
def fresh(lake, ds, uri):
    """A fresh handle after a delete, a rename, a removal and a new file."""
    ds.delete("id = 0")
    renamed(lake)
    (lake / "1.parquet").unlink()
    put(lake / "3.parquet", {**rows(20), "z": ["new"]})
    return pilum.dataset(uri, fresh=True)


def test_a_fresh_handle_has_what_a_sync_would_give_and_writes_nothing(fresh, ds, tmp_path):
    before = files_of(tmp_path)
    fresh.checkout_latest()
    assert keys(pilum.dataset(ds.uri, fresh=True)) == keys(fresh) == [1, 4, 5, 20]
    assert searched(fresh, "id = 4", **BY_INDEX) == ["by_id"]
    assert files_of(tmp_path) == before
    ds.sync()
    assert (fresh.to_table(), fresh.take([3, 0])) == (ds.to_table(), ds.take([3, 0]))


CHANGES = {
    **EDITS,
    "insert": lambda ds: ds.insert(rows(30)),
    "overwrite": lambda ds: pilum.write_dataset(rows(30), ds, mode="overwrite"),
    "merge": lambda ds: ds.merge_insert("id").when_matched_delete().execute({"id": [4]}),
    "sync": lambda ds: ds.sync(),
    "adopt": lambda ds: pilum.adopt(ds.source.location, ds, "sync"),
    "index": lambda ds: ds.create_scalar_index("x", "BITMAP"),
    "index segment": lambda ds: ds.build_index_segment("x", "BITMAP", ds.get_fragments()),
    "index upkeep": lambda ds: ds.optimize.optimize_indices(),
    "drop index": lambda ds: ds.drop_index("by_id"),
    "drop column": lambda ds: ds.drop_columns(["x"]),
    "config": lambda ds: ds.update_config({"a.b": "c"}),
    "metadata": lambda ds: ds.update_metadata({"a": "b"}),
    "restore": lambda ds: ds.restore(),
    "tag": lambda ds: ds.tags.create("now", ds.version),
}


def test_a_fresh_handle_is_read_only(fresh, uri):
    before = files_of(uri)
    for name, change in CHANGES.items():
        with pytest.raises(InvalidInputError, match="fresh"):
            change(fresh)
        assert files_of(uri) == before, name


def test_a_fresh_handle_stays_as_it_was_until_it_is_brought_up_to_date(lake, fresh, ds):
    put(lake / "4.parquet", rows(30))
    ds.sync()
    ds.delete("id = 4")
    put(lake / "5.parquet", rows(40))
    assert keys(fresh) == [1, 4, 5, 20]
    fresh.checkout_latest()
    assert keys(fresh) == [1, 5, 20, 30, 40]


def test_a_pickled_fresh_handle_has_the_same_rows_and_stays_fresh(lake, fresh):
    pickled = pickle.dumps(fresh)
    fragments = pickle.dumps(fresh.get_fragments())
    put(lake / "4.parquet", rows(30))
    copy = pickle.loads(pickled)
    assert (copy.to_table(), keys(copy)) == (fresh.to_table(), keys(fresh))
    assert pa.concat_tables(fragment.to_table() for fragment in pickle.loads(fragments)) == fresh.to_table()
    with pytest.raises(InvalidInputError, match="fresh"):
        copy.delete("id = 1")
    copy.checkout_latest()
    assert keys(copy) == [1, 4, 5, 20, 30]


def test_a_fresh_handle_warns_and_refuses_as_a_sync_does(lake, ds, uri):
    (lake / "3.parquet").touch()
    with pytest.warns(SourceWarning, match="half written"):
        assert keys(pilum.dataset(uri, fresh=True)) == [*range(6)]
    (lake / "3.parquet").unlink()
    ds.delete("id = 0")
    rewritten_in_place(lake)
    with pytest.raises(InvalidInputError, match="discard_edits"):
        pilum.dataset(uri, fresh=True)


def test_a_fresh_handle_needs_a_source_and_the_latest_version(ds, uri, tmp_path):
    with pytest.raises(InvalidInputError, match="latest version"):
        pilum.dataset(uri, 1, fresh=True)
    with pytest.raises(InvalidInputError, match="source"):
        pilum.dataset(pilum.write_dataset(rows(0), tmp_path / "written").uri, fresh=True)
