"""Choosing the column to index, and sampling the values to look up."""

import difflib
import random
from dataclasses import dataclass

import pilum
import pyarrow as pa
import pyarrow.compute as pc

from . import DemoError

SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Keys:
    """Distinct values from random rows of a column."""

    column: str
    values: pa.Array
    is_sorted: bool


def sample_keys(ds: pilum.Dataset, column: str | None, rng: random.Random) -> Keys:
    """Samples `column`, or if that is None, the column that suits an index best."""
    rows = ds.count_rows()
    positions = sorted(rng.sample(range(rows), min(SAMPLE_ROWS, rows)))
    sample = ds.take(positions, columns=candidate_columns(ds.schema, column))
    column = choose_column(sample)

    values = usable_values(sample[column])
    if len(values) == 0:
        # The sample may have missed the few values of a column that is mostly null.
        present = ds.to_table(columns=[column], filter=f"{quote(column)} IS NOT NULL", limit=SAMPLE_ROWS)
        values = usable_values(present[column])
    if len(values) == 0:
        raise DemoError(f"column {quote(column)} holds only nulls or NaNs; choose another with --column")
    return Keys(column, pc.unique(values), is_nearly_sorted(values))


def candidate_columns(schema: pa.Schema, wanted: str | None) -> list[str]:
    if wanted is None:
        names = [field.name for field in schema if is_scalar(field.type)]
        if not names:
            raise DemoError("no top-level column has a scalar type, so there is nothing to look up")
        return names
    if wanted not in schema.names:
        nearest = difflib.get_close_matches(wanted, schema.names, n=1)
        hint = f"did you mean {quote(nearest[0])}?" if nearest else f"the columns are {', '.join(schema.names)}"
        raise DemoError(f"no column {quote(wanted)}; {hint}")
    if not is_scalar(kind := schema.field(wanted).type):
        raise DemoError(f"column {quote(wanted)} has type {kind}; choose one with a scalar type")
    return [wanted]


def is_scalar(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_scalar(kind.value_type)
    return not (pa.types.is_nested(kind) or pa.types.is_interval(kind) or isinstance(kind, pa.BaseExtensionType))


def choose_column(sample: pa.Table) -> str:
    """Of the columns with many distinct values, the one that looks most like an unsorted key.

    Parquet's own statistics already find a value in a sorted column, so an index shows less there.
    """
    values = {name: usable_values(sample[name]) for name in sample.column_names}
    distinct = {name: len(pc.unique(column)) for name, column in values.items()}
    most = max(distinct.values())

    def merit(name: str) -> tuple[bool, ...]:
        kind = values[name].type
        return not is_nearly_sorted(values[name]), pa.types.is_integer(kind), not pa.types.is_floating(kind)

    varied = [name for name in values if distinct[name] * 2 >= most]
    return max(varied, key=lambda name: (merit(name), distinct[name]))


def is_nearly_sorted(values: pa.Array) -> bool:
    if len(values) < 2:
        return True
    rises, falls = (compare(values[1:], values[:-1]).true_count for compare in (pc.greater, pc.less))
    return min(rises, falls) * 10 <= rises + falls


def usable_values(column: pa.ChunkedArray) -> pa.Array:
    """The values that are neither null nor NaN, in a type that PyArrow can sort."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    sortable = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary(), pa.float16(): pa.float32()}
    values = column.cast(sortable.get(column.type, column.type)).combine_chunks()
    return values.filter(pc.invert(values.is_null(nan_is_null=True)))


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
