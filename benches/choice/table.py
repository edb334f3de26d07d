"""A table of distinct keys, as integers and as text, both in order and shuffled."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from benches.events.table import traces

# Part of the cache's name. Raise it whenever the generated rows change.
REVISION = 1

_SEED = 20250103
_INTEGER_GAP = 1_000


@dataclass(frozen=True)
class Column:
    order: str
    kind: str

    @property
    def name(self) -> str:
        return f"{self.order}_{self.kind}"


KINDS = ("integer", "text")
COLUMNS = [Column(order, kind) for order in ("clustered", "shuffled") for kind in KINDS]


@dataclass(frozen=True)
class Range:
    """A filter, and the count and the sum of `id` of the rows that pass it."""

    where: str
    rows: int
    id_sum: int


class Keys:
    """The same keys for the same number of rows. A text is 32 hex digits."""

    def __init__(self, rows: int) -> None:
        rng = np.random.default_rng(_SEED)
        self.rows = rows
        halves = rng.integers(1 << 64, size=(rows, 2), dtype=np.uint64)
        halves[:, 0].sort()
        self._sorted = {
            "integer": pa.array(np.arange(rows) * _INTEGER_GAP + rng.integers(_INTEGER_GAP, size=rows)),
            "text": traces(halves.astype(">u8").tobytes()),
        }
        self._ids_by_key = {"clustered": np.arange(rows), "shuffled": rng.permutation(rows)}

    def table(self) -> pa.Table:
        ranks = {order: np.argsort(ids) for order, ids in self._ids_by_key.items()}
        keys = {column.name: self._sorted[column.kind].take(ranks[column.order]) for column in COLUMNS}
        return pa.table({"id": np.arange(self.rows), **keys})

    def random_range(self, column: Column, rows: int, rng: np.random.Generator) -> Range:
        first = int(rng.integers(self.rows - rows + 1))
        low, high = (self._sorted[column.kind][rank].as_py() for rank in (first, first + rows - 1))
        ids = self._ids_by_key[column.order][first : first + rows]
        return Range(f"{column.name} BETWEEN {low!r} AND {high!r}", rows, int(ids.sum()))
