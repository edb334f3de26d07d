"""Arrow's types as Spark's, and batches as Spark takes them."""

import pyarrow as pa
from pyarrow import types
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from ..errors import InvalidInputError, UnsupportedError

_MOST_DIGITS = 38
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys([pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
}
_SAME = (pa.null(), pa.bool_(), pa.float32(), pa.float64(), pa.date32(), pa.string(), pa.binary())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def spark_schema(schema: pa.Schema) -> StructType:
    """Every field may be null, as when Spark reads Parquet."""
    return from_arrow_schema(pa.schema([(field.name, _spark_like(field.type, field.name)) for field in schema]))


def arrow_schema(schema: StructType) -> pa.Schema:
    """The schema that Spark wants of the batches that it reads."""
    return to_arrow_schema(schema, timezone="UTC")


def _spark_like(kind: pa.DataType, column: str) -> pa.DataType:
    """The type, of those that Spark has, which holds the values of `kind`."""
    if isinstance(kind, pa.BaseExtensionType):
        return _spark_like(kind.storage_type, column)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _spark_like(kind.value_type, column)
    if kind in _SAME or types.is_signed_integer(kind):
        return kind
    if types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= _MOST_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_map(kind):
        return pa.map_(_spark_like(kind.key_type, column), _spark_like(kind.item_type, column))
    if isinstance(kind, _LISTS):
        return pa.list_(_spark_like(kind.value_type, column))
    if types.is_struct(kind):
        return pa.struct([(field.name, _spark_like(field.type, column)) for field in kind])
    if kind in _WIDER:
        return _WIDER[kind]
    raise UnsupportedError(f"Spark has no type for {kind} in column {column!r}; leave it out with the option columns")


def for_spark(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The columns of `batch` that `schema` has, with its types."""
    return pa.RecordBatch.from_arrays([_cast(batch[field.name], field) for field in schema], schema=schema)


def _cast(values: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return _converted(values, field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as cause:
        remedy = "leave it out with the option columns"
        raise InvalidInputError(f"Spark cannot hold column {field.name!r} as {field.type}: {cause}; {remedy}") from None


def _converted(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """As a safe cast, which PyArrow lacks for some layouts, at any depth."""
    import pyarrow.compute as pc

    kind = values.type
    if kind == wanted:
        return values
    if isinstance(kind, pa.BaseExtensionType):
        return _converted(values.storage, wanted)
    if types.is_dictionary(kind):
        return _converted(values.dictionary, wanted).take(values.indices)
    if types.is_run_end_encoded(kind):
        return _converted(pc.run_end_decode(values), wanted)

    nulls = values.is_null() if values.null_count and types.is_nested(kind) else None
    if types.is_struct(kind) and types.is_struct(wanted):
        children = [_converted(pc.struct_field(values, [field.name]), field.type) for field in wanted]
        return pa.StructArray.from_arrays(children, fields=list(wanted), mask=nulls)
    if types.is_map(kind) and types.is_map(wanted):
        entries = pa.ListArray.from_arrays(values.offsets, values.values)
        keys, items = entries.flatten().flatten()
        keys, items = _converted(keys, wanted.key_type), _converted(items, wanted.item_type)
        return pa.MapArray.from_arrays(_offsets(entries), keys, items, type=wanted, mask=nulls)
    if isinstance(kind, _LISTS) and types.is_list(wanted):
        items = _converted(values.flatten(), wanted.value_type)
        return pa.ListArray.from_arrays(_offsets(values), items, type=wanted, mask=nulls)
    return values.cast(wanted)


def _offsets(lists: pa.Array) -> pa.Array:
    """Those of `lists` within their flattened items."""
    import pyarrow.compute as pc

    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])
