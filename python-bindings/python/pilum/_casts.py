"""Casts of Arrow arrays that refuse to lose anything, where PyArrow would cut, round or drop silently."""

import pyarrow as pa

from . import _pilum
from ._arrow_types import is_list, is_number, is_text, item_type, unwrapped


def cast(given: pa.Array, wanted: pa.DataType) -> pa.Array:
    """`given` as an array of `wanted`. Floats may round to a narrower float; any other change is a `ValueError`."""
    if given.type == wanted:
        return given
    if isinstance(given.type, pa.BaseExtensionType) and isinstance(wanted, pa.BaseExtensionType):
        return given.cast(wanted)
    if wanted == pa.bool8():
        given = cast(given, pa.bool_())
    elif (printed := _printed_type(given.type, wanted)) != given.type:
        given = given.cast(printed)

    converted = pa.array(_pilum.cast_without_loss(given, pa.field("", wanted)))
    # An extension type that is not registered comes back as its storage.
    return converted if converted.type == wanted else converted.cast(wanted)


def _printed_type(kind: pa.DataType, wanted: pa.DataType) -> pa.DataType:
    """`kind`, with text for the numbers and times that are to become text.

    Printing loses nothing, and Python programs expect PyArrow's spellings, such as "1" for 1.0.
    """
    wanted = unwrapped(wanted)
    if is_text(wanted) and (is_number(kind) or pa.types.is_temporal(kind)):
        return pa.large_string()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _printed_type(kind.value_type, wanted), kind.ordered)
    if is_list(kind) and is_list(wanted) and not pa.types.is_map(kind):
        items = _printed_type(item_type(kind), item_type(wanted))
        return kind if items == item_type(kind) else pa.large_list(items)
    if pa.types.is_struct(kind) and pa.types.is_struct(wanted):
        targets = {field.name: field.type for field in wanted}
        return pa.struct(each.with_type(_printed_type(each.type, targets.get(each.name, each.type))) for each in kind)
    return kind
