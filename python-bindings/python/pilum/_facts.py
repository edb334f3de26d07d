"""What a dataset tells of itself."""

from dataclasses import dataclass, field
from typing import Any

from . import _arguments, _pilum
from .errors import NotFoundError


@dataclass(frozen=True)
class IndexDescription:
    """One index of a dataset. Queries scan the rows that it does not cover."""

    name: str
    index_type: str
    field_names: list[str]
    num_rows_indexed: int
    num_unindexed_rows: int
    num_segments: int
    total_size_bytes: int
    details: dict[str, str]
    included_field_names: list[str] = field(default_factory=list)


def describe_indices(dataset: _pilum.Dataset) -> list[IndexDescription]:
    return [IndexDescription(*facts) for facts in dataset.indices()]


class DatasetStats:
    """Counts of a dataset's parts, from `Dataset.stats`."""

    def __init__(self, dataset: _pilum.Dataset) -> None:
        self._dataset = dataset

    def dataset_stats(self, max_rows_per_group: int = 1024) -> dict[str, int]:
        """How many fragments and deleted rows there are, and how many fragments have fewer rows than given."""
        fragments = self._dataset.fragments()
        least = _arguments.count("max_rows_per_group", max_rows_per_group)
        return {
            "num_fragments": len(fragments),
            "num_deleted_rows": sum(deleted for _, _, deleted in fragments),
            "num_small_files": sum(rows < least for _, rows, _ in fragments),
        }

    def index_stats(self, index_name: str) -> dict[str, Any]:
        """The kind of one index, its segments, and the rows that it does and does not cover."""
        for index in describe_indices(self._dataset):
            if index.name == index_name:
                return {
                    "name": index.name,
                    "index_type": index.index_type,
                    "num_indices": index.num_segments,
                    "num_indexed_rows": index.num_rows_indexed,
                    "num_unindexed_rows": index.num_unindexed_rows,
                }
        raise NotFoundError(f"no index {index_name!r}")
