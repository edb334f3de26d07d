"""`array_has` and its kin, with and without a `LABEL_LIST` index."""

import math

import pilum
import pyarrow as pa
import pytest
from samples import SCALARS
from support import BY_INDEX, BY_SCAN, ids, numbered, searched

PAIRS = [[1, 2], [2, 2], None, [None, None], [3, None], [2, 1]]
SERVED = {
    "array_has(x, 2)": [0, 1, 5],
    "array_has(x, 2.5)": [],
    "3 = ANY(x)": [4],
    "array_has_any(x, [1, 3, 9])": [0, 4, 5],
    "array_has_all(x, [1, 2, 2])": [0, 5],
    "array_has_all(x, [1, 2.5])": [],
    "x @> [2]": [0, 1, 5],
    "array_has(x, 1) OR array_has(x, 3)": [0, 4, 5],
    "array_has(x, 2) AND NOT array_has(x, 1)": [1],
}
SCANNED = {
    "NOT array_has(x, 2)": [3, 4],
    "array_has(x, 2) IS NOT TRUE": [2, 3, 4],
    "array_has(x, NULL)": [],
    "array_has_any(x, [])": [],
    "array_has_all(x, [])": [0, 1, 3, 4, 5],
    "array_has(x, id)": [],
    "x IS NULL": [2],
}


def indexed(ds):
    ds.create_scalar_index("x", "LABEL_LIST")
    return ds


@pytest.mark.parametrize("layout", [pa.list_(pa.int8()), pa.large_list(pa.int64()), pa.list_(pa.int32(), 2)], ids=str)
def test_an_index_gives_the_rows_of_a_scan(uri, layout):
    ds = indexed(pilum.write_dataset(numbered(pa.array(PAIRS, layout)), uri, max_rows_per_file=4))
    for where, want in (SERVED | SCANNED).items():
        assert ids(ds, where, **BY_INDEX) == ids(ds, where, **BY_SCAN) == want, where
        assert searched(ds, where, **BY_INDEX) == (["x_idx"] if where in SERVED else []), where


@pytest.mark.parametrize("name", SCALARS)
def test_a_label_can_be_of_any_scalar_type(uri, name):
    items = SCALARS[name]
    ds = indexed(pilum.write_dataset(numbered(pa.ListArray.from_arrays([0, 0, 1, len(items)], items)), uri))
    want = [1, 2] if items[0].as_py() in items[1:].to_pylist() else [1]
    for options in (BY_INDEX, BY_SCAN):
        assert ids(ds, "array_has(x, $label)", params={"label": items[0]}, **options) == want
    assert searched(ds, "array_has(x, $label)", params={"label": items[0]}, **BY_INDEX) == ["x_idx"]


@pytest.mark.parametrize(
    ("where", "want"),
    [
        ("array_has(x, 0)", [0, 1]),
        ("array_has(x, 'NaN')", [2, 3]),
        ("array_has_any([0.0], x)", [0, 1]),
        ("array_has_any(x, [0.0, NULL])", [0, 1]),
    ],
)
def test_float_labels_are_equal_as_floats_are(uri, where, want):
    ds = indexed(pilum.write_dataset(numbered([[0.0], [-0.0], [math.nan], [-math.nan], [1.0]]), uri))
    assert ids(ds, where, **BY_INDEX) == ids(ds, where, **BY_SCAN) == want


@pytest.mark.parametrize("name", ["array_contains", "list_has", "list_contains"])
def test_another_name_of_the_function_means_the_same(uri, name):
    ds = indexed(pilum.write_dataset(numbered([[0.0], [-0.0], [1.0]]), uri))
    assert (ids(ds, f"{name}(x, 0)"), searched(ds, f"{name}(x, 0)", **BY_INDEX)) == ([0, 1], ["x_idx"])


def test_a_search_for_labels_reads_no_list(make_dataset):
    ds = indexed(make_dataset(numbered([[f"a{row % 100}", f"b{row % 101}"] for row in range(20_000)])))
    where, params = "array_has_all(x, $labels)", {"labels": ["a7", "b7"]}
    assert ids(ds, where, params=params) == [7, 10_107]
    profile = ds.scanner(columns=[], filter=where, params=params).profile()
    assert (profile["rows"], profile["indexes_used"], profile["data_bytes_read"]) == (2, ["x_idx"], 0)


@pytest.mark.parametrize(("column", "kind", "fitting"), [("id", "LABEL_LIST", "BTREE"), ("x", "BITMAP", "LABEL_LIST")])
def test_a_kind_that_does_not_fit_is_refused_with_those_that_do(uri, column, kind, fitting):
    with pytest.raises(pilum.InvalidInputError, match=f"use {fitting}"):
        pilum.write_dataset(numbered(PAIRS), uri).create_scalar_index(column, kind)
