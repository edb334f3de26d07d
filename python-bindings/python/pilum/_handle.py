"""What all parts of a `Dataset` share: the version that it is on, and how it makes changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa

from . import _pilum
from ._progress import ProgressOption, reporting

_Handle = TypeVar("_Handle", bound="Handle")


class Handle:
    def __init__(self, native: _pilum.Dataset, storage_options: dict[str, str], auto_optimize: bool) -> None:
        self._native = native
        self._storage_options = storage_options
        self._auto_optimize = bool(auto_optimize)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (type(self), self.uri, self.version, self._storage_options, self._auto_optimize)

    def _pinned(self: _Handle) -> _Handle:
        """A handle that stays on this version when this one moves."""
        return type(self)(self._native, self._storage_options, self._auto_optimize)

    __copy__ = _pinned

    @property
    def uri(self) -> str:
        """The dataset's absolute path, or its URL."""
        return self._native.uri()

    @property
    def version(self) -> int:
        """The number of this version. The first is 1."""
        return self._native.version()

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return pa.schema(self._native.schema())

    @contextmanager
    def _change(self, progress: ProgressOption = None) -> Iterator[_pilum.Change]:
        with reporting(progress) as report:
            yield _pilum.Change(self._native, self._auto_optimize, report)

    def _advance(self, changed: _pilum.Dataset) -> None:
        """Threads that share a handle may return from their commits in any order."""
        if changed.version() >= self._native.version() or changed.version() == 1:
            self._native = changed


def _reopen(kind: type[_Handle], uri: str, version: int, options: dict[str, str], auto_optimize: bool) -> _Handle:
    return kind(_pilum.Dataset.open((uri, options), version), options, auto_optimize)
