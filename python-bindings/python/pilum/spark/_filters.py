"""Spark's filters as Pilum's SQL, where that means just the same.

Both order text by its bytes, take NaN for equal to itself and above every number, and take the two zeros for equal.
Spark has already turned a time in the session's zone into an instant.
"""

import math
from typing import Any

import pyarrow as pa
from pyarrow import types
from pyspark.sql import datasource as spark

from .._sql_text import TEXT_TYPES, quoted

_COMPARISONS = {
    spark.EqualTo: "{} = {}",
    spark.EqualNullSafe: "{} IS NOT DISTINCT FROM {}",
    spark.GreaterThan: "{} > {}",
    spark.GreaterThanOrEqual: "{} >= {}",
    spark.LessThan: "{} < {}",
    spark.LessThanOrEqual: "{} <= {}",
    spark.In: "{} IN ({})",
}
_TEXT_TESTS = {
    spark.StringStartsWith: "starts_with({}, {})",
    spark.StringEndsWith: "ends_with({}, {})",
    spark.StringContains: "contains({}, {})",
}
_NULL_TESTS = {spark.IsNull: "{} IS NULL", spark.IsNotNull: "{} IS NOT NULL"}
_COMPARABLE = (
    types.is_boolean,
    types.is_integer,
    types.is_float32,
    types.is_float64,
    types.is_decimal,
    types.is_date32,
    types.is_timestamp,
    types.is_binary,
    types.is_large_binary,
    TEXT_TYPES.__contains__,
)


def to_sql(filter: Any, schema: pa.Schema, param: str) -> tuple[str, dict[str, Any]] | None:
    """`filter` as a condition on `schema`, with any value as the parameter `param`; None if Spark must evaluate it."""
    if isinstance(filter, spark.Not):
        if (inner := to_sql(filter.child, schema, param)) is None:
            return None
        sql, params = inner
        return f"NOT ({sql})", params
    if (kind := _type_at(schema, filter.attribute)) is None:
        return None

    column = ".".join(map(quoted, filter.attribute))
    test = type(filter)
    if test in _NULL_TESTS:
        return _NULL_TESTS[test].format(column), {}
    if test in _TEXT_TESTS and kind in TEXT_TYPES:
        return _TEXT_TESTS[test].format(column, f"${param}"), {param: filter.value}
    if test in _COMPARISONS and any(is_kind(kind) for is_kind in _COMPARABLE) and not _is_ambiguous_in(filter):
        return _COMPARISONS[test].format(column, f"${param}"), {param: filter.value}
    return None


def _type_at(schema: pa.Schema, path: tuple[str, ...]) -> pa.DataType | None:
    kind = pa.struct(list(schema))
    for name in path:
        if not types.is_struct(kind) or kind.get_field_index(name) < 0:
            return None
        kind = kind.field(name).type
    return kind.value_type if types.is_dictionary(kind) else kind


def _is_ambiguous_in(filter: Any) -> bool:
    """In Spark, what an IN makes of a zero, of NaN and of no values depends on its length and on settings."""
    if not isinstance(filter, spark.In):
        return False
    return not filter.value or any(isinstance(each, float) and (each == 0 or math.isnan(each)) for each in filter.value)
