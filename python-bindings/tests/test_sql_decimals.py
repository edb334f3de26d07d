"""Sums, differences and products of decimals are exact, whether or not their digits fit 64 bits."""

import decimal
import itertools
import operator
from decimal import Decimal

import pilum
import pyarrow as pa
import pytest

NARROW = [0, 1, -7, (1 << 63) - 1, -(1 << 63), None]
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@pytest.fixture(autouse=True)
def exact_arithmetic():
    with decimal.localcontext(decimal.Context(prec=80)):
        yield


def decimals(digits, scale):
    return pa.array(
        [None if each is None else Decimal(each).scaleb(-scale) for each in digits], pa.decimal128(20, scale)
    )


@pytest.mark.parametrize("digits", [NARROW, [*NARROW, 1 << 63], [*NARROW, -(1 << 63) - 1]])
@pytest.mark.parametrize("scales", [(2, 2), (0, 18), (5, 1)])
@pytest.mark.parametrize("sign", OPERATORS)
def test_arithmetic_is_exact(sign, scales, digits):
    left, right = zip(*itertools.product(digits, digits), strict=True)
    table = pa.table({"a": decimals(left, scales[0]), "b": decimals(right, scales[1])})
    want = [None if None in row.values() else OPERATORS[sign](row["a"], row["b"]) for row in table.to_pylist()]
    assert pilum.sql(f"SELECT a {sign} b FROM t", {"t": table}).to_table()[0].to_pylist() == want


def test_a_product_of_too_many_digits_is_an_error():
    table = pa.table({"a": decimals([1, 10**19], 0)})
    with pytest.raises(pilum.InvalidInputError, match="overflow"):
        pilum.sql("SELECT a * a FROM t", {"t": table}).to_table()


def test_a_sum_of_products_may_pass_128_bits_on_its_way():
    large = (1 << 63) - 1
    table = pa.table({"a": decimals([large] * 11, 0), "b": decimals([large] * 5 + [-large] * 5 + [None], 0)})
    totals = pilum.sql("SELECT sum(a * b) AS none, sum(a * (1 - b)) AS some FROM t", {"t": table}).to_table()
    assert totals.to_pylist() == [{"none": 0, "some": 10 * large}]


@pytest.mark.parametrize("data_type", [pa.decimal128(10, -2), pa.decimal128(37, -2), pa.decimal256(50, -2)])
def test_decimals_of_a_negative_scale_have_an_average(data_type):
    table = pa.table({"a": pa.array([Decimal("1E+2"), None, Decimal("4E+2")], data_type)})
    for text in ("SELECT avg(a) FROM t", "SELECT avg(a) OVER () FROM t LIMIT 1", "SELECT avg(DISTINCT a) FROM t"):
        assert pilum.sql(text, {"t": table}).to_table()[0].to_pylist() == [250]
