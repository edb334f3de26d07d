"""Times several engines on the same queries, and checks their answers as it goes."""

import gc
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from benches.harness.agreement import Answer, DisagreementError, difference
from benches.harness.measurement import Measurement, summarise
from benches.harness.memory import PeakWatch

Query = TypeVar("Query")
Compare = Callable[[Any, Any], str | None]

_WARM_UP_SECONDS = 0.5
_MAX_QUERIES = 500


@dataclass(frozen=True)
class Call:
    """One query, ready to run on one engine. Only `run` is timed."""

    run: Callable[[], Any]
    # For work whose result is not itself an answer, such as a write.
    answer: Callable[[Any], Answer] = lambda result: result


@dataclass(frozen=True)
class Pace:
    """How often a kind of work is repeated.

    Engines take turns, so that a slow spell of the machine falls on all of them. A turn is several
    queries long where they are short, so that the median is not of queries that each find the
    processor's caches filled by another engine.
    """

    max_warm_ups: int
    queries_per_turn: int
    min_turns: int
    # Reverses the engines' order in every other round, for a comparison so close that going first could decide it.
    alternate: bool = False


LOOKUP = Pace(max_warm_ups=200, queries_per_turn=10, min_turns=4)
SCAN = Pace(max_warm_ups=1, queries_per_turn=1, min_turns=3)
BUILD = Pace(max_warm_ups=0, queries_per_turn=1, min_turns=3)
# For builds that are too long to repeat.
ONCE = Pace(max_warm_ups=0, queries_per_turn=1, min_turns=1)


@dataclass(frozen=True)
class _Turn:
    milliseconds: list[float]
    rise_mib: float | None


def race(
    engines: Mapping[str, Callable[[Query], Call]],
    draw: Callable[[], Query],
    pace: Pace,
    budget: float,
    compare: Compare = difference,
) -> Measurement:
    """The time and memory of each engine over the same freshly drawn queries.

    Stops once `budget` seconds have passed and the pace's least number of turns is done. Raises
    `DisagreementError` if any timed answer differs from the first engine's, as `compare` sees it.
    """
    warm_ups = [draw() for _ in range(pace.max_warm_ups)]
    # An allocator keeps what is freed, so the warm-up may be the only time that an engine's memory rises.
    rises = {name: [_warm_up(prepare, warm_ups)] for name, prepare in engines.items()}

    milliseconds: dict[str, list[float]] = {name: [] for name in engines}
    deadline = time.perf_counter() + budget
    repeats = 0
    while repeats < pace.min_turns * pace.queries_per_turn or (
        repeats < _MAX_QUERIES and time.perf_counter() < deadline
    ):
        queries = [draw() for _ in range(pace.queries_per_turn)]
        for name, turn in _round(engines, queries, compare).items():
            milliseconds[name] += turn.milliseconds
            rises[name].append(turn.rise_mib)
        repeats += len(queries)
        if pace.alternate:
            engines = dict(reversed(list(engines.items())))
    return summarise(milliseconds, rises)


def _warm_up(prepare: Callable[[Query], Call], queries: list[Query]) -> float | None:
    """Returns the rise in memory."""
    watch = PeakWatch()
    deadline = time.perf_counter() + _WARM_UP_SECONDS
    for query in queries:
        prepare(query).run()
        if time.perf_counter() > deadline:
            break
    return watch.rise_mib()


def _round(engines: Mapping[str, Callable[[Query], Call]], queries: list[Query], compare: Compare) -> dict[str, _Turn]:
    """One turn for each engine."""
    first, *peers = engines
    turns = {}
    turns[first], expected = _turn(engines[first], queries)
    for peer in peers:
        turns[peer], answers = _turn(engines[peer], queries)
        for query, ours in zip(queries, expected, strict=True):
            # Popped, so that the answer to a scan is freed before the next engine runs.
            if problem := compare(ours, answers.pop(0)):
                raise DisagreementError(f"{first} and {peer} disagree: {problem}, for {str(query)[:300]}")
    return turns


def _turn(prepare: Callable[[Query], Call], queries: list[Query]) -> tuple[_Turn, list[Answer]]:
    """Memory is watched from the start of the first run to the end of the last.

    So nothing of the watch comes between short queries, and reading a write back to check it does not count.
    """
    milliseconds, answers = [], []
    for place, query in enumerate(queries, 1):
        call = prepare(query)
        if place == 1:
            watch = PeakWatch()
        gc.disable()
        try:
            start = time.perf_counter()
            result = call.run()
            seconds = time.perf_counter() - start
        finally:
            gc.enable()
        if place == len(queries):
            rise = watch.rise_mib()
        milliseconds.append(seconds * 1e3)
        answers.append(call.answer(result))
    return _Turn(milliseconds, rise), answers
