"""A PyArrow expression selects the rows that it selects in PyArrow."""

import functools
import math
import operator
from datetime import date
from decimal import Decimal

import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support import ids, orders

NAN, INF = math.nan, math.inf
TABLE = pa.table(
    {
        "id": range(10),
        "int": pa.array([0, 1, 2, None, -7, 7, 100, None, 3, -1], pa.int32()),
        "double": [0.0, -0.0, NAN, NAN, None, 0.1, INF, -INF, 3.0, None],
        "single": pa.array([-0.0, 0.1, NAN, 0.7, NAN, 0.1, INF, None, 0.0, -INF], pa.float32()),
        "price": pa.array([Decimal(n) / 4 for n in range(9)] + [None], pa.decimal128(9, 2)),
        "text": ["ab", "Abc", "a%", "a_c", "", None, "b\\a", "it's", "É\nb", "cab"],
        "kind": pa.array(["x", "y", None, "x", "z"] * 2).dictionary_encode(),
        "flag": [True, False, None, True, False] * 2,
        "at": pa.array([hours * 3600 for hours in range(19, 28)] + [None], pa.timestamp("s", "Asia/Tokyo")),
        "s": [{"v": 1, "t": {"w": NAN}}, {"v": None, "t": None}, None, {"v": 4, "t": {"w": 2.0}}, None] * 2,
        'odd "name".$p0': range(10, 0, -1),
    }
)
integer, double, single, price, text, kind, flag, at = map(pc.field, TABLE.column_names[1:9])
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def compared(left, *others):
    sides = [other if isinstance(other, pc.Expression) else pc.scalar(other) for other in others]
    return [compare(a, b) for side in sides for compare in COMPARISONS for a, b in [(left, side), (side, left)]]


def matched(function, *patterns):
    return [function(text, pattern, ignore_case=ignore) for pattern in patterns for ignore in (False, True)]


EXPRESSIONS = {
    "integers": compared(integer, 2, 1.5, 2**40, NAN, pa.scalar(None, pa.int32())),
    "doubles": compared(double, 0, 0.1, NAN, INF, -INF, Decimal("3.0")),
    "singles": compared(single, 0, 0.1, 0.7, pa.scalar(0.1, pa.float32()), 1e300, 1e-300, NAN),
    "decimals": compared(price, Decimal("0.5"), Decimal("0.501"), 0.75),
    "two columns": compared(double, single, integer, double, price) + compared(integer, pc.field("id")),
    "text": compared(text, "ab", "it's") + compared(kind, "y"),
    "times": compared(at, pa.scalar(21 * 3_600_000 + 5, pa.timestamp("ms", "Asia/Tokyo")), date(1970, 1, 2)),
    "logic": [
        flag,
        ~flag,
        flag & (integer > 0),
        flag | (double > 0),
        (flag | (integer > 2)) & ~((double < 1) | (text == "ab")),
        (integer > 0) == flag,
        (double > 0).is_null(),
        pc.scalar(True),
        flag & pc.scalar(pa.scalar(None, pa.bool_())),
        pc.scalar(NAN) > pc.scalar(1.0),
    ],
    "nulls": [
        test
        for column in (integer, double, single)
        for test in (column.is_null(), column.is_null(nan_is_null=True), column.is_valid(), column.is_nan())
    ],
    "sets": [
        *(integer.isin(members) for members in ([], [None], [1, 7], [1, None], [2.0, 2.5], [2**40, 3], ["7"])),
        *(column.isin([member]) for column in (double, single) for member in (0.0, -0.0, 0.1, NAN, 3, None)),
        double.isin([0.0, -0.0, None]),
        integer.isin(range(3, 3000)),
        pc.is_in(integer, pa.array([1, None]), skip_nulls=True),
        text.isin(["", "it's"]),
        kind.isin(["x", None]),
        flag.isin([False]),
    ],
    "names": [
        pc.field("s", "v") > 1,
        pc.field("s", "v").is_null(),
        pc.field("s", "t", "w") > 1,
        pc.field("s").is_valid(),
        pc.field('odd "name".$p0') < 3,
    ],
    "patterns": [
        *matched(pc.starts_with, "a", "a%", "a_", "b\\", "é", ""),
        *matched(pc.ends_with, "b", "%"),
        *matched(pc.match_substring, "AB", "_", "\\"),
        *matched(pc.match_like, "a%", "a_c", "a\\_c", "%\\%", "__b"),
    ],
    "arithmetic": [
        integer + 1 > 2,
        integer / 2 == -3,
        integer - (pc.field("id") - 3) * 2 < 0,
        double * 2 > 1,
        double + single >= 0.2,
        integer > pc.scalar(1) + pc.scalar(1),
    ],
    "casts": [
        integer.cast(pa.int64()) > 2,
        integer.cast(pa.float64()) / 2 == 3.5,
        single.cast(pa.float64()) > 0.1,
        kind.cast(pa.string()) == "x",
        integer == pc.scalar("7").cast(pa.int32()),
    ],
}


