"""The reads that are measured on each table. Lance should be ahead in none."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benches.engines import Engine, Select
from benches.harness.measurement import summarise
from benches.harness.rows import Outcome, Target
from benches.harness.suite import Workload
from benches.harness.timing import LOOKUP, SCAN, Call, Pace, race
from benches.shapes import first_query
from benches.shapes.copies import Copies

_TARGET = Target(1, "Lance")
_PROCESSES = 7


@dataclass(frozen=True)
class Read(Workload[Copies]):
    shape: str
    work: str
    # Takes an engine and a hundred random numbers below the count of rows.
    call: Callable[[Engine, list[int]], Call]
    pace: Pace = LOOKUP

    @property
    def name(self) -> str:
        return f"{self.shape}: {self.work}"

    def run(self, copies: Copies, budget: float) -> Outcome:
        rng, rows = np.random.default_rng(zlib.crc32(self.name.encode())), copies.rows[self.shape]
        engines = {engine.name: partial(self.call, engine) for engine in copies.engines(self.shape)}
        measurement = race(engines, lambda: rng.choice(rows, 100, replace=False).tolist(), self.pace, budget)
        return Outcome(self.name, _TARGET, measurement)


@dataclass(frozen=True)
class FirstQuery(Workload[Copies]):
    shape: str

    @property
    def name(self) -> str:
        return f"{self.shape}: opening and `key = ?` in a new process"

    def run(self, copies: Copies, budget: float) -> Outcome:
        engines = copies.engines(self.shape)
        keys = np.random.default_rng(0).integers(copies.rows[self.shape], size=_PROCESSES).tolist()
        turns = [{each.name: first_query.run(each.name.lower(), each.path, key) for each in engines} for key in keys]
        milliseconds = {each.name: [turn[each.name][0] for turn in turns] for each in engines}
        rises = {each.name: [turn[each.name][1] for turn in turns] for each in engines}
        return Outcome(self.name, _TARGET, summarise(milliseconds, rises))


def _workloads(shape: str, few: list[str]) -> list[Workload[Copies]]:
    return [
        Read(shape, "`key = ?`", lambda engine, drawn: engine.select(Select(f"key = {drawn[0]}"))),
        Read(shape, "`take` 1 row", lambda engine, drawn: engine.take(drawn[:1])),
        Read(shape, "`take` 100 rows", lambda engine, drawn: engine.take(drawn)),
        Read(shape, f"scan of {len(few)} columns", lambda engine, _: engine.select(Select(columns=few)), SCAN),
        Read(shape, "full scan", lambda engine, _: engine.select(Select()), SCAN),
        FirstQuery(shape),
    ]


WORKLOADS = (
    *_workloads("wide", ["key", "c1", "c2", "c3"]),
    *_workloads("heavy", ["key", "vector"]),
    Read("categorical", "scan of its dictionary", lambda engine, _: engine.select(Select(columns=["category"])), SCAN),
)
