"""A table with many columns, one with large rows and one of categories. `key` is a permutation of the row numbers."""

import numpy as np
import pyarrow as pa

# Part of the cache's name. Raise it whenever the generated rows change.
REVISION = 1

_SEED = 20250107
_COLUMNS = 200
_DIMENSIONS = 768
_BLOB_BYTES = 100_000
_CATEGORIES = 200


def wide(rows: int) -> pa.Table:
    """Its columns are, in turn, integers, floats, categories and short strings."""
    rng = np.random.default_rng(_SEED)
    words = pa.array([f"word {number}" for number in range(50)])
    kinds = (
        lambda: rng.integers(1 << 20, size=rows),
        lambda: rng.standard_normal(rows),
        lambda: words.take(rng.integers(len(words), size=rows)),
        lambda: pa.array(rng.integers(1 << 40, size=rows)).cast(pa.string()),
    )
    columns = {f"c{number}": kinds[number % len(kinds)]() for number in range(1, _COLUMNS)}
    return pa.table({"key": rng.permutation(rows), **columns})


def heavy(rows: int) -> pa.Table:
    """Each row has an embedding, a list and a blob that does not compress, as an image would not."""
    rng = np.random.default_rng(_SEED)
    ends = np.concatenate([[0], np.cumsum(rng.integers(20, size=rows))])
    floats = rng.standard_normal(rows * _DIMENSIONS, np.float32)
    columns = {
        "key": rng.permutation(rows),
        "vector": pa.FixedSizeListArray.from_arrays(floats, _DIMENSIONS),
        "labels": pa.ListArray.from_arrays(pa.array(ends, pa.int32()), rng.integers(1000, size=ends[-1])),
        "blob": pa.array((rng.bytes(_BLOB_BYTES) for _ in range(rows)), pa.large_binary()),
    }
    return pa.table(columns)


def categorical(rows: int) -> pa.Table:
    """It has a dictionary column, as pandas makes of a categorical."""
    rng = np.random.default_rng(_SEED)
    names = [f"category number {number}" for number in range(_CATEGORIES)]
    category = pa.DictionaryArray.from_arrays(rng.integers(_CATEGORIES, size=rows, dtype=np.int16), names)
    return pa.table({"key": rng.permutation(rows), "category": category})
