"""The options of a read or a write. Spark gives them as text, with their names in lower case."""

import os
from collections.abc import Mapping

from ..errors import InvalidInputError

_STORAGE = "storage."
_SPARKS_OWN = {"path", "checkpointlocation", "queryname"}
READ_OPTIONS = ("columns", "filter", "version", "asof", "fresh", "split_size")
STREAM_OPTIONS = ("columns", "since", "readchangefeed", "split_size")


class Options:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {name: value for name, value in given.items() if not name.startswith(_STORAGE)}
        self.storage = {name[len(_STORAGE) :]: value for name, value in given.items() if name.startswith(_STORAGE)}
        if not (path := given.get("path")):
            raise InvalidInputError("give the path or the URL of one dataset, as in load(uri) or save(uri)")
        # A relative path would mean another folder to an executor.
        self.uri = path if "://" in path else os.path.abspath(path)

    def allow(self, work: str, *names: str) -> None:
        """Refuses any other option, since a misspelt one would change the result unseen."""
        if unknown := self._given.keys() - _SPARKS_OWN - set(names):
            known = ", ".join([*names, f"{_STORAGE}*"])
            raise InvalidInputError(f"{work} takes no option {min(unknown)!r}; it takes {known}")

    def text(self, name: str) -> str | None:
        return self._given.get(name)

    def names(self, name: str) -> list[str] | None:
        text = self.text(name)
        return None if text is None else [each.strip() for each in text.split(",")]

    def count(self, name: str) -> int | None:
        text = self.text(name)
        if text is not None and not text.strip().isdecimal():
            raise InvalidInputError(f"the option {name} must be a whole number, not {text!r}")
        return None if text is None else int(text)

    def flag(self, name: str) -> bool:
        text = self._given.get(name, "false")
        if text.lower() not in ("true", "false"):
            raise InvalidInputError(f"the option {name} must be true or false, not {text!r}")
        return text.lower() == "true"
