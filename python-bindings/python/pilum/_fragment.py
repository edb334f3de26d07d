"""A run of a dataset's rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa

from ._handle import Handle
from ._scanner import Columns, Filter, Scanner, ScanOptions
from .errors import InvalidInputError

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
        return Scanner(self._dataset, columns, filter, own)

    def to_table(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> pa.Table:
        return self.scanner(columns, filter, **options).to_table()

    def to_batches(
        self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]"
    ) -> Iterator[pa.RecordBatch]:
        return self.scanner(columns, filter, **options).to_batches()

    def count_rows(self, filter: Filter = None, **options: "Unpack[ScanOptions]") -> int:
        return self.scanner(None, filter, **options).count_rows()
