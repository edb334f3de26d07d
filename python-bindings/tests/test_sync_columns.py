"""A sync undoes no rename or drop of a column, and still brings new columns."""

import pilum
import pytest
from support import BY_INDEX
from synced_files import (
    EDITS,
    content,
    ds_fixture,  # noqa: F401
    lake_fixture,  # noqa: F401
    put,
    rewritten_in_place,
    rows,
    touch,
)

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


@pytest.mark.parametrize("column", ["x", "s.a", "day"])
@pytest.mark.parametrize("is_dropped", [False, True], ids=["renamed", "dropped"])
def test_a_new_file_does_not_bring_back_a_column(tmp_path, uri, column, is_dropped):
    def add(key):
        put(tmp_path / f"lake/day={key}/a.parquet", {**rows(key), "s": [{"a": key, "b": -key}]})

    def alter(ds):
        ds.drop_columns([column]) if is_dropped else ds.alter_columns({"path": column, "name": "y"})

    add(1)
    alter(ds := pilum.adopt(tmp_path / "lake", uri))
    for key in (2, 3):
        add(key)
        ds.sync()
    alter(want := pilum.adopt(tmp_path / "lake", tmp_path / "at once"))
    assert content(ds) == content(want)


def test_columns_that_swapped_their_names_get_their_own_values(lake, ds):
    for old, new in [("id", "y"), ("x", "id"), ("y", "x")]:
        ds.alter_columns({"path": old, "name": new})
    put(lake / "3.parquet", rows(7))
    ds.sync()
    assert ds.to_table(filter="x = 7", **BY_INDEX).to_pylist() == [{"x": 7, "id": 70}]


def test_a_new_file_may_have_the_new_name_of_a_column(lake, ds):
    ds.alter_columns({"path": "x", "name": "y"})
    put(lake / "3.parquet", {"id": [7], "y": [70]})
    put(lake / "4.parquet", rows(8))
    ds.sync()
    assert content(ds)[-2:] == [{"id": 7, "y": 70}, {"id": 8, "y": 80}]


def test_a_new_file_still_brings_a_new_column(lake, ds):
    ds.drop_columns(["x"])
    put(lake / "3.parquet", {**rows(7), "z": ["new"]})
    ds.sync()
    assert content(ds)[-2:] == [{"id": 5, "z": None}, {"id": 7, "z": "new"}]


def test_a_dropped_column_stays_dropped_when_its_file_is_touched_or_rewritten(lake, ds):
    ds.drop_columns(["x"])
    touch(lake / "1.parquet")
    rewritten_in_place(lake)
    ds.sync()
    assert content(ds) == [{"id": key} for key in range(6)]


def test_discarding_treats_a_renamed_column_alike_whatever_else_was_edited(lake, tmp_path):
    def names(uri, edit):
        ds = pilum.adopt(lake, uri)
        ds.alter_columns({"path": "x", "name": "y"})
        edit(ds)
        ds.sync(discard_edits=True)
        return ds.schema.names

    assert names(tmp_path / "a", lambda ds: None) == names(tmp_path / "b", EDITS["deleted"])
