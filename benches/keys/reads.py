"""Reads in order, by primary key and from a covering index, and their targets."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from benches.harness.agreement import difference
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Outcome, Row, Target, growth
from benches.harness.suite import Workload
from benches.harness.timing import LOOKUP, Call, Pace, race
from benches.keys.copies import ROWS_PER_ACCOUNT, Copies
from benches.keys.stores import SCHEMA, DuckDb, Greatest, Lance, Pilum, Sqlite

_COVERED_COLUMNS = ["id", "ts", "amount"]
_COVERED_ROWS = 1_000
_MOST_COVERED_TIME = 2
# For work that is a lookup in some engines and a scan in others.
_MIXED = Pace(max_warm_ups=200, queries_per_turn=5, min_turns=3)
_CLOSE = Pace(max_warm_ups=200, queries_per_turn=10, min_turns=4, alternate=True)

Measure = Callable[[Copies, np.random.Generator, float], Measurement]


@dataclass(frozen=True)
class Read(Workload[Copies]):
    """Two rows from one race: against the better column store, and against SQLite, which marks the limit."""

    name: str
    over_column_stores: float
    over_sqlite: float
    measure: Measure

    def run(self, copies: Copies, budget: float) -> list[Row]:
        timed = self.measure(copies, _rng(self.name), budget)
        return [
            Outcome(self.name, Target(self.over_column_stores), timed.among(Pilum.name, Lance.name, DuckDb.name)),
            Outcome(
                f"{self.name}, beside a row store",
                Target(self.over_sqlite, Sqlite.name),
                timed.among(Pilum.name, Sqlite.name),
            ),
        ]


def _latest(copies: Copies, rng: np.random.Generator, budget: float) -> Measurement:
    def draw() -> Greatest:
        return Greatest("account =", int(rng.integers(copies.accounts)), "ts", 20, _COVERED_COLUMNS)

    return _race_greatest(copies, draw, "ts", LOOKUP, budget)


def _greatest_amounts(copies: Copies, rng: np.random.Generator, budget: float) -> Measurement:
    def draw() -> Greatest:
        bound = copies.table["amount"][int(rng.integers(copies.rows))].as_py()
        return Greatest("amount <", bound, "amount", 100, SCHEMA.names)

    return _race_greatest(copies, draw, "amount", _MIXED, budget)


def _race_greatest(copies: Copies, draw: Callable[[], Greatest], order: str, pace: Pace, budget: float) -> Measurement:
    def compare(ours: pa.Table, theirs: pa.Table) -> str | None:
        """Engines may pick different rows among ties, so each must have true rows with the same values of `order`."""
        if ours[order].to_pylist() != theirs[order].to_pylist():
            return f"other values or another order in column {order!r}"
        return _untrue(copies, ours) or _untrue(copies, theirs)

    return race({store.name: store.greatest for store in (copies.pilum, *copies.peers)}, draw, pace, budget, compare)


def _untrue(copies: Copies, found: pa.Table) -> str | None:
    """How the rows differ from those that were written with their ids, each taken once."""
    ids = list(dict.fromkeys(found["id"].to_pylist()))
    return difference(found, copies.rows_with(ids).select(found.column_names))


def _get(keys: int, copies: Copies, rng: np.random.Generator, budget: float) -> Measurement:
    engines = {store.name: store.get for store in (copies.pilum, *copies.peers)}
    return race(engines, lambda: rng.choice(copies.rows, keys, replace=False).tolist(), LOOKUP, budget)


class CoveredLookup(Workload[Copies]):
    name = f"a covered lookup of {_COVERED_ROWS:,} scattered rows"

    def run(self, copies: Copies, budget: float) -> Figure:
        rng = _rng(self.name)
        accounts, times = copies.table["account"].to_numpy(), copies.table["ts"].to_numpy()
        # The ids of each account, one account after another.
        ids = np.argsort(accounts.astype(np.min_scalar_type(copies.accounts)), kind="stable")
        ids_by_account = np.split(ids, np.cumsum(np.bincount(accounts))[:-1])
        covered = copies.table.select(_COVERED_COLUMNS).combine_chunks()

        def draw() -> tuple[str, pa.Table]:
            """A filter, and the rows that pass it."""
            account = rng.integers(copies.accounts)
            own = ids_by_account[account]
            first = rng.integers(len(own) - _COVERED_ROWS)
            low, high = np.sort(times[own])[[first, first + _COVERED_ROWS]]
            where = f"account = {account} AND ts >= {_literal(low)} AND ts < {_literal(high)}"
            return where, covered.take(own[(times[own] >= low) & (times[own] < high)])

        def look_up(store: Pilum, query: tuple[str, pa.Table]) -> Call:
            where, truth = query
            return Call(lambda: store.dataset.to_table(_COVERED_COLUMNS, where), answer=lambda found: (found, truth))

        engines = {"adopted": partial(look_up, copies.adopted), "written": partial(look_up, copies.pilum)}
        timed = race(engines, draw, _CLOSE, budget, lambda one, other: difference(*one) or difference(*other))
        return growth(f"{self.name}: adopted over written", timed, _MOST_COVERED_TIME)


def _literal(time: np.datetime64) -> str:
    return f"TIMESTAMP '{str(time).replace('T', ' ')}'"


def _rng(name: str) -> np.random.Generator:
    """Seeded by name, so that a workload draws the same keys alone as in a full run."""
    return np.random.default_rng(zlib.crc32(name.encode()))


READS = (
    Read(f"the latest 20 of an account's {ROWS_PER_ACCOUNT:,} rows, 3 columns", 20, 0.25, _latest),
    Read("the 100 greatest amounts below a bound", 100, 0.2, _greatest_amounts),
    Read("`get` 1 key", 15, 0.3, partial(_get, 1)),
    Read("`get` 100 keys", 4, 0.2, partial(_get, 100)),
)
