"""Indexes that take settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _arguments
from .errors import InvalidInputError

__all__ = ["IndexConfig"]


@dataclass(frozen=True)
class IndexConfig:
    """A kind of index with its settings, for `Dataset.create_scalar_index`.

    The kind "json" indexes a path in JSON text: `parameters` has the `path`, and as `target_index_type` any kind that
    takes scalars. No other kind has settings.
    """

    index_type: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def _kind_and_path(self) -> tuple[str, str | None]:
        if not isinstance(self.parameters, Mapping):
            raise InvalidInputError(f"parameters must be a dict, not {type(self.parameters).__name__}")
        is_json = _arguments.text("index_type", self.index_type).lower() == "json"
        wanted = {"path", "target_index_type"} if is_json else set()
        if set(self.parameters) != wanted or not all(isinstance(value, str) for value in self.parameters.values()):
            takes = "the texts path and target_index_type" if wanted else "no parameters"
            raise InvalidInputError(f"{self.index_type} takes {takes}, not {dict(self.parameters)!r}")
        return self.parameters.get("target_index_type", self.index_type), self.parameters.get("path")
