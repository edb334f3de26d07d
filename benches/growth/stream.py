"""Events of any number, made a batch at a time and far faster than they can be written."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benches.events.table import ROWS_PER_USER, SCHEMA, generate, timestamps, traces

# As many as a data file holds, so that no file gains from a repeat.
_POOL_ROWS = 1 << 20
_BATCH_ROWS = 1 << 15
_SEED = 20250104


def write_pool(rows: int, path: Path) -> None:
    """Stores the columns that are slow to draw. A stream goes round them, and draws the others anew."""
    pool = generate(min(rows, _POOL_ROWS)).select(["country", "amount", "message"])
    with pa.ipc.new_file(str(path), pool.schema) as writer:
        writer.write_table(pool)


def traces_of(ids: NDArray[np.int64]) -> pa.Array:
    """Two outputs of SplitMix64 for each id, so that a row's key is known without the table."""
    bits = np.empty((len(ids), 2), np.uint64)
    bits[:, 0], bits[:, 1] = 2 * ids + 1, 2 * ids + 2
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return traces(bits.tobytes())


class Events:
    """Rows for a table of `rows` rows, or to add to it."""

    def __init__(self, pool: Path, rows: int) -> None:
        with pa.OSFile(str(pool)) as file:
            self._pool = pa.ipc.open_file(file).get_batch(0)
        self._users = rows // ROWS_PER_USER
        self._rng = np.random.default_rng(_SEED)
        self._next = 0
        # The processor time spent on making rows.
        self.seconds = 0.0
        # PyArrow imports pandas when it first converts an array, which must not fall into a timing.
        pa.array(np.arange(1))

    def reader(self, *id_ranges: range) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(SCHEMA, self._batches(id_ranges))

    def _batches(self, id_ranges: tuple[range, ...]) -> Iterator[pa.RecordBatch]:
        for ids in id_ranges:
            while ids:
                start = time.thread_time()
                batch = self._batch(ids[:_BATCH_ROWS])
                self.seconds += time.thread_time() - start
                yield batch
                ids = ids[batch.num_rows :]

    def _batch(self, wanted: range) -> pa.RecordBatch:
        """Ends early where the pool does."""
        pooled = self._pool.slice(self._next, len(wanted))
        n = pooled.num_rows
        self._next = (self._next + n) % self._pool.num_rows
        ids = wanted.start + wanted.step * np.arange(n)
        columns = {
            "id": ids,
            "ts": timestamps(self._rng, ids),
            "user_id": self._rng.integers(0, self._users, n),
            "trace": traces_of(ids),
            "session": self._rng.integers(0, 1 << 62, n),
            **{name: pooled[name] for name in pooled.column_names},
        }
        return pa.record_batch(columns, schema=SCHEMA)
