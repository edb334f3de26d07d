"""PyArrow filter expressions as SQL text that selects the same rows."""

from __future__ import annotations

import contextlib
import difflib
import math
import re
import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ._sql_text import MIRRORED, TEXT_TYPES, quoted
from .errors import InvalidInputError, UnsupportedError

_COMPARISONS = {"equal": "=", "not_equal": "<>", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
# The SQL function, and the LIKE pattern that stands in for it when case is ignored.
_MATCHES = {
    "starts_with": ("starts_with", "{}%"),
    "ends_with": ("ends_with", "%{}"),
    "match_substring": ("contains", "%{}%"),
}
_MATCH_NULLS, _SKIP_NULLS = 0, 1


def to_sql(expression: pc.Expression, schema: pa.Schema) -> tuple[str, dict[str, object]]:
    """The filter `expression` over `schema` as SQL text, and the values of its parameters."""
    try:
        _, (serialized,) = expression.__reduce__()
    except pa.ArrowNotImplementedError as error:
        raise _unsupported(f"this construct ({error})") from error
    values = pa.ipc.open_file(serialized).get_batch(0)
    translator = _Translator()
    calls: list[tuple[list[_Term], dict[str, Any]]] = [([], {})]
    tokens = _tokens(serialized.to_pybytes())
    for kind, text in tokens:
        operands, options = calls[-1]
        if kind == "call":
            calls.append(([], {}))
        elif kind == "end":
            calls.pop()
            outer_operands, _ = calls[-1]
            outer_operands.append(translator.call(text, operands, options))
        elif kind == "options":
            options.update(values.column(int(text))[0].items())
        elif kind == "literal":
            operands.append(_constant(values.column(int(text))[0]))
        elif kind == "field_ref":
            operands.append(_column([text], schema))
        elif kind == "nested_field_ref":
            operands.append(_column([next(tokens)[1] for _ in range(int(text))], schema))
        else:
            raise _unsupported(f'a node of the kind "{kind}"')
    roots, _ = calls[0]
    return translator.text(_condition(roots[0])), translator.params


def _tokens(file: bytes) -> Iterator[tuple[str, str]]:
    """The schema metadata of an Arrow IPC file, which lists a pickled expression's nodes in prefix order.

    Its keys repeat and PyArrow offers it only as a dict, so this reads the footer's flatbuffer.
    """

    def number(at: int, form: str = "<i") -> int:
        return int(struct.unpack_from(form, file, at)[0])

    def follow(at: int) -> int:
        return at + number(at)

    def member(table: int, index: int) -> int:
        return follow(table + number(table - number(table) + 4 + 2 * index, "<H"))

    def string(at: int) -> str:
        return file[at + 4 : at + 4 + number(at)].decode()

    footer_end = len(file) - len(b"ARROW1") - 4
    footer = follow(footer_end - number(footer_end))
    pairs = member(member(footer, 1), 2)  # Footer.schema.custom_metadata
    for index in range(number(pairs)):
        pair = follow(pairs + 4 + 4 * index)
        yield string(member(pair, 0)), string(member(pair, 1))


@dataclass
class _Term:
    """A translated subexpression: a constant, or SQL text."""

    type: pa.DataType
    parts: deque[str]
    """The text, or the links of an AND or OR chain, which stay apart so that a long chain grows in linear time."""
    operator: str = ""
    """The outermost operator; empty if the text never needs parentheses."""
    value: pa.Scalar | None = None
    negates: _Term | None = None


def _sql(text: str, operator: str = "", data_type: pa.DataType | None = None) -> _Term:
    return _Term(pa.bool_() if data_type is None else data_type, deque([text]), operator)


def _constant(value: pa.Scalar) -> _Term:
    if types.is_dictionary(value.type):
        value = value.value if value.is_valid else pa.scalar(None, value.type.value_type)
    return _Term(value.type, deque(), value=value)


def _column(path: list[str], schema: pa.Schema) -> _Term:
    fields = list(schema)
    for depth, name in enumerate(path, 1):
        found = [field.type for field in fields if field.name == name]
        if not found:
            near = difflib.get_close_matches(name, [field.name for field in fields], 1)
            advice = f'; did you mean "{near[0]}"?' if near else ""
            raise InvalidInputError(f'no column "{".".join(path[:depth])}" in the filter{advice}')
        data_type = found[0].storage_type if isinstance(found[0], pa.BaseExtensionType) else found[0]
        if types.is_dictionary(data_type) or types.is_run_end_encoded(data_type):
            data_type = data_type.value_type
        fields = list(data_type) if types.is_struct(data_type) else []
    return _sql(".".join(quoted(name) for name in path), data_type=data_type)


def _condition(term: _Term) -> _Term:
    if term.type not in (pa.bool_(), pa.null()):
        raise InvalidInputError(f"the filter has a value of type {term.type} where it needs true or false")
    return term


def _unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"a PyArrow filter cannot use {what}; give the filter as SQL text instead")


