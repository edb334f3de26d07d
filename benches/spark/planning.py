"""The driver's time and memory. A lookup's should not grow with the files, and a full scan's only in proportion."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from benches.files.copies import Adopted
from benches.files.table import expect_row, key_filter
from benches.harness.agreement import expect
from benches.harness.measurement import Measurement, summarise
from benches.harness.rows import Figure, Row, growth, listed
from benches.harness.suite import Workload
from benches.spark import driver
from benches.spark.copies import Copies
from benches.spark.driver import Plan

_LOOKUP_PROCESSES = 9
_MOST_LOOKUP_GROWTH = 2
_SCAN_PROCESSES = 9
_MOST_SCAN_GROWTH = 13
_MOST_SCAN_MIB = 1024
_SEED = 21

Plans = dict[str, list[Plan]]


class LookupPlanning(Workload[Copies]):
    name = "planning `key = ?` at 100 times the files"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        plan = partial(_plan_lookup, np.random.default_rng(_SEED))
        plans = _in_turns([copies.small.large, copies.small.hundredth], plan, _LOOKUP_PROCESSES)
        return [
            growth(f"{self.name}: time", _times(plans), _MOST_LOOKUP_GROWTH),
            growth(f"{self.name}: peak resident", _peaks(plans), _MOST_LOOKUP_GROWTH),
        ]


class ScanPlanning(Workload[Copies]):
    name = "planning a full scan"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        large = copies.small.large
        plans = _in_turns([large, copies.small.tenth], _plan_scan, _SCAN_PROCESSES)
        peaks, sizes = _peaks(plans), [len(split.stored) for split in plans[large.name][0].splits]
        splits = f"of {len(sizes):,}, at {large.name}"
        return [
            growth(f"{self.name}: time at ten times the files", _times(plans), _MOST_SCAN_GROWTH),
            Figure(f"{self.name}: peak resident", peaks.figures[large.name], " MiB", _MOST_SCAN_MIB, listed(peaks)),
            Figure(f"{self.name}: largest split", max(sizes) / 1e3, " KB", basis=splits, minor=True),
        ]


def _plan_lookup(rng: np.random.Generator, table: Adopted) -> Plan:
    row_id = int(rng.integers(table.rows))
    plan = driver.plan(table.indexed(), key_filter(row_id))
    expect("the tasks of a lookup", len(plan.splits), 1)
    expect_row(row_id, pa.Table.from_batches(plan.scan.read(plan.splits[0]), plan.scan.schema))
    return plan


def _plan_scan(table: Adopted) -> Plan:
    plan = driver.plan(table.indexed(), None)
    expect("the rows of the splits", sum(split.rows for split in plan.splits), table.rows)
    return plan


def _in_turns(tables: list[Adopted], plan: Callable[[Adopted], Plan], repeats: int) -> Plans:
    plans: Plans = {table.name: [] for table in tables}
    for _ in range(repeats):
        for table in tables:
            plans[table.name].append(plan(table))
    return plans


def _times(plans: Plans) -> Measurement:
    return summarise({name: [plan.milliseconds for plan in each] for name, each in plans.items()})


def _peaks(plans: Plans) -> Measurement:
    greatest = {name: max(plan.peak_mib for plan in each) for name, each in plans.items()}
    return Measurement(greatest, "MiB", min(map(len, plans.values())))
