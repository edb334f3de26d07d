"""Searches for text, with and without an `NGRAM` index."""

import random

import pilum
import pyarrow as pa
import pytest
from support import BY_INDEX, BY_SCAN, ids, numbered, searched

TEXTS = [
    "Haystack",
    "hay",
    "ha",
    "",
    None,
    "100% a_b",
    "1000 axb",
    "c:\\dir\\file",
    "two\nlines",
    "日本語の本",
    "yha hay",
]
SERVED = {
    "contains(x, 'hay')": [1, 10],
    "x LIKE '%stack'": [0],
    "ends_with(x, 'stack')": [0],
    "x ILIKE '%HAY%'": [0, 1, 10],
    "x ILIKE 'HAY'": [1],
    "x LIKE '%hay%yha%'": [],
    "x LIKE '%100% a_b%'": [5, 6],
    r"x LIKE '%100\% a\_b%'": [5],
    "contains(x, '0% a_')": [5],
    r"x LIKE '%\\dir\\%'": [7],
    r"contains(x, '\dir\')": [7],
    "x LIKE '%two_lines%'": [8],
    "contains(x, '本語の')": [9],
    "contains(x, 'stack') OR contains(x, 'lines')": [0, 8],
}
SCANNED = {
    "contains(x, 'ha')": [1, 2, 10],
    "contains(x, '')": [0, 1, 2, 3, 5, 6, 7, 8, 9, 10],
    "x LIKE '%h_y%'": [1, 10],
    "x NOT ILIKE '%hay%'": [2, 3, 5, 6, 7, 8, 9],
    "contains(x, 'hay') IS NOT TRUE": [0, 2, 3, 4, 5, 6, 7, 8, 9],
}
# The letters of each string are one letter in several cases, or look as if they were.
CASES = [
    "kK\u212a",
    "sS\u017f",
    "\u03c3\u03c2\u03a3",
    "iI\u0130\u0131",
    "ß\u1e9e",
    "\u01c4\u01c5\u01c6",
    "\u0390\u1fd3",
]
CASES += ["\ufb05\ufb06", "\u1f80\u1f88", "\u00b5\u03bc\u039c", "\u0345\u03b9\u1fbe", "\U00010400\U00010428"]


def indexed(ds):
    ds.create_scalar_index("x", "NGRAM")
    return ds


@pytest.mark.parametrize("layout", [pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_an_index_gives_the_rows_of_a_scan(uri, layout):
    ds = indexed(pilum.write_dataset(numbered(pa.array(TEXTS, layout)), uri, max_rows_per_file=4))
    for where, want in (SERVED | SCANNED).items():
        assert ids(ds, where, **BY_INDEX) == ids(ds, where, **BY_SCAN) == want, where
        assert searched(ds, where, **BY_INDEX) == (["x_idx"] if where in SERVED else []), where


def test_an_index_loses_no_case_of_a_letter(uri):
    texts = [f"a{letter}b" for letter in "".join(CASES)]
    ds = indexed(pilum.write_dataset(numbered(texts), uri))
    for row, text in enumerate(texts):
        params = {"pattern": f"%{text}%"}
        found = ids(ds, "x ILIKE $pattern", params=params, **BY_INDEX)
        assert row in found
        assert found == ids(ds, "x ILIKE $pattern", params=params, **BY_SCAN), text
        assert ids(ds, "x LIKE $pattern", params=params, **BY_INDEX) == [row]
    assert ids(ds, "x ILIKE '%akb%'", **BY_INDEX) == [0, 1, 2]


def test_a_pattern_built_around_a_parameter_is_served(uri):
    ds = indexed(pilum.write_dataset(numbered(TEXTS), uri))
    where, options = "x LIKE '%' || $part || '%'", {"params": {"part": "stack"}, **BY_INDEX}
    assert (ids(ds, where, **options), searched(ds, where, **options)) == ([0], ["x_idx"])


def test_a_rare_substring_reads_a_few_pages_and_a_common_one_is_scanned(make_dataset):
    rng = random.Random(0)
    texts = [f"line {rng.getrandbits(48):012x}" for _ in range(12_000)]
    texts[7000] = "line with a Needle in it"
    ds = indexed(make_dataset(numbered(texts)))
    where = "x ILIKE '%needle%'"
    assert (ids(ds, where), searched(ds, where)) == ([7000], ["x_idx"])
    search, scan = (ds.scanner(columns=[], filter=where, use_scalar_index=use).profile() for use in (True, False))
    assert search["data_bytes_read"] < scan["data_bytes_read"] / 2
    assert ds.scanner(filter="contains(x, 'thimble')").profile()["data_bytes_read"] == 0
    assert (ds.count_rows("contains(x, 'line')"), searched(ds, "contains(x, 'line')")) == (12_000, [])


def test_a_column_that_is_not_text_is_refused_with_the_kinds_that_fit(uri):
    with pytest.raises(pilum.InvalidInputError, match="use BTREE"):
        pilum.write_dataset(numbered([b"bytes"]), uri).create_scalar_index("x", "NGRAM")
