"""Lookups on the remote dataset, counted in rounds of concurrent requests."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from benches.events.queries import Queries
from benches.harness.agreement import difference, expect
from benches.harness.markdown import number, table
from benches.harness.measurement import summarise
from benches.harness.rows import Figure
from benches.harness.suite import Workload
from benches.remote.copies import DELAY, URI, Copies
from benches.remote.proxy import Request, rounds
from benches.remote.reader import Query, Reader, read

_FEWEST_REPEATS = 3
_SEED = 8


@dataclass(frozen=True)
class Trial:
    seconds: float
    rise_mib: float | None
    requests: list[Request]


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
            _figure(f"{self.name}, from a new process, opening included", cold, self.most_cold),
            _figure(f"{self.name}, second query of a process", other, None),
            _figure(f"{self.name}, index and page maps cached", cached, self.most_cached),
        ]


def _trial(copies: Copies, reader: Reader, query: Query) -> Trial:
    copies.proxy.drain()
    rows, seconds, rise = reader.ask(query)
    expect("the difference from the local copy", difference(rows, read(copies.pilum.dataset, query)), None)
    return Trial(seconds, rise, copies.proxy.drain())


def _figure(work: str, trials: list[Trial], most: int | None) -> Figure:
    middle = sorted(trials, key=lambda trial: rounds(trial.requests))[len(trials) // 2].requests
    timed = summarise({"Pilum": [1000 * t.seconds for t in trials]}, {"Pilum": [t.rise_mib for t in trials]})
    kibibytes = sum(request.reply_bytes for request in middle) / 1024
    basis = (
        f"{number(timed.figures['Pilum'])} ms at {DELAY * 1000:.0f} ms a request; {len(middle):,} requests; "
        f"{number(kibibytes)} KiB"
    )
    missed = most is not None and rounds(middle) > most
    details = f"{work}:\n\n{_listed(middle)}" if missed else ""
    return Figure(f"rounds for {work}", rounds(middle), "", most, basis, details, timed)


def _listed(requests: list[Request]) -> str:
    rows = ([str(r.round), f"{r.method} {r.path}", r.headers.get("range", ""), f"{r.reply_bytes:,}"] for r in requests)
    return table(["Round", "Request", "Range", "Bytes"], rows)


WORKLOADS = [
    Lookup("`trace = ?`, 1 row", lambda queries: queries.trace().where, most_cold=6, most_cached=1),
    Lookup("`user_id = ?`, 10 rows", lambda queries: queries.user().where),
    Lookup("`take` 100 rows", lambda queries: queries.positions(100)),
]
