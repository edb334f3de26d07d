"""Python values that hold no others, and flat NumPy arrays, as Arrow arrays that hold them exactly."""

import sys
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyarrow import types

from ._arrow_types import is_bytes, is_number, is_text, is_zoned
from ._misfit import MisfitError, naming_value, shown

# The finer unit of NumPy's that Arrow has, for each that it lacks.
_DATE_UNITS = {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s"}
_DURATION_UNITS = {"W": "s", "D": "s", "h": "s", "m": "s"}


def one_array(values: Any, wanted: pa.DataType | None = None, from_pandas: bool = False) -> pa.Array:
    """`pa.array`, which never answers with chunks."""
    array = pa.array(values, wanted, from_pandas=from_pandas)
    if isinstance(array, pa.ChunkedArray):
        raise pa.ArrowCapacityError("the values are too large for one array")
    return array


def exact_array(values: Sequence[Any], wanted: pa.DataType | None) -> pa.Array:
    """`values`, which are of one class or None, in a type that loses nothing. That need not be `wanted`."""
    reason = "cannot be stored" if wanted is None else f"does not fit {wanted}"
    return naming_value(partial(_exact_array, wanted=wanted), values, reason)


def _exact_array(values: Sequence[Any], wanted: pa.DataType | None) -> pa.Array:
    numpy = sys.modules.get("numpy")
    sample = next((value for value in values if value is not None), None)
    if sample is None or isinstance(sample, bool | float | str | bytes | bytearray | memoryview | pa.Scalar):
        return one_array(values)
    if isinstance(sample, int | Decimal):
        # PyArrow checks these conversions, which hold more than the type that it would guess.
        is_checked = wanted is not None and (
            types.is_decimal(wanted) or (types.is_integer(wanted) and isinstance(sample, int))
        )
        try:
            return one_array(values, wanted if is_checked else None)
        except OverflowError:
            if wanted is None or not types.is_floating(wanted):
                raise
        return one_array(values, pa.decimal256(76, 0))
    if isinstance(sample, date | time | timedelta):
        return _times(values, sample, wanted)
    if isinstance(sample, UUID):
        return one_array([value and value.bytes for value in values], pa.uuid())
    if numpy is not None and isinstance(sample, numpy.datetime64 | numpy.timedelta64):
        return numpy_array(numpy.array(values, sample.dtype))
    if numpy is not None and isinstance(sample, numpy.generic) and not isinstance(sample, numpy.longdouble):
        return one_array(values)
    if wanted is None or not is_number(wanted):
        return one_array(values)

    # Any other number, such as a fraction, is one that PyArrow would cut.
    convert = float if types.is_floating(wanted) else int
    numbers = [None if value is None else convert(value) for value in values]
    if numbers != list(values):
        raise ValueError("it would be changed")
    return _exact_array(numbers, wanted)


def _times(values: Sequence[Any], sample: Any, wanted: pa.DataType | None) -> pa.Array:
    present = (value for value in values if value is not None)
    if isinstance(sample, time) and any(value.tzinfo is not None for value in present):
        raise ValueError("a time of day has no zone in Arrow")
    if not isinstance(sample, datetime | timedelta):
        return one_array(values)

    unit = "ns" if hasattr(sample, "asm8") and _has_nanoseconds(list(present)) else "us"
    if isinstance(sample, timedelta):
        return one_array(values, pa.duration(unit))
    if sample.utcoffset() is None:
        return one_array(values, pa.timestamp(unit))
    if wanted is not None and types.is_date(wanted):
        # Each is a day in its own zone.
        return one_array([value and value.replace(tzinfo=None) for value in values], pa.timestamp(unit))
    zone = "UTC" if wanted is not None and types.is_timestamp(wanted) else pa.infer_type([sample]).tz
    return one_array(values, pa.timestamp(unit, zone))


def _has_nanoseconds(values: list[Any]) -> bool:
    """For pandas' timestamps or timedeltas, which PyArrow reads as Python's own: coarser, and of a smaller range."""
    if isinstance(values[0], datetime):
        in_range = all(date.min.year <= value.year <= date.max.year for value in values)
        has_nanoseconds = any(value.nanosecond for value in values)
    else:
        in_range = all(timedelta.min.days <= value.days <= timedelta.max.days for value in values)
        has_nanoseconds = any(value.nanoseconds for value in values)
    if not in_range:
        raise OverflowError("it is out of range")
    return has_nanoseconds


def numpy_array(values: Any, from_pandas: bool = False) -> pa.Array:
    """A NumPy array of numbers or times, in a type that loses nothing."""
    return one_array(_in_arrow_unit(values) if values.dtype.kind in "Mm" else values, from_pandas=from_pandas)


def _in_arrow_unit(values: Any) -> Any:
    """PyArrow lacks some of NumPy's units, and takes a multiple such as `10s` for the unit itself."""
    numpy, kind = sys.modules["numpy"], values.dtype.kind
    unit, _ = numpy.datetime_data(values.dtype)
    finer_units = _DATE_UNITS if kind == "M" else _DURATION_UNITS
    unit = "us" if unit == "generic" else finer_units.get(unit, unit)
    converted = values.astype(f"{kind}8[{unit}]", copy=False)
    if converted is not values or unit == "D":
        overflows = converted.astype(values.dtype) != values
        if unit == "D":
            overflows |= abs(converted.view("i8")) >= 1 << 31
        if len(misfits := values[overflows & ~numpy.isnat(values)]):
            raise MisfitError(misfits[0], "is out of range")
    return converted


def may_become(kind: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether a Python value may change from one type to the other. None is parsed or printed, as a cast would."""
    if kind == pa.uuid():
        return is_bytes(wanted)
    if isinstance(kind, pa.BaseExtensionType):
        return may_become(kind.storage_type, wanted)
    if types.is_boolean(kind):
        return bool(types.is_boolean(wanted) or types.is_floating(wanted))
    if is_number(kind):
        return is_number(wanted) or bool(types.is_temporal(wanted))
    if is_text(kind) or is_bytes(kind):
        return is_text(wanted) or is_bytes(wanted)
    return bool(types.is_temporal(wanted)) or not types.is_temporal(kind)


def common_type(parts: Sequence[pa.Array], values: Sequence[Any]) -> pa.DataType:
    """The type of a new column of `values`, which are of several classes. `parts` has an array for each."""
    first, *others = [part for part in parts if part.null_count < len(part)] or parts[:1]
    for other in others:
        if _family(other.type) != _family(first.type):
            sample = first.drop_null()[0]
            raise MisfitError(other.drop_null()[0], f"cannot be in one column with {shown(sample)}; give a schema")

    kinds = [part.type for part in (first, *others)]
    if others and is_number(first.type):
        inferred = pa.infer_type(values)
        # PyArrow takes integers and half floats together for integers.
        return pa.float64() if types.is_integer(inferred) and any(map(types.is_floating, kinds)) else inferred
    if any(map(types.is_date, kinds)):
        return pa.date32()
    if not types.is_temporal(first.type):
        return first.type
    finest = max(kinds, key=lambda kind: ["s", "ms", "us", "ns"].index(kind.unit))
    return pa.timestamp(finest.unit, first.type.tz) if is_zoned(finest) else finest


def _family(kind: pa.DataType) -> object:
    tests = is_number, is_text, is_bytes, is_zoned, types.is_time, types.is_duration, types.is_temporal
    return next((test for test in tests if test(kind)), kind)
