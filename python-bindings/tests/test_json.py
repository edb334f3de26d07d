"""The JSON functions, and indexes on a JSON path."""

import pilum
import pyarrow as pa
import pytest
from support import BY_INDEX, BY_SCAN, INDEX_KINDS, ids, json_index, numbered, searched

FUNCTIONS = ["json_get_int", "json_get_float", "json_get_string", "json_get_bool", "json_exists"]
PRESENT, ABSENT, MALFORMED = (None, None, None, None, True), (None, None, None, None, False), (None,) * 5
# What each function gives for the path `a`.
DOCUMENTS = {
    '{"a": 1}': (1, 1.0, None, None, True),
    '{"a": 1.0}': (1, 1.0, None, None, True),
    '{"a": 1e2}': (100, 100.0, None, None, True),
    '{"a": -0.0}': (0, 0.0, None, None, True),
    '{"a": 1.5}': (None, 1.5, None, None, True),
    '{"a": 9007199254740993}': (2**53 + 1, 2.0**53, None, None, True),
    '{"a": -9223372036854775808}': (-(2**63), -(2.0**63), None, None, True),
    '{"a": 9223372036854775808}': (None, 2.0**63, None, None, True),
    '{"a": "1"}': (None, None, "1", None, True),
    '{"a": ""}': (None, None, "", None, True),
    '{"\\u0061": "\\u00e9\\u0000"}': (None, None, "é\0", None, True),
    '{"a": true}': (None, None, None, True, True),
    '{"a": false}': (None, None, None, False, True),
    '{"a": "first", "a": 2}': (2, 2.0, None, None, True),
    '{"a": null}': PRESENT,
    '{"a": [1]}': PRESENT,
    '{"a": {"a": 1}}': PRESENT,
    '{"b": {"a": 1}}': ABSENT,
    "[1]": ABSENT,
    "1": ABSENT,
    '{"a": 1': MALFORMED,
    '{"a": 1} {}': MALFORMED,
    '{"a": 1, "b": NaN}': MALFORMED,
    "[" * 100_000: MALFORMED,
    "": MALFORMED,
    None: MALFORMED,
}
# Each condition, and the same in Python on the five results.
CONDITIONS = {
    "json_get_int(x, 'a') = 1": lambda i, f, s, b, e: i == 1,
    "json_get_int(x, 'a') <> 1": lambda i, f, s, b, e: i not in (1, None),
    "json_get_int(x, 'a') < 1.5": lambda i, f, s, b, e: i is not None and i < 1.5,
    "json_get_int(x, 'a') IS NULL": lambda i, f, s, b, e: i is None,
    "json_get_float(x, 'a') IN (0, 1, 1.5)": lambda i, f, s, b, e: f in (0, 1, 1.5),
    "json_get_float(x, 'a') = 9007199254740992": lambda i, f, s, b, e: f == 2.0**53,
    "NOT json_get_float(x, 'a') <= 1": lambda i, f, s, b, e: f is not None and f > 1,
    "json_get_string(x, 'a') = '1'": lambda i, f, s, b, e: s == "1",
    "json_get_string(x, 'a') LIKE 'é%'": lambda i, f, s, b, e: s == "é\0",
    "json_get_string(x, 'a') IS DISTINCT FROM ''": lambda i, f, s, b, e: s != "",
    "json_get_bool(x, 'a')": lambda i, f, s, b, e: b is True,
    "json_get_bool(x, 'a') IS NOT TRUE": lambda i, f, s, b, e: b is not True,
    "json_exists(x, 'a')": lambda i, f, s, b, e: e is True,
    "NOT json_exists(x, 'a')": lambda i, f, s, b, e: e is False,
    "json_exists(x, 'a') IS NULL": lambda i, f, s, b, e: e is None,
    "json_get_int(x, 'a') = 2 OR json_get_string(x, '$.a') = '1'": lambda i, f, s, b, e: i == 2 or s == "1",
    "json_get_float(x, 'a') > 0 AND json_get_int(x, 'a') IS NULL": lambda i, f, s, b, e: i is None and (f or 0) > 0,
}


@pytest.mark.parametrize("data_type", [pa.string(), pa.large_string(), pa.string_view(), pa.json_()], ids=str)
def test_each_function_gives_its_own_type_or_null(uri, data_type):
    ds = pilum.write_dataset(numbered(pa.array(list(DOCUMENTS), data_type)), uri)
    got = ds.to_table({name: f"{name}(x, 'a')" for name in FUNCTIONS}).to_pylist()
    assert [tuple(row.values()) for row in got] == list(DOCUMENTS.values())


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_an_index_on_a_path_of_mixed_types_gives_what_the_functions_do(uri, kind):
    ds = pilum.write_dataset(numbered(list(DOCUMENTS)), uri, max_rows_per_file=10)
    ds.create_scalar_index("x", json_index(kind, "a"))
    for where, passes in CONDITIONS.items():
        want = [row for row, results in enumerate(DOCUMENTS.values()) if passes(*results)]
        assert ids(ds, where, **BY_INDEX) == ids(ds, where, **BY_SCAN) == ids(ds, where) == want, where
        assert ds.scanner(filter=where, **BY_INDEX).count_rows() == len(want), where
        if kind != "BLOOMFILTER" or where in ("json_get_int(x, 'a') = 1", "json_get_string(x, 'a') = '1'"):
            assert searched(ds, where, **BY_INDEX) == ["x_a_idx"], where


