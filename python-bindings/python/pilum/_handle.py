"""What all parts of a `Dataset` share: the version that it is on, and how it makes changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa

from . import _pilum
from ._commits import warn_of
from ._progress import ProgressOption, reporting
from .errors import NotFoundError

_Handle = TypeVar("_Handle", bound="Handle")


class Handle:
    def __init__(self, native: _pilum.Dataset, storage_options: dict[str, str], auto_optimize: bool) -> None:
        self._native = native
        self._storage_options = storage_options
        self._auto_optimize = bool(auto_optimize)

    @classmethod
    def _on(cls: type[_Handle], native: _pilum.Dataset, options: dict[str, str], auto_optimize: bool) -> _Handle:
        """A handle on a version that is already open, whereas `Dataset(uri)` opens one."""
        handle = cls.__new__(cls)
        Handle.__init__(handle, native, options, auto_optimize)
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        if self._native.is_fresh():
            return _reopen_fresh, (type(self), self.uri, self._native.to_fresh_bytes(), self._storage_options)
        identity = self.uri, self._native.uuid(), self.version
        return _reopen, (type(self), identity, self._storage_options, self._auto_optimize)

    def _pinned(self: _Handle) -> _Handle:
        """A handle that stays on this version when this one moves."""
        return self._on(self._native, self._storage_options, self._auto_optimize)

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
        self._move_to(changed)
        warn_of(changed)

    def _move_to(self, changed: _pilum.Dataset) -> None:
        """Threads that share a handle may return from their commits in any order."""
        if changed.version() >= self._native.version() or changed.version() == 1:
            self._native = changed


def _reopen(
    kind: type[_Handle], identity: tuple[str, str, int], options: dict[str, str], auto_optimize: bool
) -> _Handle:
    uri, uuid, version = identity
    native = _pilum.Dataset.open((uri, options), version)
    if native.uuid() != uuid:
        raise NotFoundError(f"the dataset that was pickled is gone: another has taken its place at {uri}")
    return kind._on(native, options, auto_optimize)


def _reopen_fresh(kind: type[_Handle], uri: str, snapshot: bytes, options: dict[str, str]) -> _Handle:
    return kind._on(_pilum.Dataset.from_fresh_bytes((uri, options), snapshot), options, False)
