"""Range filters from one row to all rows: the planner's choice against each forced one."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np

from benches.choice.copies import ORIGINS, Copies
from benches.choice.ranges import race_ranges
from benches.choice.table import COLUMNS, Column
from benches.harness.markdown import TIMES, number, table
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, listed
from benches.harness.suite import Workload
from benches.harness.timing import Pace

_MODES = {"default": {}, "index": {"use_scalar_index": "always"}, "scan": {"use_scalar_index": False}}
_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_MOST_SLOWDOWN = 1.25
_POINT = Pace(max_warm_ups=1, queries_per_turn=3, min_turns=1)
_SECOND_LOOK = Pace(max_warm_ups=0, queries_per_turn=3, min_turns=3)
# The share of a workload's budget that each point gets.
_BUDGET_SHARE = 1 / 6


@dataclass(frozen=True)
class Sweep(Workload[Copies]):
    column: Column
    origin: str

    @property
    def name(self) -> str:
        return f"{self.column.order} {self.column.kind}, {self.origin}"

    def run(self, copies: Copies, budget: float) -> Figure:
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        total = copies.keys.rows

        def measure(rows: int) -> Measurement:
            draw = partial(copies.keys.random_range, self.column, rows, rng)
            timed = partial(race_ranges, copies.dataset(self.origin), _MODES, draw)
            first = timed(_POINT, budget * _BUDGET_SHARE)
            # The worst of many short measurements is mostly noise. A longer one stands, whether better or worse.
            return first if _slowdown(first) <= _MOST_SLOWDOWN else timed(_SECOND_LOOK, 2 * budget * _BUDGET_SHARE)

        points = {_label(rows, total): measure(rows) for rows in _sizes(total)}
        worst = max(points, key=lambda label: _slowdown(points[label]))
        work = f"{self.name}: default over the better, at worst"
        basis = f"{worst} of the rows; {listed(points[worst])}"
        return Figure(
            work, _slowdown(points[worst]), TIMES, _MOST_SLOWDOWN, basis, self._details(points), points[worst]
        )

    def _details(self, points: dict[str, Measurement]) -> str:
        header = [f"Rows: {self.name}", *(f"{mode}, ms" for mode in _MODES), "Default over the better", "Repeats"]
        body = [
            [label, *map(number, point.figures.values()), f"{_slowdown(point):.2f}{TIMES}", str(point.repeats)]
            for label, point in points.items()
        ]
        return table(header, body)


def _sizes(total: int) -> list[int]:
    """Powers of ten, and then the shares among which the scan overtakes the index."""
    shares = [round(total * share) for share in _SHARES]
    return [10**power for power in range(len(str(shares[0] - 1)))] + shares


def _label(rows: int, total: int) -> str:
    percent = np.format_float_positional(100 * rows / total, precision=2, fractional=False, trim="-")
    return f"{rows:,} ({percent}%)"


def _slowdown(point: Measurement) -> float:
    default, *forced = point.figures.values()
    return default / min(forced)


SWEEPS = [Sweep(column, origin) for origin in ORIGINS for column in COLUMNS]
