"""Checks of arguments, with errors that name them."""

import operator
import os
from typing import Any, TypeAlias

from .errors import InvalidInputError

PathLike: TypeAlias = str | os.PathLike[str]


def path(name: str, value: PathLike) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise InvalidInputError(f"{name} must be a str or a Path, not {type(value).__name__}")
    return text


def count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= value < 1 << 63:
        raise InvalidInputError(f"{name} must be a whole number that is not negative, not {value!r}")
    return operator.index(value)


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else count(name, value)


def names(name: str, value: Any) -> list[str]:
    given = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str) for each in given):
        raise InvalidInputError(f"{name} must be a column's name or a list of names, not {value!r}")
    return given
