"""Indexes that take settings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from . import _arguments, _tuning
from .errors import InvalidInputError

__all__ = ["IndexConfig"]


class TextOptions(TypedDict, total=False):
    """The settings of an `INVERTED` index. See `Dataset.create_scalar_index`."""

    base_tokenizer: str
    language: str
    lower_case: bool
    stem: bool
    remove_stop_words: bool
    custom_stop_words: Sequence[str] | None
    ascii_folding: bool
    max_token_length: int | None
    with_position: bool


@dataclass(frozen=True)
class IndexConfig:
    """A kind of index with its settings, for `Dataset.create_scalar_index`.

    The kind "json" indexes a path in JSON text: `parameters` has the `path`, and as `target_index_type` any kind that
    takes scalars. The kind "inverted" takes the settings of `Dataset.create_scalar_index`.
    """

    index_type: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def _kind_and_parameters(self, options: TextOptions) -> tuple[str, list[tuple[str, str]]]:
        if not isinstance(self.parameters, Mapping):
            raise InvalidInputError(f"parameters must be a dict, not {type(self.parameters).__name__}")
        kind, given = _arguments.text("index_type", self.index_type), {**self.parameters, **options}
        if kind.lower() in ("inverted", "fts"):
            return kind, _text_parameters(given)

        given = {name: value for name, value in given.items() if name not in _tuning.INDEX_SIZES.get(kind.lower(), ())}
        if kind.lower() != "json":
            if given:
                raise InvalidInputError(f"{kind} takes no {', '.join(map(str, given))}")
            return kind, []

        if set(given) != {"path", "target_index_type"} or not all(isinstance(value, str) for value in given.values()):
            raise InvalidInputError(f"{kind} takes the texts path and target_index_type, not {given!r}")
        return given.pop("target_index_type"), list(given.items())


def _text_parameters(given: dict[str, Any]) -> list[tuple[str, str]]:
    """The settings as text, in which the index checks them."""
    if (stop_words := given.pop("custom_stop_words", None)) is not None:
        words = [_arguments.text("a stop word", word) for word in _arguments.several("custom_stop_words", stop_words)]
        given["custom_stop_words"] = json.dumps(words)
    return [(str(name), str(value)) for name, value in given.items()]
