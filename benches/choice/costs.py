"""The time for each unit of work, from which the planner's cost constants come."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pilum

from benches.choice.copies import ORIGINS, Copies
from benches.choice.ranges import race_ranges
from benches.choice.table import KINDS, Column, Keys
from benches.harness.agreement import expect, unchecked
from benches.harness.machine import cores
from benches.harness.markdown import number
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Row, listed
from benches.harness.suite import Workload
from benches.harness.timing import Call, Pace, race

_PACE = Pace(max_warm_ups=2, queries_per_turn=3, min_turns=2)
_BUDGET_SHARE = 1 / 6
_FULL_SCAN = {"scan": {"use_scalar_index": False, "use_stats": False}}
# Few enough for most to lie in a page of their own.
_SCATTERED = {"written": (20, 200), "adopted": (4, 24)}
_MATCHING_SHARES = (0.003, 0.03)
_NS_PER_MS = 1e6


class Costs(Workload[Copies]):
    """All on the shuffled columns. The planner divides the cost of a read by its threads, but not that of a search."""

    name = "cost constants"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        rows: list[Figure] = []
        for origin in ORIGINS:
            probe = _Probe(copies.dataset(origin), origin, copies.keys, budget * _BUDGET_SHARE)
            for measure in (probe.scanned, probe.scattered):
                rows += [measure(Column("shuffled", kind)) for kind in KINDS]
        written = _Probe(copies.dataset("written"), "written", copies.keys, budget * _BUDGET_SHARE)
        rows += [written.matching(Column("shuffled", kind)) for kind in KINDS]
        return [replace(row, minor=True) for row in rows]


class _Probe:
    def __init__(self, dataset: pilum.Dataset, origin: str, keys: Keys, budget: float) -> None:
        self._dataset = dataset
        self._origin = origin
        self._keys = keys
        self._budget = budget
        self._rng = np.random.default_rng(0)

    def scanned(self, column: Column) -> Figure:
        draw = partial(self._keys.random_range, column, 1, self._rng)
        scan = race_ranges(self._dataset, _FULL_SCAN, draw, _PACE, self._budget)
        return self._read(f"a scanned {column.kind} row", scan.figures["scan"] * _NS_PER_MS / self._keys.rows, scan)

    def scattered(self, column: Column) -> Figure:
        def take(rows: int) -> Callable[[], int]:
            positions = self._rng.choice(self._keys.rows, rows, replace=False).tolist()
            return lambda: self._dataset.take(positions, columns=[column.name]).num_rows

        return self._read(f"a scattered {column.kind} value", *self._slope(take, *_SCATTERED[self._origin]))

    def matching(self, column: Column) -> Figure:
        """Asks only for addresses, so that no data is read. A count would not visit the rows."""

        def search(rows: int) -> Callable[[], int]:
            where = self._keys.random_range(column, rows, self._rng).where
            options = {"with_row_address": True, "use_scalar_index": "always"}
            return lambda: self._dataset.to_table(columns=[], filter=where, **options).num_rows

        each, measurement = self._slope(search, *(round(self._keys.rows * share) for share in _MATCHING_SHARES))
        return Figure(
            f"a matching btree row, {column.kind}", each, " ns", basis=listed(measurement), measurement=measurement
        )

    def _slope(self, prepare: Callable[[int], Callable[[], int]], few: int, many: int) -> tuple[float, Measurement]:
        """The nanoseconds that one more row adds, which leaves out what every query costs."""

        def call(rows: int, _query: None) -> Call:
            return Call(prepare(rows), lambda found: expect("rows", found, rows))

        sizes = {f"{rows:,} rows": partial(call, rows) for rows in (few, many)}
        measurement = race(sizes, lambda: None, _PACE, self._budget, unchecked)
        short, long = measurement.figures.values()
        return (long - short) * _NS_PER_MS / (many - few), measurement

    def _read(self, unit: str, waited_ns: float, measurement: Measurement) -> Figure:
        basis = f"{number(waited_ns)} ns of waiting on {cores()} threads; {listed(measurement)}"
        return Figure(
            f"{unit}, {self._origin}, per thread", waited_ns * cores(), " ns", basis=basis, measurement=measurement
        )
