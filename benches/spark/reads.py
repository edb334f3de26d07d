"""A lookup and a full scan through Spark, from frames that are already loaded."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from benches.files.table import key_filter, rows_in, rows_of
from benches.harness.agreement import expect, unchecked
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Outcome, Target, growth
from benches.harness.suite import Workload
from benches.harness.timing import Call, Pace, Query, race
from benches.spark.copies import Copies

_TARGET = Target(3)
# A race warms up for under a second, which is too short for the JVM's compiler.
_WARM_UP_LOOKUPS = 5
_LOOKUPS = Pace(max_warm_ups=0, queries_per_turn=3, min_turns=3)
# A scan is too long to run untimed. The median leaves out a slow first run.
_SCANS = Pace(max_warm_ups=0, queries_per_turn=1, min_turns=3)
# They need every value, and cannot overflow.
_TOTALS = ("count(*)", "sum(id)", "bit_xor(key)", "sum(amount)")
_SEED = 20


class Lookup(Workload[Copies]):
    name = "`key = ?` through Spark"

    def run(self, copies: Copies, budget: float) -> Outcome:
        rng = np.random.default_rng(_SEED)
        for row_id in rng.integers(copies.rows, size=_WARM_UP_LOOKUPS):
            for frame in copies.frames.values():
                _lookup(frame, row_id).run()
        timed = _race(copies, _lookup, lambda: int(rng.integers(copies.rows)), _LOOKUPS, budget)
        return Outcome(self.name, _TARGET, timed, note=f"{len(copies.file_ids):,} files")


class Scan(Workload[Copies]):
    name = "full scan through Spark"

    def run(self, copies: Copies, budget: float) -> Figure:
        truth = _true_totals(copies)
        timed = _race(copies, _scan, lambda: truth, _SCANS, budget)
        return growth(f"{self.name}: Pilum's time over that of Spark's reader", timed, None)


def _race(
    copies: Copies, prepare: Callable[[DataFrame, Query], Call], draw: Callable[[], Query], pace: Pace, budget: float
) -> Measurement:
    """With no peaks, since the work is done in other processes than this one."""
    engines = {name: partial(prepare, frame) for name, frame in copies.frames.items()}
    return replace(race(engines, draw, pace, budget, unchecked), peaks={})


def _lookup(frame: DataFrame, row_id: int) -> Call:
    where, truth = key_filter(row_id), rows_of([row_id]).to_pylist()
    return Call(lambda: frame.filter(where).collect(), lambda rows: expect(where, [r.asDict() for r in rows], truth))


def _scan(frame: DataFrame, truth: tuple[int, ...]) -> Call:
    return Call(lambda: frame.selectExpr(*_TOTALS).collect(), lambda rows: expect("the totals", tuple(rows[0]), truth))


def _true_totals(copies: Copies) -> tuple[int, ...]:
    keys = amounts = 0
    for rows in map(rows_in, copies.file_ids):
        keys ^= int(np.bitwise_xor.reduce(rows["key"].to_numpy()))
        amounts += int(rows["amount"].to_numpy().sum())
    return copies.rows, copies.rows * (copies.rows - 1) // 2, keys, amounts
