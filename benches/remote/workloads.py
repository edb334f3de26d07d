"""Lookups on the remote dataset, counted in rounds of concurrent requests."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from benches.events.queries import Queries
from benches.harness.agreement import difference, expect
from benches.harness.rows import Figure
from benches.harness.suite import Workload
from benches.remote.copies import URI, Copies
from benches.remote.reader import Query, Reader, read
from benches.remote.trials import DELAY, LONG_DELAY, Trial, rounds_figure

_FEWEST_REPEATS = 3
_SEED = 8


@dataclass(frozen=True)
class Lookup(Workload[Copies]):
    """Each process runs one query twice, and then another."""

    name: str
    draw: Callable[[Queries], Query]
    most_cold: int | None = None
    most_cached: int | None = None

    def run(self, copies: Copies, budget: float) -> list[Figure]:
        options, queries = copies.proxy.options, Queries(copies.table, _SEED)
        cold, cached, other = [], [], []
        deadline = time.monotonic() + budget
        while len(cold) < _FEWEST_REPEATS or time.monotonic() < deadline:
            with closing(Reader(URI, options)) as reader:
                query = self.draw(queries)
                cold.append(_trial(copies, reader, query))
                # Data pages are never cached, so the same query again reads those and no more.
                cached.append(_trial(copies, reader, query))
                other.append(_trial(copies, reader, self.draw(queries)))
        return [
            rounds_figure(f"{self.name}, from a new process, opening included", cold, self.most_cold),
            replace(rounds_figure(f"{self.name}, second query of a process", other, None), minor=True),
            rounds_figure(f"{self.name}, index and page maps cached", cached, self.most_cached),
        ]


class DelayedTake(Workload[Copies]):
    """Tells the rounds that a `take` needs from those that the proxy's own slowness adds."""

    name = f"`take` 100 rows, cached, at {LONG_DELAY:.0f} s a request"

    def run(self, copies: Copies, budget: float) -> Figure:
        queries, trials = Queries(copies.table, _SEED), []
        with closing(Reader(URI, copies.proxy.options)) as reader:
            for _ in range(_FEWEST_REPEATS):
                positions = queries.positions(100)
                _trial(copies, reader, positions)
                trials.append(_trial(copies, reader, positions, LONG_DELAY))
        return rounds_figure(self.name, trials, None, LONG_DELAY)


def _trial(copies: Copies, reader: Reader, query: Query, delay: float = DELAY) -> Trial:
    copies.proxy.delay = delay
    copies.proxy.drain()
    rows, seconds, rise = reader.ask(query)
    expect("the difference from the local copy", difference(rows, read(copies.pilum.dataset, query)), None)
    return Trial(seconds, rise, copies.proxy.drain())


WORKLOADS = [
    Lookup("`trace = ?`, 1 row", lambda queries: queries.trace().where, most_cold=6, most_cached=1),
    Lookup("`user_id = ?`, 10 rows", lambda queries: queries.user().where),
    Lookup("`take` 100 rows", lambda queries: queries.positions(100), most_cached=2),
    DelayedTake(),
]
