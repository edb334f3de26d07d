"""Checks of arguments, with errors that name them."""

import math
import operator
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

from .errors import InvalidInputError

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, str | int | bool] | None


def path(name: str, value: PathLike) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise InvalidInputError(f"{name} must be a str or a Path, not {type(value).__name__}")
    return text


def count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= operator.index(value) < 1 << 63:
        raise InvalidInputError(f"{name} must be a whole number that is not negative, not {value!r}")
    return operator.index(value)


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else count(name, value)


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InvalidInputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def numbers(name: str, value: Any) -> list[float]:
    return [number(f"each of {name}", each) for each in several(name, value)]


def names(name: str, value: Any) -> list[str]:
    if value is None:
        return []
    given = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str) for each in given):
        raise InvalidInputError(f"{name} must be a column's name or a list of names, not {value!r}")
    return given


def storage_options(value: StorageOptions) -> dict[str, str]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidInputError(f"storage_options must be a dict, not {type(value).__name__}")
    texts = {name: str(each).lower() if isinstance(each, bool) else each for name, each in (value or {}).items()}
    return {str(name): str(each) for name, each in texts.items() if each is not None}


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{name} must be text, not {value!r}")
    return value


def optional_text(name: str, value: Any) -> str | None:
    return None if value is None else text(name, value)


def text_map(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(isinstance(each, str) for each in (*value, *value.values())):
        raise InvalidInputError(f"{name} must be a dict whose keys and values are text, not {value!r}")
    return dict(value)


def expressions(name: str, value: Any) -> list[tuple[str, str]]:
    if not isinstance(value, Mapping) or not all(isinstance(each, str) for each in (*value, *value.values())):
        raise InvalidInputError(f"{name} must map names to SQL text, such as {{'x': 'x + 1'}}, not {value!r}")
    return list(value.items())


def several(name: str, value: Any) -> list[Any]:
    if not hasattr(value, "__iter__") or isinstance(value, (str, bytes, dict)):
        raise InvalidInputError(f"{name} must be a list, not {type(value).__name__}")
    return list(value)


def positions(name: str, value: Any) -> list[Any]:
    as_list = getattr(value, "to_pylist", None) or getattr(value, "tolist", None)
    return several(name, as_list() if as_list else value)


def parts(value: Any) -> list[bytes]:
    given = [value] if isinstance(value, bytes) else several("parts", value)
    if not all(isinstance(each, bytes) for each in given):
        raise InvalidInputError("each part must be the bytes that writing it returned")
    return given


def either(name: str, value: Any, other_name: str, other: Any) -> Any:
    """An argument that has pylance's name and one of Pilum's own."""
    if value is not None and other is not None:
        raise InvalidInputError(f"{name} and {other_name} are the same argument; give one")
    return other if value is None else value
