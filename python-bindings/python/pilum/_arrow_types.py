"""Questions about Arrow types that have several layouts."""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import types


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or bool(types.is_fixed_size_binary(kind))


def is_naive(kind: pa.DataType) -> bool:
    return bool(types.is_timestamp(kind)) and kind.tz is None


def is_zoned(kind: pa.DataType) -> bool:
    return bool(types.is_timestamp(kind)) and kind.tz is not None


def is_list(kind: pa.DataType) -> bool:
    """A map counts, as a list of its entries."""
    layouts = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType, pa.MapType
    return isinstance(kind, layouts)


def item_type(kind: pa.DataType) -> pa.DataType:
    """The type of a list's items, or the struct of a map's key and value."""
    return kind.field(0).type


def unwrapped(kind: pa.DataType) -> pa.DataType:
    """The type of the values of an extension type, a dictionary or a run-end encoding. Any other type is its own."""
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    return kind.value_type if types.is_dictionary(kind) or types.is_run_end_encoded(kind) else kind


def holds(kind: pa.DataType, matches: Callable[[pa.DataType], bool]) -> bool:
    """Whether `kind`, or a type at any depth within it, `matches`."""
    if (inner := unwrapped(kind)) is not kind:
        return holds(inner, matches)
    return matches(kind) or any(holds(kind.field(at).type, matches) for at in range(kind.num_fields))