class _Translator:
    """Builds terms from the leaves up, and collects the parameters that they use."""

    def __init__(self) -> None:
        self.params: dict[str, object] = {}

    def bind(self, value: object) -> str:
        name = f"p{len(self.params)}"
        self.params[name] = value if isinstance(value, pa.Scalar | pa.Array) else pa.scalar(value)
        return f"${name}"

    def text(self, term: _Term) -> str:
        return f" {term.operator} ".join(term.parts) if term.value is None else self.bind(term.value)

    def operand(self, term: _Term) -> str:
        return f"({self.text(term)})" if term.operator else self.text(term)

    def call(self, name: str, operands: list[_Term], options: dict[str, Any]) -> _Term:
        constants = [operand.value for operand in operands if operand.value is not None]
        term = None
        if name in ("and_kleene", "or_kleene"):
            term = self.chain(name.removesuffix("_kleene").upper(), *operands)
        elif name == "invert":
            term = self.negate(*operands)
        elif name in _COMPARISONS or name.removesuffix("_checked") in _ARITHMETIC:
            if len(constants) == len(operands):
                term = _constant(self.evaluate(name, constants))
            elif name in _COMPARISONS:
                term = self.compare(_COMPARISONS[name], *operands)
            else:
                term = self.arithmetic(name, *operands)
        elif name == "if_else":
            term = self.if_else(*operands)
        elif name == "is_valid":
            term = self.is_valid(*operands)
        elif name == "is_null":
            term = self.is_null(operands[0], "nan_is_null" in options and options["nan_is_null"].as_py())
        elif name == "is_nan":
            term = self.is_nan(*operands)
        elif name == "is_in":
            term = self.is_in(operands[0], options["value_set"].values, options["null_matching_behavior"].as_py())
        elif name in _MATCHES or name == "match_like":
            term = self.match(name, operands[0], options["pattern"].as_py(), options["ignore_case"].as_py())
        elif name == "cast":
            term = self.cast(operands[0], options)
        if term is None:
            raise _unsupported(f'"{name}" on ({", ".join(str(operand.type) for operand in operands)})')
        return term

    @staticmethod
    def evaluate(name: str, constants: list[pa.Scalar], options: pc.FunctionOptions | None = None) -> pa.Scalar:
        try:
            return pc.call_function(name, constants, options)
        except pa.ArrowException as error:
            raise InvalidInputError(f'"{name}" fails on the constants in the filter: {error}') from error

    def chain(self, operator: str, left: _Term, right: _Term) -> _Term:
        def links(term: _Term) -> deque[str]:
            if _condition(term).operator == operator:
                return term.parts
            return deque([self.operand(term) if term.operator in ("AND", "OR") else self.text(term)])

        first, second = links(left), links(right)
        if len(first) < len(second):
            second.extendleft(reversed(first))
            return _Term(pa.bool_(), second, operator)
        first.extend(second)
        return _Term(pa.bool_(), first, operator)

    def negate(self, term: _Term) -> _Term:
        if term.negates is not None:
            return term.negates
        text = f"NOT {self.operand(_condition(term))}"
        return _Term(pa.bool_(), deque([text]), "NOT", negates=term)

    def if_else(self, test: _Term, then: _Term, otherwise: _Term) -> _Term | None:
        """Only a choice between conditions by a test for null, which is how DuckDB spells `IN`."""
        if test.operator != "IS" or not then.type == otherwise.type == pa.bool_():
            return None
        return self.chain("OR", self.chain("AND", test, then), self.chain("AND", self.negate(test), otherwise))

    def binary(self, left: _Term, operator: str, right: _Term | float) -> _Term:
        other = self.operand(right) if isinstance(right, _Term) else self.bind(right)
        return _sql(f"{self.operand(left)} {operator} {other}", operator)

    def unless_null(self, term: _Term, answer: bool) -> _Term:
        """`answer` for every value of `term`, and null for a null."""
        return self.binary(term, "=" if answer else "<>", term)

    def widen(self, term: _Term, data_type: pa.DataType) -> _Term:
        """`term` as float64 or int64."""
        if term.value is not None:
            return _constant(self.evaluate("cast", [term.value], pc.CastOptions(data_type, allow_float_truncate=True)))
        if term.type == data_type:
            return term
        sql_type = "BIGINT" if data_type == pa.int64() else "DOUBLE"
        return _sql(f"CAST({self.text(term)} AS {sql_type})", data_type=data_type)

    def compare(self, operator: str, left: _Term, right: _Term) -> _Term:
        if left.value is not None:
            left, operator, right = right, MIRRORED[operator], left
        if right.value is not None and not right.value.is_valid:
            return _constant(pa.scalar(None, pa.bool_()))
        if types.is_floating(left.type) or types.is_floating(right.type):
            # Beside a float, PyArrow reads a decimal as a double.
            left, right = (self.widen(t, pa.float64()) if types.is_decimal(t.type) else t for t in (left, right))
            if right.value is None:
                return self.compare_floats(operator, left, right)
            if types.is_floating(right.type):
                return self.compare_with_float(operator, left, float(right.value.as_py()))
            return self.without_nan(self.binary(left, operator, right), left)
        if right.value is not None and types.is_date(right.type) and types.is_timestamp(left.type):
            # PyArrow takes the date's midnight in UTC, whatever the column's zone.
            right = _constant(right.value.cast(pa.timestamp("s", left.type.tz)))
        return self.binary(left, operator, right)

    def compare_floats(self, operator: str, left: _Term, right: _Term) -> _Term:
        if operator == "<>":
            return self.negate(self.compare_floats("=", left, right))
        if operator in (">", ">="):
            left, operator, right = right, MIRRORED[operator], left
        ordered = self.binary(left, operator, right)
        if not types.is_floating(right.type):
            return ordered
        # With NaN ordered last, only one on the right makes this true wrongly. A null on the left must still give null.
        return self.chain("AND", ordered, self.chain("OR", self.binary(right, "<=", math.inf), self.is_null(left)))

    def compare_with_float(self, operator: str, term: _Term, number: float) -> _Term:
        # SQL would round the number to the column's width, so round it here and move the bound to make up for that.
        nearest = float(pa.scalar(number).cast(term.type).as_py()) if types.is_floating(term.type) else number
        if nearest != number:
            if math.isnan(number) or operator in ("=", "<>"):
                return self.unless_null(term, operator == "<>")
            above, below = (">=", "<") if nearest > number else (">", "<=")
            operator = above if operator in (">", ">=") else below
        return self.without_nan(self.binary(term, operator, nearest), term)

    def without_nan(self, comparison: _Term, term: _Term) -> _Term:
        """Closes a lower bound on `term` at infinity, since SQL orders NaN above it."""
        if types.is_floating(term.type) and comparison.operator in (">", ">="):
            return self.chain("AND", comparison, self.binary(term, "<=", math.inf))
        return comparison

    def is_valid(self, term: _Term) -> _Term:
        return _sql(f"{self.operand(term)} IS NOT NULL", "IS")

    def is_null(self, term: _Term, nan_is_null: bool = False) -> _Term:
        null = _sql(f"{self.operand(term)} IS NULL", "IS")
        return self.chain("OR", null, self.is_nan(term)) if nan_is_null and types.is_floating(term.type) else null

    def is_nan(self, term: _Term) -> _Term:
        return self.binary(term, "=", math.nan) if types.is_floating(term.type) else self.unless_null(term, False)

    def is_in(self, term: _Term, values: pa.Array, nulls: int) -> _Term | None:
        if nulls not in (_MATCH_NULLS, _SKIP_NULLS):
            return None
        if types.is_dictionary(values.type):
            values = values.dictionary_decode()
        has_null = values.null_count > 0
        members = values.drop_null() if has_null else values
        # PyArrow converts the set to the column's type where it can, though never a number to text.
        if term.type not in TEXT_TYPES or not types.is_primitive(members.type):
            with contextlib.suppress(pa.ArrowException):
                members = members.cast(term.type)
        found = _sql(f"{self.operand(term)} IN ({self.bind(members)})", "IN")
        if types.is_floating(term.type) and types.is_floating(members.type):
            # PyArrow's sets tell the two zeros apart. In SQL only a quotient does.
            signs = {math.copysign(1.0, member) for member in members.to_pylist() if member == 0}
            if len(signs) == 1:
                quotient = _sql(f"{self.bind(signs.pop())} / {self.operand(self.widen(term, pa.float64()))}", "/")
                same_sign = self.chain("OR", self.binary(term, "<>", 0.0), self.binary(quotient, ">", 0.0))
                found = self.chain("AND", found, same_sign)
        if has_null and nulls == _MATCH_NULLS:
            return self.chain("OR", found, self.is_null(term))
        return self.chain("AND", found, self.is_valid(term))

    def match(self, name: str, term: _Term, pattern: str, ignore_case: bool) -> _Term | None:
        if term.type not in TEXT_TYPES:
            return None
        if name in _MATCHES:
            function, template = _MATCHES[name]
            if not ignore_case:
                return _sql(f"{function}({self.text(term)}, {self.bind(pattern)})")
            pattern = template.format(re.sub(r"[\\%_]", r"\\\g<0>", pattern))
        elif re.search(r"\\(?![%_])", pattern):
            # PyArrow keeps such a backslash in some patterns and drops it in others.
            raise _unsupported('"match_like" with a backslash that escapes neither % nor _')
        return self.binary(term, "ILIKE" if ignore_case else "LIKE", _constant(pa.scalar(pattern)))

    def arithmetic(self, name: str, left: _Term, right: _Term) -> _Term | None:
        """Only in doubles, or in checked integers: elsewhere the result hangs on the width that PyArrow picks."""
        sides = (left, right)
        integers = [types.is_integer(side.type) and side.type != pa.uint64() for side in sides]
        numbers = all(types.is_integer(side.type) or types.is_floating(side.type) for side in sides)
        if all(integers) and name.endswith("_checked"):
            data_type = pa.int64()
        elif numbers and any(side.type == pa.float64() and side.value is None for side in sides):
            data_type = pa.float64()
        else:
            return None
        operator = _ARITHMETIC[name.removesuffix("_checked")]
        result = self.binary(self.widen(left, data_type), operator, self.widen(right, data_type))
        return _Term(data_type, result.parts, operator)

    def cast(self, term: _Term, options: dict[str, Any]) -> _Term | None:
        """Only casts of constants, and those that keep every value that they accept."""
        target = options["to_type"].type
        allowed = {name: flag.as_py() for name, flag in options.items() if name.startswith("allow_")}
        if term.value is not None:
            return _constant(self.evaluate("cast", [term.value], pc.CastOptions(target, **allowed)))
        integer = types.is_integer(term.type)
        if target == pa.float64() and (integer or types.is_floating(term.type)):
            return self.widen(term, target)
        checked = integer and types.is_integer(target) and not allowed["allow_int_overflow"]
        is_same = term.type == target or (term.type in TEXT_TYPES and target in TEXT_TYPES)
        return term if checked or is_same else None
