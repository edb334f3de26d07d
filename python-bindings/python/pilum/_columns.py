"""A column in any form, from a list to another library's array, as an Arrow array."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from ._arrow_types import holds
from ._casts import cast
from ._classes import TEXT_OR_BYTES
from ._misfit import MisfitError, naming_column
from ._values import Converter


def to_column(name: str, values: Any, wanted: pa.DataType | None, *, casts: bool = False) -> pa.Array:
    """Python values, or an array of any library, as an array of `wanted`, or else of their own type.

    With `casts`, Python values are parsed and printed to fit, as arrays always are.
    """
    with naming_column(name):
        return to_array(values, wanted, casts=casts)


def to_array(values: Any, wanted: pa.DataType | None, *, casts: bool = False) -> pa.Array:
    """As `to_column`, but it raises a `MisfitError` or PyArrow's own."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas is not None and isinstance(values, pandas.Series | pandas.Index):
        if values.dtype == object:
            return Converter(from_pandas=True, casts=casts).column(values.tolist(), wanted)
        values = _categorical(values.array) if values.dtype == "category" else pa.array(values)
    elif numpy is not None and isinstance(values, numpy.ndarray):
        return Converter().numpy(values, wanted)
    elif hasattr(values, "__arrow_array__") or hasattr(values, "__arrow_c_array__"):
        values = values if isinstance(values, pa.Array) else pa.array(values)
    elif pandas is not None and isinstance(values, pandas.api.extensions.ExtensionArray):
        return to_array(pandas.Series(values), wanted, casts=casts)
    elif hasattr(values, "__arrow_c_stream__") and not isinstance(values, pa.ChunkedArray):
        # A Polars series has the types of its Python values, unless those would lose nanoseconds.
        chunks = pa.chunked_array(values)
        values = chunks if holds(chunks.type, lambda kind: getattr(kind, "unit", None) == "ns") else values

    if isinstance(values, pa.Array):
        return values if wanted is None else cast(values, wanted)
    if isinstance(values, pa.ChunkedArray):
        return values if wanted is None else pa.chunked_array([cast(each, wanted) for each in values.chunks], wanted)

    is_iterable = isinstance(values, Iterable) or hasattr(values, "__getitem__")
    if not is_iterable or isinstance(values, (*TEXT_OR_BYTES, Mapping)):
        raise MisfitError(values, "is not a list of values")
    return Converter(casts=casts).column(values if isinstance(values, list) else list(values), wanted)


def _categorical(values: Any) -> pa.Array:
    indices = pa.array(values.codes, mask=values.codes < 0)
    categories = to_array(values.categories, None)
    categories = categories.combine_chunks() if isinstance(categories, pa.ChunkedArray) else categories
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=bool(values.ordered))
