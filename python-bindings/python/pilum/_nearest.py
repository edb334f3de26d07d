"""The `nearest` and `fusion` options of a scan."""

from array import array
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypedDict

from . import _arguments
from .errors import InvalidInputError

_DEFAULT_K = 10


class Nearest(TypedDict, total=False):
    """A vector search. `column` and `q` are required; `q` is one vector, or several for a batch."""

    column: str
    q: Any
    k: int
    metric: str | None
    nprobes: int | None
    refine_factor: int | None
    use_index: bool
    distance_range: tuple[float | None, float | None] | None


_KEYS = frozenset(Nearest.__annotations__)
_REQUIRED_KEYS = frozenset({"column", "q"})


class Fusion(TypedDict, total=False):
    """How a hybrid search joins its lists: a row scores the sum of weight / (k + rank), the text's weight first."""

    weights: Sequence[float]
    k: float


class _Search(NamedTuple):
    column: str
    queries: list[bytes]
    is_batch: bool
    k: int
    metric: str | None
    nprobes: int | None
    refine_factor: int | None
    use_index: bool
    distance_range: tuple[float | None, ...]


def to_native(nearest: Nearest, limit: int | None = None, offset: int | None = None) -> _Search:
    """Without a `k`, a search finds enough rows for `limit` and `offset`."""
    if not isinstance(nearest, Mapping) or not _REQUIRED_KEYS <= set(nearest) <= _KEYS:
        given = list(nearest) if isinstance(nearest, Mapping) else type(nearest).__name__
        keys = "column and q, and perhaps k, metric, nprobes, refine_factor, use_index and distance_range"
        raise InvalidInputError(f"nearest must be a dict with {keys}, not {given}")
    try:
        queries, is_batch = _queries(nearest["q"])
    except (TypeError, OverflowError):
        raise InvalidInputError("q must be a vector of numbers, or several of those") from None

    k = nearest.get("k")
    if k is None:
        k = _DEFAULT_K
        if limit is not None:
            k = max(k, _arguments.count("limit", limit) + (_arguments.optional_count("offset", offset) or 0))
    return _Search(
        _arguments.text("column", nearest["column"]),
        queries,
        is_batch,
        _arguments.count("k", k),
        _arguments.optional_text("metric", nearest.get("metric")),
        _arguments.optional_count("nprobes", nearest.get("nprobes")),
        _arguments.optional_count("refine_factor", nearest.get("refine_factor")),
        bool(nearest.get("use_index", True)),
        _distance_range(nearest.get("distance_range")),
    )


def _queries(given: Any) -> tuple[list[bytes], bool]:
    """The 32-bit floats of each vector, and whether they are a batch."""
    if getattr(getattr(given, "dtype", None), "char", None) == "f" and type(given).__name__ == "ndarray":
        # A list of Python floats would take much of a search's time.
        values = given.astype("=f", copy=False)
        if values.ndim == 1:
            return [values.tobytes()], False
        if values.ndim == 2:
            return [each.tobytes() for each in values], True

    values = _as_list(given)
    is_batch = any(hasattr(first, "__len__") for first in values[:1])
    vectors = map(_as_list, values) if is_batch else [values]
    return [array("f", vector).tobytes() for vector in vectors], is_batch


def _distance_range(given: Any) -> tuple[float | None, ...]:
    if given is None:
        return None, None
    ends = _arguments.several("distance_range", given)
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise InvalidInputError(f"distance_range must be two numbers, of which either may be None, not {given!r}")
    return tuple(None if end is None else float(end) for end in ends)


def fusion_to_native(fusion: Fusion) -> tuple[list[float] | None, float | None]:
    if not isinstance(fusion, Mapping) or not fusion.keys() <= Fusion.__annotations__.keys():
        raise InvalidInputError(f"fusion must be a dict with weights, k or both, not {fusion!r}")
    weights = _arguments.numbers("weights", fusion["weights"]) if "weights" in fusion else None
    if weights is not None and len(weights) != 2:
        raise InvalidInputError(f"weights must be two numbers, the text's and the vector's, not {weights}")
    k = _arguments.number("k", fusion["k"]) if "k" in fusion else None
    return weights, k


def _as_list(values: Any) -> list[Any]:
    convert = getattr(values, "to_pylist", None) or getattr(values, "tolist", None) or getattr(values, "as_py", None)
    return list(convert() if convert else values)
