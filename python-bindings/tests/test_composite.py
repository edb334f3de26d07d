"""A btree on several columns: what it serves, how it is chosen, and what it goes through."""

import itertools
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pilum
import pyarrow as pa
import pytest
from pilum.errors import InvalidInputError
from support import BY_INDEX, BY_SCAN, ids, searched


def visits(start, stop):
    """`who`, `day` and `page` are in no order, so statistics prune nothing."""
    rng, rows = np.random.default_rng(start), stop - start

    def column(values):
        return pa.array(rng.integers(0, values, rows), pa.int32(), mask=rng.random(rows) < 0.01)

    return pa.table({"id": range(start, stop), "who": column(50), "day": column(100), "page": column(4)})


@pytest.fixture
def ds(make_dataset):
    ds = make_dataset(visits(0, 6000), rows_per_file=2000)
    ds.create_scalar_index(["who", "day", "page"], "BTREE", name="key")
    return ds


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    ds = pilum.write_dataset(visits(0, 60_000), tmp_path_factory.mktemp("rivals"))
    for columns, kind, name in [("who", "BITMAP", "whos"), ("day", "BTREE", "days"), (["who", "day"], "BTREE", "key")]:
        ds.create_scalar_index(columns, kind, name=name)
    return ds


def assert_served(ds, where, name="key", **options):
    assert ids(ds, where, **BY_INDEX, **options) == ids(ds, where, **BY_SCAN, **options) != [], where
    assert searched(ds, where, **BY_INDEX, **options) == [name], where


def test_lists_on_a_prefix_and_any_comparison_on_the_next_column_read_no_data(ds):
    for where in [
        "who = 7",
        "who > 47",
        "who IS NULL",
        "who = 7 AND day <> 3",
        "day < 30 AND who = 7",
        "who IN (7, 9) AND day BETWEEN 10 AND 30",
        "who = 7 AND day IS NOT NULL",
        "who IS NULL AND (day < 50 OR day IS NULL)",
        "who IN (1, 2, 3) AND day IN (4, 5, 6, 7) AND page >= 1",
        "(who = 1 AND day < 20) OR (who = 2 AND day > 80)",
    ]:
        assert_served(ds, where)
        assert ds.scanner([], where, **BY_INDEX).profile()["data_bytes_read"] == 0, where


def test_columns_after_a_range_or_a_gap_are_checked_on_the_rows(ds):
    for where in ["who > 40 AND day = 3", "who = 7 AND page = 1", "who = 7 AND day > 50 AND page = 1"]:
        assert_served(ds, where)


def test_a_later_column_alone_is_not_served_and_the_plan_says_why(ds):
    assert searched(ds, "day = 3 AND page = 1", **BY_INDEX) == []
    reason = "key: passed over, needs an equality or a short IN on each earlier column of (who, day, page)"
    assert reason in ds.scanner(filter="day = 3").explain_plan()


def test_it_wins_over_the_indexes_of_its_columns_where_it_serves_both(rivals):
    where = "who = 7 AND day > 90"
    assert (searched(rivals, where), ids(rivals, where)) == (["key"], ids(rivals, where, **BY_SCAN))
    plan = rivals.scanner(["id"], where).explain_plan()
    for reason in ["key: chosen together with who", "whos: passed over, key costs", "days: passed over, key costs"]:
        assert reason in plan


def test_it_loses_to_a_more_selective_index_on_a_later_column(rivals):
    where = "who >= 1 AND day = 3"
    assert searched(rivals, where) in (["days"], [])
    assert "key: passed over" in rivals.scanner(["id"], where).explain_plan()


def test_a_list_of_rows_is_one_search_that_reads_no_data(rivals):
    pairs = [(who, who * 7 % 100) for who in range(30)]
    want = [row["id"] for row in rivals.to_table().to_pylist() if (row["who"], row["day"]) in set(pairs)]
    swapped = ", ".join(f"({day}, {who})" for who, day in pairs)
    for where, params in [("(who, day) IN ($pairs)", {"pairs": pairs}), (f"(day, who) IN ({swapped})", None)]:
        assert ids(rivals, where, params=params) == ids(rivals, where, params=params, **BY_SCAN) == want
        profile = rivals.scanner([], where, params=params).profile()
        assert (profile["indexes_used"], profile["data_bytes_read"]) == (["key"], 0)


