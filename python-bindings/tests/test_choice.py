"""Which indexes a filter of several predicates searches."""

import numpy as np
import pilum
import pyarrow as pa
import pytest
from support import ids, searched

ROWS = 100_000
RNG = np.random.default_rng(0)
ID, CODE, A, B = np.arange(ROWS), RNG.permutation(ROWS), RNG.integers(0, 200, ROWS), RNG.integers(0, 200, ROWS)


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    table = pa.table({"id": ID, "code": CODE, "a": A, "b": B, "plain": B})
    ds = pilum.write_dataset(table, tmp_path_factory.mktemp("choice") / "dataset")
    for column, kind in [("id", "BTREE"), ("code", "BTREE"), ("a", "BITMAP"), ("b", "BITMAP")]:
        ds.create_scalar_index(column, kind, name=column)
    return ds


def check(ds, where, passes, indexes):
    assert ids(ds, where) == ID[passes].tolist()
    assert searched(ds, where) == indexes


def data_read(ds, where, **options):
    return ds.scanner(columns=[], filter=where, **options).profile()["data_bytes_read"]


def test_two_indexes_are_intersected_when_each_leaves_many_rows(ds):
    where = "a = 7 AND b = 9"
    check(ds, where, (A == 7) & (B == 9), ["a", "b"])
    assert data_read(ds, where) == 0 < data_read(ds, where, ignored_scalar_indices=["b"])


@pytest.mark.parametrize("where", ["code = 5 AND b < 60", "b < 60 AND code = 5"])
def test_a_second_index_is_skipped_when_the_first_leaves_few_rows(ds, where):
    check(ds, where, (CODE == 5) & (B < 60), ["code"])
    assert "b: passed over" in ds.scanner(filter=where).explain_plan()
    assert searched(ds, where, use_scalar_index="always") == ["b", "code"]


def test_an_index_is_charged_only_for_the_rows_within_a_limit(ds):
    profile = ds.scanner(["a"], "a = 7", limit=5).profile()
    assert (profile["rows"], profile["indexes_used"]) == (5, ["a"])
    assert ds.to_table(["id", "a"], "a = 7", limit=5)["id"].to_pylist() == ID[A == 7][:5].tolist()


def test_an_or_is_the_union_of_its_indexes(ds):
    where = "code < 5 OR a = 7 AND b = 9"
    check(ds, where, (CODE < 5) | (A == 7) & (B == 9), ["a", "b", "code"])
    assert data_read(ds, where) == 0


def test_an_or_with_a_broad_side_or_an_unindexed_one_is_scanned(ds):
    check(ds, "code = 5 OR a > 0", (CODE == 5) | (A > 0), [])
    check(ds, "code = 5 OR plain = 9", (CODE == 5) | (B == 9), [])
    assert ds.scanner(filter="code = 5 OR plain = 9").profile()["index_bytes_read"] == 0


def test_a_broad_predicate_is_checked_beside_a_narrow_one(ds):
    check(ds, "a = 7 AND code > 10", (A == 7) & (CODE > 10), ["a"])


def test_statistics_beat_an_index_on_a_wide_range_of_a_sorted_column(ds):
    check(ds, "id BETWEEN 20000 AND 60000", (ID >= 20_000) & (ID <= 60_000), [])
