"""The products that are served. A row's `id` is its position, so a version's rows follow from their number."""

from typing import Any

import numpy as np
import pyarrow as pa

SHOPS = 1_000
DIMENSIONS = 32
COLUMNS = ["id", "shop", "label"]

_SEED = 20250106


class Products:
    """The first `rows` rows, which are the same in every process."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.vectors = np.random.default_rng(_SEED).standard_normal((rows, DIMENSIONS), np.float32)

    def table(self, ids: range) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(self.vectors[ids.start : ids.stop].ravel(), DIMENSIONS)
        return pa.Table.from_pylist([row(row_id) for row_id in ids]).append_column("v", vectors)


def row(row_id: int) -> dict[str, Any]:
    return {"id": row_id, "shop": row_id % SHOPS, "label": f"product {row_id}"}
