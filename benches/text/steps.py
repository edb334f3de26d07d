"""Builds the index of Pilum or Lance. It imports no peer, since a build's peak counts all that its process loads."""

from pathlib import Path
from typing import TYPE_CHECKING

import pilum

if TYPE_CHECKING:
    import lance


def create_text_index(dataset: "pilum.Dataset | lance.LanceDataset") -> None:
    dataset.create_scalar_index("text", "INVERTED", with_position=True, stem=False, remove_stop_words=False)


def build(path: Path) -> None:
    create_text_index(pilum.dataset(path))