@pytest.mark.parametrize(
    ("where", "params", "want"),
    [
        ("(a, b) IN ((1, 1), (2, NULL))", None, [0]),
        ("(a, b) NOT IN ((1, 1))", None, [1, 3, 4]),
        ("(a, b) NOT IN ((1, NULL))", None, [3, 4]),
        ("((a, b) IN ((1, 1))) IS NULL", None, [2, 5]),
        ("(a, b) IN ((1.0, 2), (1.5, 1), (2, 1e30), (300, 1))", None, [1]),
        ("(a, b) NOT IN ((1.5, 1))", None, [0, 1, 2, 3, 4]),
        ("(a, b) IN ((1, 1), (1, 2)) AND b > 1", None, [1]),
        ("(a, a) IN ((1, 2), (2, 2))", None, [3, 4]),
        ("(a + 1, b) IN ((2, 2))", None, [1]),
        ("(a, b) IN ((b, a))", None, [0]),
        ("(a, b) IN ($rows)", {"rows": [(1, 2), (1, 2), (2, None)]}, [1]),
        ("(a, b) IN ($rows)", {"rows": []}, []),
        ("(a, b) NOT IN ($rows)", {"rows": []}, [0, 1, 2, 3, 4, 5]),
        ("(a, b) IN (($a, $b))", {"a": 2, "b": 1}, [3]),
    ],
)
def test_a_list_of_rows_means_what_its_equalities_do(uri, where, params, want):
    rows = {"id": range(6), "a": pa.array([1, 1, 1, 2, 2, None], pa.int8()), "b": [1, 2, None, 1, None, 1]}
    ds = pilum.write_dataset(rows, uri)
    ds.create_scalar_index(["a", "b"], "BTREE")
    assert ids(ds, where, params=params, **BY_INDEX) == ids(ds, where, params=params, **BY_SCAN) == want


def test_lists_whose_product_is_too_long_still_give_their_rows(ds):
    params = {"whos": list(range(0, 600, 2)), "days": list(range(0, 900, 3))}
    assert_served(ds, "who IN ($whos) AND day IN ($days)", params=params)


KEY_VALUES = {
    "text": (pa.string(), ["", "\0", "a", "a\0", "a\0b", "a\1", "ab", "é"]),
    "long text": (pa.large_string(), ["x" * 3000, "x" * 3000 + "a", "x" * 3000 + "b", "y"]),
    "bytes": (pa.binary(), [b"", b"\0", b"\0\xff", b"\1", b"\xff", b"\xff\xff"]),
    "fixed bytes": (pa.binary(2), [b"\0\0", b"\0\xff", b"\xff\xff"]),
    "dictionary": (pa.dictionary(pa.int8(), pa.string()), ["", "a", "ab"]),
    "int64": (pa.int64(), [-(2**63), -1, 0, 255, 2**63 - 1]),
    "uint8": (pa.uint8(), [0, 254, 255]),
    "float": (pa.float32(), [-math.inf, -1.5, 0.0, math.inf, math.nan]),
    "bool": (pa.bool_(), [False, True]),
    "decimal": (pa.decimal256(50, 1), [Decimal("-1e45"), Decimal("0.1"), Decimal("1e45")]),
    "date": (pa.date32(), [date(1, 1, 1), date(1970, 1, 1), date(9999, 12, 31)]),
    "timestamp": (pa.timestamp("ms"), [datetime(1969, 12, 31), datetime(2024, 1, 1)]),
    "time": (pa.time64("us"), [time(0), time(23, 59, 59, 999_999)]),
    "duration": (pa.duration("s"), [timedelta(-1), timedelta(0), timedelta(1)]),
}


@pytest.mark.parametrize(("data_type", "values"), KEY_VALUES.values(), ids=KEY_VALUES)
def test_no_value_runs_into_its_neighbour_or_the_next_column(uri, data_type, values):
    ranks = list(itertools.product([*range(len(values)), None], repeat=2))
    a, b = (pa.array([None if n is None else values[n] for n in side], data_type) for side in zip(*ranks, strict=True))
    ds = pilum.write_dataset({"id": range(len(ranks)), "a": a, "b": b}, uri)
    ds.create_scalar_index(["a", "b"], "BTREE")

    for rank, value in enumerate(values):
        for where, holds in {
            "a = $v": lambda a, b, v: a == v,
            "a > $v": lambda a, b, v: a is not None and a > v,
            "a = $v AND b <= $v": lambda a, b, v: a == v and b is not None and b <= v,
            "a = $v AND b > $v": lambda a, b, v: a == v and b is not None and b > v,
            "a IS NULL AND b = $v": lambda a, b, v: a is None and b == v,
            "(a, b) IN (($v, $v))": lambda a, b, v: a == b == v,
        }.items():
            want = [row for row, pair in enumerate(ranks) if holds(*pair, rank)]
            assert ids(ds, where, params={"v": value}, **BY_INDEX) == want, (where, value)


def test_a_prefix_of_text_is_a_range_on_either_column(uri):
    a, b = zip(*itertools.product(["a", "a\0", "ab", "b", None], repeat=2), strict=True)
    ds = pilum.write_dataset({"id": range(25), "a": list(a), "b": list(b)}, uri)
    ds.create_scalar_index(["a", "b"], "BTREE", name="key")
    assert_served(ds, "a LIKE 'a%'")
    assert_served(ds, "a = 'a' AND b LIKE 'a%'")


