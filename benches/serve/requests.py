"""Random requests of each kind, and the right reply to each for a dataset of any number of rows."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benches.harness.agreement import expect
from benches.serve.table import COLUMNS, DIMENSIONS, SHOPS, Products, row

_ROWS = 10
_DISTANCE_TOLERANCE = 1e-4

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    route: str
    body: Json
    # Takes the reply and the number of rows in its version. Raises `DisagreementError`.
    check: Callable[[Json, int], None]


class Requests:
    def __init__(self, products: Products, first_rows: int) -> None:
        self._products = products
        self._first_rows = first_rows
        self._random = random.Random(0)

    def draw(self) -> Request:
        return self._random.choice((self._query, self._take, self._count, self._nearest))()

    def _query(self) -> Request:
        """Half start among the rows that are appended, or are yet to be."""
        shop, offset = self._random.randrange(SHOPS), self._random.randrange(3)
        low = self._random.randrange(self._random.choice((0, self._first_rows - SHOPS)), self._products.rows)
        body = {
            "columns": COLUMNS,
            "filter": "shop = $shop AND id >= $low",
            "params": {"shop": shop, "low": low},
            "limit": _ROWS,
            "offset": offset,
        }

        def check(reply: Json, rows: int) -> None:
            ids = range(low + (shop - low) % SHOPS, rows, SHOPS)[offset : offset + _ROWS]
            expect("rows", reply["rows"], list(map(row, ids)))

        return Request("query", body, check)

    def _take(self) -> Request:
        """Only positions that every version has."""
        positions = self._random.choices(range(self._first_rows), k=_ROWS)
        body = {"positions": positions, "columns": COLUMNS}
        return Request("take", body, lambda reply, _: expect("rows", reply["rows"], list(map(row, positions))))

    def _count(self) -> Request:
        shops = self._random.randrange(1, SHOPS + 1)

        def check(reply: Json, rows: int) -> None:
            expect("count", reply["count"], rows // SHOPS * shops + min(rows % SHOPS, shops))

        return Request("count", {"filter": "shop < $shops", "params": {"shops": shops}}, check)

    def _nearest(self) -> Request:
        """So few rows pass that the search must be exact. Neighbours whose distances all but tie may swap."""
        shop = self._random.randrange(SHOPS)
        point = [self._random.randrange(-2000, 2000) / 1024 for _ in range(DIMENSIONS)]
        body = {
            "column": "v",
            "q": point,
            "k": _ROWS,
            "columns": COLUMNS,
            "filter": "shop = $shop",
            "params": {"shop": shop},
        }

        def check(reply: Json, rows: int) -> None:
            ids = [found["id"] for found in reply["rows"]]
            stated = [found.pop("_distance") for found in reply["rows"]]
            expect("rows", reply["rows"], list(map(row, ids)))
            expect("distinct rows of the shop", sum(one in range(shop, rows, SHOPS) for one in set(ids)), _ROWS)
            distances = np.square(self._products.vectors[shop:rows:SHOPS] - point).sum(axis=1)
            least = np.sort(distances)[:_ROWS]
            for what, found in (("true", distances[np.array(ids) // SHOPS]), ("stated", np.array(stated))):
                if np.abs(found / least - 1).max() > _DISTANCE_TOLERANCE:
                    expect(f"{what} squared distances", found.tolist(), least.tolist())

        return Request("nearest", body, check)
