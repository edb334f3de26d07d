"""Polars predicates as SQL text.

The two agree on null logic and on the order of floats, NaN included. Polars' serialised form is not stable, so whatever
is not recognised here is left for Polars to apply.
"""

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import types

from ._sql_text import MIRRORED, TEXT_TYPES, quoted

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_CHAINS = {"And": "AND", "LogicalAnd": "AND", "Or": "OR", "LogicalOr": "OR"}
_BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_MATCHES = {"StartsWith": "starts_with", "EndsWith": "ends_with"}
_FLOATS = {"Float32": pl.Float32, "Float64": pl.Float64}
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_PLAIN = (*TEXT_TYPES, *_BINARY, pa.bool_(), pa.float32(), pa.float64(), pa.date32())


class _Untranslatable(Exception):
    pass


def implied_sql(predicate: pl.Expr, schema: pa.Schema) -> tuple[str | None, dict[str, object]]:
    """A filter that every row passing `predicate` passes, if there is one, and the values of its parameters."""
    translator = _Translator(schema)
    try:
        tree = json.loads(predicate.meta.serialize(format="json"))
        return translator.condition(tree, exact=False), translator.params
    except (_Untranslatable, pl.exceptions.PolarsError, RecursionError):
        return None, {}


def _links(node: Any, operator: str) -> Iterator[Any]:
    pending = [node]
    while pending:
        match node := pending.pop():
            case {"BinaryExpr": {"left": left, "op": op, "right": right}} if _CHAINS.get(op) == operator:
                pending += [right, left]
            case _:
                yield node


def _constant(node: Any) -> pl.Series:
    match node:
        case {"Literal": {"Scalar": dict(scalar)}} if len(scalar) == 1 and scalar.keys() <= _FLOATS.keys():
            # JSON has null for NaN and the infinities, and Polars may not read its own floats back to the last bit.
            [(kind, number)] = scalar.items()
            values = pl.Series([number], dtype=_FLOATS[kind])
        case {"Literal": {"Scalar": _}}:
            try:
                values = pl.select(pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")).to_series()
            except pl.exceptions.PolarsError:
                raise _Untranslatable from None
        case _:
            raise _Untranslatable
    if values.null_count():
        raise _Untranslatable
    return values


class _Translator:
    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.params: dict[str, object] = {}

    def condition(self, node: Any, exact: bool) -> str:
        """Unless it must be `exact`, as under a negation, the text may also pass other rows."""
        match node:
            case {"BinaryExpr": {"op": op}} if op in _CHAINS:
                return self.chain(node, _CHAINS[op], exact)
            case {"BinaryExpr": {"left": {"Literal": _} as left, "op": op, "right": right}} if op in _COMPARISONS:
                return self.compare(right, MIRRORED[_COMPARISONS[op]], left)
            case {"BinaryExpr": {"left": left, "op": op, "right": right}} if op in _COMPARISONS:
                return self.compare(left, _COMPARISONS[op], right)
            case {"Function": {"input": inputs, "function": {"Boolean": function}}}:
                return self.test(function, inputs)
            case {"Function": {"input": [column, pattern], "function": {"StringExpr": function}}}:
                return self.search(function, column, pattern)
        name, data_type = self.column(node)
        if data_type != pa.bool_():
            raise _Untranslatable
        return name

    def chain(self, node: Any, operator: str, exact: bool) -> str:
        links = []
        for link in _links(node, operator):
            try:
                links.append(f"({self.condition(link, exact)})")
            except _Untranslatable:
                if exact or operator == "OR":
                    raise
        if not links:
            raise _Untranslatable
        return f" {operator} ".join(links)

    def test(self, function: Any, inputs: list[Any]) -> str:
        match function, inputs:
            case "Not", [operand]:
                return f"NOT ({self.condition(operand, exact=True)})"
            case "IsNull" | "IsNotNull", [column]:
                return f"{self.column(column)[0]} IS {'' if function == 'IsNull' else 'NOT '}NULL"
            case {"IsBetween": {"closed": closed}}, [column, low, high] if closed in _BOUNDS:
                above, below = _BOUNDS[closed]
                return f"{self.compare(column, above, low)} AND {self.compare(column, below, high)}"
            case {"IsIn": {"nulls_equal": False}}, [column, members]:
                name, data_type = self.column(column)
                lists = _constant(members)
                if lists.dtype == pl.List:
                    return f"{name} IN ({self.bind(self.fitted(lists[0].drop_nulls(), data_type))})"
        raise _Untranslatable

    def search(self, function: Any, column: Any, pattern: Any) -> str:
        name, data_type = self.column(column)
        if data_type not in TEXT_TYPES:
            raise _Untranslatable
        text = self.fitted(_constant(pattern), data_type)[0]
        match function:
            case str() if function in _MATCHES:
                return f"{_MATCHES[function]}({name}, {self.bind(text)})"
            case {"Contains": {"literal": literal}} if literal or text.as_py().isalnum():
                return f"contains({name}, {self.bind(text)})"
        raise _Untranslatable

    def compare(self, column: Any, operator: str, constant: Any) -> str:
        name, data_type = self.column(column)
        if types.is_dictionary(data_type) and operator not in ("=", "<>"):
            raise _Untranslatable  # Categories may have an order of their own.
        return f"{name} {operator} {self.bind(self.fitted(_constant(constant), data_type)[0])}"

    def column(self, node: Any) -> tuple[str, pa.DataType]:
        fields: Any
        match node:
            case {"Column": str(name)}:
                prefix, fields = "", self.schema
            case {"Function": {"input": [parent], "function": {"StructExpr": {"FieldByName": str(name)}}}}:
                prefix, fields = self.column(parent)
                prefix += "."
            case _:
                raise _Untranslatable
        if not isinstance(fields, pa.Schema | pa.StructType) or fields.get_field_index(name) < 0:
            raise _Untranslatable
        return prefix + quoted(name), fields.field(name).type

    @staticmethod
    def fitted(values: pl.Series, data_type: pa.DataType) -> pa.Array:
        """`values` for Arrow, if Polars compares them with a column of `data_type` without casting either."""
        if types.is_dictionary(data_type) and data_type.value_type in TEXT_TYPES:
            data_type = data_type.value_type
        kinds = (types.is_integer, types.is_timestamp, types.is_duration, types.is_decimal128)
        if data_type not in _PLAIN and not any(is_kind(data_type) for is_kind in kinds):
            raise _Untranslatable
        if values.dtype != pl.Series(pa.nulls(0, data_type)).dtype:
            raise _Untranslatable
        return values.to_arrow()

    def bind(self, value: object) -> str:
        name = f"p{len(self.params)}"
        self.params[name] = value
        return f"${name}"