@pytest.fixture(scope="module", params=[False, True], ids=["scanned", "indexed"])
def ds(request, tmp_path_factory):
    ds = pilum.write_dataset(TABLE, tmp_path_factory.mktemp("expressions") / "dataset", max_rows_per_file=6)
    for column in ["int", "double", "single", "price", "text", "kind", "at", "s.v"] if request.param else []:
        ds.create_scalar_index(column, "BTREE")
    return ds


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_an_expression_and_its_negation_agree_with_pyarrow(ds, topic):
    for expression in EXPRESSIONS[topic]:
        for where in (expression, ~expression):
            assert ids(ds, where, use_scalar_index="always") == TABLE.filter(where)["id"].to_pylist(), str(where)


def test_long_chains_are_not_nested(ds):
    keys = range(7, 1507)
    assert ids(ds, functools.reduce(operator.or_, [pc.field("id") == key for key in keys])) == [7, 8, 9]
    rightward = functools.reduce(lambda chain, link: link & chain, [pc.field("id") != key for key in keys])
    assert ids(ds, rightward) == list(range(7))
    assert ids(ds, functools.reduce(lambda where, _: ~where, range(1000), flag)) == [0, 3, 5, 8]


def test_common_expressions_use_an_index(uri):
    table = orders(200)
    ds = pilum.write_dataset(table, uri)
    cases = {
        "code": pc.field("code").isin([5, 150]),
        "amount": pc.field("amount") > 0.9,
        "note": pc.starts_with(pc.field("note"), "note-a"),
    }
    for column, where in cases.items():
        ds.create_scalar_index(column, "BTREE")
        profile = ds.scanner(filter=where, use_scalar_index="always").profile()
        assert profile["indexes_used"] == [f"{column}_idx"]
        assert profile["rows"] == ds.count_rows(where) == table.filter(where).num_rows


@pytest.mark.parametrize(
    ("expression", "culprit"),
    [
        (pc.utf8_length(text) > 1, "utf8_length"),
        (pc.xor(flag, flag), "xor"),
        (pc.add(integer, 1) > 0, "add"),
        (single * 2 > 1, "multiply"),
        (double.cast(pa.int64()) == 3, "cast"),
        (pc.match_like(text, "b\\a"), "match_like"),
        (pc.field(0) == 1, "field_ref"),
    ],
)
def test_what_sql_would_read_otherwise_is_refused_by_name(ds, expression, culprit):
    with pytest.raises(pilum.UnsupportedError, match=f"{culprit}.*SQL text"):
        ids(ds, expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [(pc.field("duble") > 1, '"duble".*"double"'), (pc.field("s", "u") > 1, '"s.u"'), (integer + 1, "true or false")],
)
def test_a_bad_expression_is_invalid_input(ds, expression, message):
    with pytest.raises(pilum.InvalidInputError, match=message):
        ids(ds, expression)
