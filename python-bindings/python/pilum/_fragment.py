"""A run of a dataset's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from . import _arguments, _pilum
from ._handle import Handle
from ._results import Results
from ._scanner import Columns, Filter, Scanner, ScanOptions
from .errors import InvalidInputError, OutOfRangeError

if TYPE_CHECKING:
    from typing_extensions import Unpack

Positions: TypeAlias = "Sequence[int] | pa.Array | None"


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

    @property
    def schema(self) -> pa.Schema:
        return self._dataset.schema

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

    def head(self, num_rows: int = 10, **options: Any) -> pa.Table:
        return self.to_table(limit=_arguments.count("num_rows", num_rows), **options)

    def take(self, indices: Positions, columns: Columns = None) -> pa.Table:
        """The rows at these positions among the fragment's own, which do not count deleted rows."""
        own = [_arguments.count("each of indices", each) for each in _arguments.positions("indices", indices)]
        rows = self.physical_rows - self.num_deletions
        if own and max(own) >= rows:
            raise OutOfRangeError(f"row {max(own)} is out of range: the fragment has {rows} rows")

        start = self._first_position()
        scanner = _pilum.Scanner(self._dataset._native, columns=columns)
        return Results(columns).table(scanner.take([start + position for position in own]))

    def _first_position(self) -> int:
        fragments = self._dataset._native.fragments()
        earlier = takewhile(lambda facts: facts[0] != self.fragment_id, fragments)
        return sum(rows - deleted for _, rows, deleted in earlier)
