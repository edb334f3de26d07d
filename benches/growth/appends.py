"""A trickle of small appends to an indexed table, with no call for maintenance."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import pilum
import pyarrow as pa

from benches.engines import Pilum
from benches.events.copies import INDEXES
from benches.growth.copies import Copies
from benches.growth.lookups import race_lookups
from benches.growth.stream import Events
from benches.harness.agreement import expect
from benches.harness.markdown import number
from benches.harness.measurement import Measurement, summarise
from benches.harness.memory import PeakWatch
from benches.harness.rows import Row, growth
from benches.harness.suite import Workload

_COMMITS = 2_000
_ROWS_PER_COMMIT = 100
_COMPARED = 100
# The table starts with this share of the suite's rows, and the four indexes of the events suite.
_FIRST_SHARE = 0.01
_MOST_COMMIT_TIME = 2
_MOST_LOOKUP_TIME = 3


class Appends(Workload[Copies]):
    name = f"{_COMMITS:,} appends of {_ROWS_PER_COMMIT} rows"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        rows = int(copies.rows * _FIRST_SHARE)
        events = Events(copies.pool, rows)
        path = copies.workdir.scratch("appended")
        pilum.write_dataset(events.reader(range(rows)), path)
        Pilum(path).create_indexes(INDEXES)

        added = range(rows, rows + _COMMITS * _ROWS_PER_COMMIT)
        parts = (range(first, first + _ROWS_PER_COMMIT) for first in added[::_ROWS_PER_COMMIT])
        watch = PeakWatch()
        times = [_append(events.reader(ids).read_all(), path) for ids in parts]
        last = summarise({"last": times[-_COMPARED:]}, {"last": [watch.rise_mib()]})
        appended = pilum.dataset(path)
        expect("rows", appended.count_rows(), added.stop)

        compacted = pilum.dataset(copies.workdir.clone(path, "compacted"))
        compacted.optimize.compact_files()
        compacted.optimize.optimize_indices()
        # Of appended rows, which are the ones that upkeep could have left without an index.
        lookups = race_lookups({"as appended": (appended, added), "compacted": (compacted, added)}, budget)

        # Means, since a median would hide the commits that do the upkeep.
        ends = {"last": statistics.mean(times[-_COMPARED:]), "first": statistics.mean(times[:_COMPARED])}
        work = f"{self.name}: mean of the last {_COMPARED} over the first"
        commits = growth(work, Measurement(ends, "ms", _COMPARED), _MOST_COMMIT_TIME)
        basis = f"{commits.basis}; slowest of all: {number(max(times))} ms; {len(appended.get_fragments())} fragments"
        return [
            replace(commits, basis=basis, measurement=last),
            growth(f"{self.name}: `trace = ?` over that on a compacted copy", lookups, _MOST_LOOKUP_TIME),
        ]


def _append(rows: pa.Table, path: Path) -> float:
    """In milliseconds. By path, so that finding the latest version counts."""
    start = time.perf_counter()
    pilum.write_dataset(rows, path, mode="append")
    return (time.perf_counter() - start) * 1e3