def test_fields_of_a_struct_can_be_its_columns(uri):
    places = [None, {"x": 1, "y": 2}, {"x": 1, "y": None}, {"x": None, "y": 2}]
    ds = pilum.write_dataset({"id": range(4), "at": places}, uri)
    ds.create_scalar_index(["at.x", "at.y"], "BTREE", name="key")
    for where in ["at.x = 1 AND at.y = 2", "at.x IS NULL AND at.y IS NULL", "(at.x, at.y) IN ((1, 2), (3, 4))"]:
        assert_served(ds, where)


def test_it_follows_changes_of_rows_and_upkeep(ds):
    for change in [
        lambda: ds.insert(visits(6000, 9000)),
        lambda: ds.delete("id % 3 = 0"),
        lambda: ds.update({"day": "99 - day"}, "who = 7"),
        ds.optimize.optimize_indices,
        ds.optimize.compact_files,
        lambda: ds.optimize.cluster(["page"]),
        lambda: ds.optimize.optimize_indices(retrain=True),
    ]:
        change()
        assert_served(ds, "who = 7 AND day < 30")
    [index] = ds.describe_indices()
    assert (index.field_names, index.num_segments, index.num_unindexed_rows) == (["who", "day", "page"], 1, 0)
    ds.validate()


@pytest.mark.parametrize("column", ["who", "day"])
@pytest.mark.parametrize("wider", [pa.int64(), pa.float64()], ids=str)
def test_it_follows_a_column_that_is_widened_and_renamed(ds, column, wider):
    where = "who = 7 AND day < 30"
    want = ids(ds, where)
    ds.alter_columns({"path": column, "name": "other", "data_type": wider})
    assert ids(ds, where.replace(column, "other"), **BY_INDEX) == want
    ds.insert(ds.to_table(limit=500))
    ds.optimize.optimize_indices(retrain=True)
    assert_served(ds, where.replace(column, "other"))


@pytest.mark.parametrize("column", ["who", "page"])
def test_it_goes_with_any_of_its_columns(ds, column):
    ds.drop_columns(column)
    assert ds.describe_indices() == []


def test_each_order_of_the_columns_is_an_index_of_its_own(uri):
    ds = pilum.write_dataset(visits(0, 100), uri)
    for columns in (["who", "day"], ["day", "who"], ["who"], ["who", "day"]):
        ds.create_scalar_index(columns, "BTREE")
    assert sorted(index.name for index in ds.describe_indices()) == ["day_who_idx", "who_day_idx", "who_idx"]


def test_a_default_name_does_not_replace_an_index_on_other_columns(uri):
    ds = pilum.write_dataset({"a": [1], "b": [2], "a_b": [3]}, uri)
    ds.create_scalar_index("a_b", "BTREE")
    ds.create_scalar_index(["a", "b"], "BTREE")
    assert sorted(index.field_names for index in ds.describe_indices()) == [["a", "b"], ["a_b"]]


def test_a_merge_on_its_columns_matches_whole_rows(uri):
    ds = pilum.write_dataset({"a": np.arange(5000) % 50, "b": np.arange(5000) // 50, "n": [0] * 5000}, uri)
    ds.create_scalar_index(["a", "b"], "BTREE")
    merge = ds.merge_insert(["b", "a"]).when_matched_update_all().when_not_matched_insert_all()
    counts = merge.execute({"a": [1, 2, 50], "b": [2, 1, 1], "n": [1, 2, 3]})
    assert (counts["num_updated_rows"], counts["num_inserted_rows"]) == (2, 1)
    assert ds.to_table(filter="n > 0", order_by="n").to_pydict() == {"a": [1, 2, 50], "b": [2, 1, 1], "n": [1, 2, 3]}


@pytest.mark.parametrize(
    ("columns", "kind", "cause"),
    [
        ([], "BTREE", "at least one column"),
        (["who", "who"], "BTREE", "who"),
        (["who", "dya"], "BTREE", 'did you mean "day"'),
        (["who", "tags"], "BTREE", "tags"),
        (["who", "day"], "BITMAP", "BTREE"),
        (["who", 3], "BTREE", "column"),
    ],
)
def test_a_key_that_cannot_be_is_refused(uri, columns, kind, cause):
    ds = pilum.write_dataset({"who": [1], "day": [2], "tags": [[3]]}, uri)
    with pytest.raises(InvalidInputError, match=cause):
        ds.create_scalar_index(columns, kind)
    assert ds.latest_version == 1


def test_rows_of_another_width_are_refused(rivals):
    with pytest.raises(InvalidInputError, match="a row of 2 values with one of 3"):
        rivals.to_table(filter="(who, day) IN ((1, 2), (1, 2, 3))")
