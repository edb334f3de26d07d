"""The table of clustered vectors, random queries on it, and their true answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# Part of the cache's name. Raise it whenever the generated rows change.
REVISION = 1

NEIGHBOURS = 10
SHOPS = 1_000

_SEED = 20250105
_CLUSTERS = 1_000
# Like embeddings, the vectors vary in fewer directions than they have floats, and their clusters overlap.
# Clusters that lay far apart would each be found by one probe.
_DIRECTIONS = 32
_SPREAD = 0.7
_NOISE = 0.1
_QUERIES_AT_ONCE = 64

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Query:
    vector: Floats
    # The values of `shop` that pass the filter.
    shops: range

    @property
    def where(self) -> str | None:
        if len(self.shops) == SHOPS:
            return None
        first, last = self.shops[0], self.shops[-1]
        return f"shop = {first}" if first == last else f"shop BETWEEN {first} AND {last}"


class Vectors:
    """The same for the same shape. A row's shop has nothing to do with its vector or its position."""

    def __init__(self, rows: int, dimensions: int) -> None:
        self.dimensions = dimensions
        rng = np.random.default_rng(_SEED)
        self._centres = rng.standard_normal((_CLUSTERS, _DIRECTIONS), np.float32)
        self._basis = rng.standard_normal((_DIRECTIONS, dimensions), np.float32) / _DIRECTIONS**0.5
        self.values = self._draw(rows, rng)
        self._shops = rng.permutation(rows) % SHOPS
        self._squares = np.einsum("ij,ij->i", self.values, self.values)

    def table(self) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(self.values.ravel(), self.dimensions)
        return pa.table({"id": np.arange(len(self.values)), "shop": self._shops, "v": vectors})

    def query(self, shops: int, rng: np.random.Generator) -> Query:
        """Drawn as the rows were, but not one of them."""
        first = int(rng.integers(SHOPS - shops + 1))
        return Query(self._draw(1, rng)[0], range(first, first + shops))

    def passing(self, query: Query) -> NDArray[np.bool_]:
        return (self._shops >= query.shops.start) & (self._shops < query.shops.stop)

    def true_neighbours(self, queries: Sequence[Query]) -> list[Ids]:
        found = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[start : start + _QUERIES_AT_ONCE]
            products = np.stack([query.vector for query in some]) @ self.values.T
            found += map(self._nearest, some, products)
        return found

    def _nearest(self, query: Query, products: Floats) -> Ids:
        """Shortlists by the rounded products, and settles the order in double precision."""
        ids = np.flatnonzero(self.passing(query))
        listed = min(2 * NEIGHBOURS, len(ids))
        ids = ids[np.argpartition(self._squares[ids] - 2 * products[ids], listed - 1)[:listed]]
        distances = np.square(self.values[ids].astype(np.float64) - query.vector).sum(axis=1)
        return ids[np.argsort(distances)[:NEIGHBOURS]]

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        points = self._centres[rng.integers(_CLUSTERS, size=n)]
        points += _SPREAD * rng.standard_normal(points.shape, np.float32)
        return points @ self._basis + _NOISE * rng.standard_normal((n, self.dimensions), np.float32)
