"""What a dataset tells of itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _arguments, _pilum
from ._handle import Handle
from ._scanner import Columns, Filter, Scanner, ScanOptions, native_scanner
from .errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from typing_extensions import Unpack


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


def describe_indices(dataset: _pilum.Dataset) -> list[IndexDescription]:
    return [IndexDescription(*facts) for facts in dataset.indices()]


@dataclass(frozen=True)
class Fragment:
    """A run of a dataset's rows, from `Dataset.get_fragments`. Its methods are the dataset's, on these rows alone."""

    _dataset: Handle = field(repr=False, compare=False)
    fragment_id: int
    physical_rows: int
    num_deletions: int

    def __index__(self) -> int:
        """A fragment can be given wherever its id can."""
        return self.fragment_id

    def scanner(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> Scanner:
        if options.get("fragments") is not None:
            raise InvalidInputError("a fragment scans only itself; give fragments to the dataset's scanner")
        own = {**options, "fragments": [self.fragment_id]}
        return Scanner(native_scanner(self._dataset._native, columns, filter, own))

    def to_table(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> pa.Table:
        return self.scanner(columns, filter, **options).to_table()

    def to_batches(
        self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]"
    ) -> Iterator[pa.RecordBatch]:
        return self.scanner(columns, filter, **options).to_batches()

    def count_rows(self, filter: Filter = None, **options: "Unpack[ScanOptions]") -> int:
        return self.scanner(None, filter, **options).count_rows()


class DatasetStats:
    """Counts of a dataset's parts, from `Dataset.stats`."""

    def __init__(self, dataset: _pilum.Dataset) -> None:
        self._dataset = dataset

    def dataset_stats(self, max_rows_per_group: int = 1024) -> dict[str, int]:
        """How many fragments and deleted rows there are, and how many fragments have fewer rows than given."""
        fragments, least = self._dataset.fragments(), _arguments.count("max_rows_per_group", max_rows_per_group)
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
