"""The work that is measured on both tables, and the targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import pilum

from benches.growth.copies import Copies, Table
from benches.growth.lookups import lookup, race_lookups
from benches.growth.steps import MEMORY_LIMIT, Usage, upserted_ids
from benches.harness.agreement import expect
from benches.harness.markdown import number
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Row, growth, listed
from benches.harness.suite import Workload

_MOST_TIME = 13
_MOST_LOOKUP_TIME = 1.5
_MOST_MIB = 1024
# Several in every fragment, so that compaction rewrites them all.
_DELETED_EVERY = 100_000


@dataclass(frozen=True)
class Tenfold(Workload[Copies]):
    name: str
    measure: Callable[[Table], Usage]

    def run(self, copies: Copies, budget: float) -> list[Row]:
        small, large = self.measure(copies.small), self.measure(copies.large)
        usages = {_label(copies.large): large, _label(copies.small): small}
        seconds = Measurement({name: usage.seconds for name, usage in usages.items()}, "s", repeats=1)
        peaks = Measurement({name: usage.peak_mib for name, usage in usages.items()}, "MiB", repeats=1)

        time = growth(f"{self.name}: time at ten times the rows", seconds, _MOST_TIME)
        if large.generating:
            making = f"making the input took {number(large.generating)} and {number(small.generating)} s of one core"
            time = replace(time, basis=f"{time.basis}; {making}")
        work = f"{self.name}: peak resident, limit {MEMORY_LIMIT >> 20} MiB"
        return [time, Figure(work, max(peaks.figures.values()), " MiB", _MOST_MIB, listed(peaks))]


class Lookup(Workload[Copies]):
    name = "lookup, `trace = ?`"

    def run(self, copies: Copies, budget: float) -> Figure:
        tables = {_label(table): (table.indexed(), range(table.rows)) for table in (copies.large, copies.small)}
        return growth(f"{self.name}: time at ten times the rows", race_lookups(tables, budget), _MOST_LOOKUP_TIME)


def _write(table: Table) -> Usage:
    _check(pilum.dataset(table.path), table.rows, ids=[])
    return table.writing


def _index(table: Table) -> Usage:
    _check(table.indexed(), table.rows, ids=[0, table.rows - 1])
    return table.indexing


def _upsert(table: Table) -> Usage:
    path = table.indexed_clone()
    usage = table.run("upsert", path)
    stored, new = upserted_ids(table.rows)
    _check(pilum.dataset(path), table.rows + len(new), ids=[stored[0], stored[-1], new[0], new[-1], 1])
    return usage


def _compact(table: Table) -> Usage:
    path = table.indexed_clone()
    dataset = pilum.dataset(path)
    files = set(dataset.data_files())
    deleted = range(0, table.rows, _DELETED_EVERY)
    dataset.delete(f"id IN ({', '.join(map(str, deleted))})")
    usage = table.run("compact", path)
    compacted = pilum.dataset(path)
    expect("files not rewritten", files & set(compacted.data_files()), set())
    _check(compacted, table.rows - len(deleted), ids=[1, table.rows - 1])
    return usage


def _check(dataset: pilum.Dataset, rows: int, ids: Iterable[int]) -> None:
    expect("rows", dataset.count_rows(), rows)
    for row_id in ids:
        call = lookup(dataset, row_id)
        call.answer(call.run())


def _label(table: Table) -> str:
    return f"{table.rows:,} rows"


TENFOLD = (
    Tenfold("write", _write),
    Tenfold("scan", lambda table: table.run("scan", table.path)),
    Tenfold("index build, `BTREE` on `trace`", _index),
    Lookup(),
    Tenfold("upsert of 5% of the rows, half of them new", _upsert),
    Tenfold("compaction of every fragment, with its btree", _compact),
)
