"""Names for versions."""

from typing import TypedDict

from . import _arguments
from ._handle import Handle
from .errors import NotFoundError


class Tag(TypedDict):
    """What a tag names."""

    version: int


class Tags:
    """Names for versions, from `Dataset.tags`. A cleanup keeps tagged versions."""

    def __init__(self, dataset: Handle) -> None:
        self._dataset = dataset

    def list(self) -> dict[str, Tag]:
        """Every tag."""
        return {name: {"version": version} for name, version in self._dataset._native.tags().items()}

    def get_version(self, tag: str) -> int:
        """The version that a tag names."""
        if (version := self._dataset._native.tags().get(_arguments.text("tag", tag))) is None:
            raise NotFoundError(f"there is no tag {tag!r}")
        return version

    def create(self, tag: str, reference: int | str | None = None) -> None:
        """Tags a version, given by its number or by another tag; by default, the handle's."""
        self._dataset._native.create_tag(_arguments.text("tag", tag), self._version(reference))

    def update(self, tag: str, reference: int | str | None = None) -> None:
        """Moves a tag to another version."""
        self._dataset._native.update_tag(_arguments.text("tag", tag), self._version(reference))

    def delete(self, tag: str) -> None:
        """Removes a tag."""
        self._dataset._native.delete_tag(_arguments.text("tag", tag))

    def _version(self, reference: int | str | None) -> int:
        if isinstance(reference, str):
            return self.get_version(reference)
        return self._dataset.version if reference is None else _arguments.count("the version", reference)
