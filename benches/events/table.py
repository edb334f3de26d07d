"""The events table: a seeded log of user actions, generated a block of rows at a time."""

import binascii
import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Part of the cache's name. Raise it whenever the generated rows change.
REVISION = 1

SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("ts", pa.timestamp("us")),
        ("user_id", pa.int64()),
        ("trace", pa.string()),
        ("session", pa.int64()),
        ("country", pa.string()),
        ("amount", pa.float64()),
        ("message", pa.string()),
    ]
)

ROWS_PER_USER = 10
TRACE_BYTES = 16
START = np.datetime64("2025-01-01T00:00:00", "us")

_SEED = 20250101
_BLOCK_ROWS = 1 << 20
_STEP_US = 1_000
_JITTER_US = 50_000
_COUNTRIES = 200
_VOCABULARY = 5_000
_WORDS_PER_MESSAGE = 6


def generate(rows: int) -> pa.Table:
    """The same table for the same number of rows."""
    rng = np.random.default_rng(_SEED)
    letters = string.ascii_uppercase
    countries = pa.array(rng.permutation([a + b for a in letters for b in letters])[:_COUNTRIES].tolist())
    words = _vocabulary(rng)

    def block(first: int) -> pa.RecordBatch:
        ids = np.arange(first, min(first + _BLOCK_ROWS, rows))
        n = len(ids)
        columns = {
            "id": ids,
            "ts": timestamps(rng, ids),
            "user_id": rng.integers(0, rows // ROWS_PER_USER, n),
            "trace": traces(rng.bytes(n * TRACE_BYTES)),
            "session": rng.integers(0, 1 << 62, n),
            "country": countries.take(_zipf(rng, _COUNTRIES, n)),
            "amount": rng.lognormal(3.0, 1.0, n).round(2),
            "message": pc.binary_join_element_wise(
                *(words.take(_zipf(rng, _VOCABULARY, n)) for _ in range(_WORDS_PER_MESSAGE)), " "
            ),
        }
        return pa.record_batch(columns, schema=SCHEMA)

    return pa.Table.from_batches([block(first) for first in range(0, rows, _BLOCK_ROWS)], SCHEMA)


def timestamps(rng: np.random.Generator, ids: NDArray[np.int64]) -> NDArray[np.datetime64]:
    return START + (ids * _STEP_US + rng.integers(0, _JITTER_US, len(ids))).view("timedelta64[us]")


def traces(raw: bytes) -> pa.Array:
    """The hex digits of each `TRACE_BYTES` bytes."""
    n = len(raw) // TRACE_BYTES
    offsets = np.arange(n + 1, dtype=np.int32) * (2 * TRACE_BYTES)
    return pa.StringArray.from_buffers(n, pa.py_buffer(offsets), pa.py_buffer(binascii.hexlify(raw)))


def _vocabulary(rng: np.random.Generator) -> pa.Array:
    letters = list(string.ascii_lowercase)
    return pa.array(["".join(rng.choice(letters, length)) for length in rng.integers(3, 10, _VOCABULARY)])


def _zipf(rng: np.random.Generator, values: int, n: int) -> NDArray[np.int64]:
    """Ranks below `values`, each drawn in inverse proportion to its rank."""
    weights = 1 / np.arange(1, values + 1)
    return rng.choice(values, n, p=weights / weights.sum())