@pytest.mark.parametrize(
    ("path", "value"),
    [("a.b", 1), ("$.a.b", 1), ("a.c[1].d", 3), ("$['a']['c'][0]", 2), ('"a.b"', 4), ("a.c[2]", None), ("A.b", None)],
)
def test_a_path_goes_through_objects_and_arrays(uri, path, value):
    ds = pilum.write_dataset({"x": ['{"a": {"b": 1, "c": [2, {"d": 3}]}, "a.b": 4}']}, uri)
    assert ds.to_table({"v": "json_get_int(x, $path)"}, params={"path": path})["v"].to_pylist() == [value]


def test_each_path_routes_to_its_own_index(make_dataset):
    ds = make_dataset(numbered([f'{{"a": {row * 7 % 5000}, "b": {{"c": "k{row}"}}}}' for row in range(5000)]))
    ds.create_scalar_index("x", "BTREE", name="text")
    ds.create_scalar_index("x", json_index("BLOOMFILTER", "a"), name="a_bloom")
    ds.create_scalar_index("x", json_index("BTREE", "a"), name="a")
    ds.create_scalar_index("x", json_index("BTREE", "$['b'].c"), name="c")
    for where, rows, indexes in [
        ("json_get_int(x, 'a') BETWEEN 7 AND 7.5 OR json_get_int(x, 'a') > 5000", [1], ["a"]),
        ("json_get_string(x, 'b.c') = 'k9'", [9], ["c"]),
        ("json_get_string(x, 'c') = 'k9'", [], []),
    ]:
        assert (ids(ds, where), searched(ds, where)) == (rows, indexes), where
    count = ds.scanner(columns=[], filter="json_get_int(x, 'a') < 10").profile()
    assert (count["rows"], count["data_bytes_read"]) == (10, 0)


def test_appended_documents_are_found_whether_or_not_they_were_indexed(uri):
    ds = pilum.write_dataset(numbered(['{"a": 1}']), uri)
    ds.create_scalar_index("x", json_index("BITMAP", "a"))
    for rows in (10_000, 2):
        ds = pilum.write_dataset(numbered(['{"a": 1}', '{"a": "1"}'] * (rows // 2)), uri, mode="append")
    (index,) = ds.describe_indices()
    assert (index.details, index.num_unindexed_rows) == ({"path": "$.a"}, 2)
    assert len(ids(ds, "json_get_int(x, 'a') = 1", **BY_INDEX)) == 5002


def test_an_index_never_replaces_that_of_another_path_by_its_default_name(uri):
    ds = pilum.write_dataset({"x": ["{}"]}, uri)
    for path in ("a[0]", "a.0", "$.a[0]"):
        ds.create_scalar_index("x", json_index("BTREE", path))
    with pytest.raises(pilum.InvalidInputError, match="another name"):
        ds.create_scalar_index("x", json_index("BTREE", "a_0"))
    assert sorted(index.details["path"] for index in ds.describe_indices()) == ["$.a.0", "$.a[0]"]


@pytest.mark.parametrize("call", ["x, 'a..b'", "x, 'a[-1]'", "x, 'a.*'", "x, ''", "x, x", "x", "id, 'a'"])
def test_a_bad_call_is_refused(uri, call):
    ds = pilum.write_dataset(numbered(["{}"]), uri)
    with pytest.raises(pilum.InvalidInputError, match=r"JSON|path"):
        ds.count_rows(f"json_get_int({call}) = 1")


@pytest.mark.parametrize("kind", ["NGRAM", "LABEL_LIST", "RTREE"])
def test_a_kind_that_cannot_serve_a_path_is_refused_with_those_that_can(uri, kind):
    ds = pilum.write_dataset(numbered(['{"a": "text"}']), uri)
    with pytest.raises(pilum.InvalidInputError, match="BTREE"):
        ds.create_scalar_index("x", json_index(kind, "a"))


def test_an_index_on_a_path_needs_a_column_of_text(uri):
    with pytest.raises(pilum.InvalidInputError, match="id"):
        pilum.write_dataset(numbered(["{}"]), uri).create_scalar_index("id", json_index("BTREE", "a"))
