"""Casts of Arrow arrays that refuse to lose anything, where PyArrow would cut, round or drop silently."""

import pyarrow as pa

from . import _pilum
from ._arrow_types import is_number, is_text, unwrapped


def cast(given: pa.Array, wanted: pa.DataType) -> pa.Array:
    """`given` as an array of `wanted`. Floats may round to a narrower float; any other change is a `ValueError`."""
    if given.type == wanted:
        return given
    if isinstance(given.type, pa.BaseExtensionType) and isinstance(wanted, pa.BaseExtensionType):
        return given.cast(wanted)
    if wanted == pa.bool8():
        given = cast(given, pa.bool_())
    elif is_text(unwrapped(wanted)) and (is_number(given.type) or pa.types.is_temporal(given.type)):
        # Printing loses nothing, and Python programs expect PyArrow's spellings, such as "1" for 1.0.
        given = given.cast(pa.large_string())

    converted = pa.array(_pilum.cast_without_loss(given, pa.field("", wanted)))
    # An extension type that is not registered comes back as its storage.
    return converted if converted.type == wanted else converted.cast(wanted)
