"""Times several engines on the same queries, and checks their answers as it goes."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from benches.harness.agreement import Answer, DisagreementError, difference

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


LOOKUP = Pace(max_warm_ups=200, queries_per_turn=10, min_turns=2)
SCAN = Pace(max_warm_ups=1, queries_per_turn=1, min_turns=3)
BUILD = Pace(max_warm_ups=0, queries_per_turn=1, min_turns=3)


@dataclass(frozen=True)
class Measurement:
    """A figure for each engine, ours first. Less is better."""

    figures: Mapping[str, float]
    unit: str
    repeats: int


def race(
    engines: Mapping[str, Callable[[Query], Call]],
    draw: Callable[[], Query],
    pace: Pace,
    budget: float,
    compare: Compare = difference,
) -> Measurement:
    """The median time of each engine over the same freshly drawn queries.

    Stops once `budget` seconds have passed and the pace's least number of turns is done. Raises
    `DisagreementError` if any timed answer differs from the first engine's, as `compare` sees it.
    """
    warm_ups = [draw() for _ in range(pace.max_warm_ups)]
    for prepare in engines.values():
        _warm_up(prepare, warm_ups)

    seconds: dict[str, list[float]] = {name: [] for name in engines}
    deadline = time.perf_counter() + budget
    repeats = 0
    while repeats < pace.min_turns * pace.queries_per_turn or (
        repeats < _MAX_QUERIES and time.perf_counter() < deadline
    ):
        queries = [draw() for _ in range(pace.queries_per_turn)]
        for name, times in _round(engines, queries, compare).items():
            seconds[name] += times
        repeats += len(queries)
    return Measurement({name: statistics.median(times) * 1e3 for name, times in seconds.items()}, "ms", repeats)


def _warm_up(prepare: Callable[[Query], Call], queries: list[Query]) -> None:
    deadline = time.perf_counter() + _WARM_UP_SECONDS
    for query in queries:
        prepare(query).run()
        if time.perf_counter() > deadline:
            return


def _round(
    engines: Mapping[str, Callable[[Query], Call]], queries: list[Query], compare: Compare
) -> dict[str, list[float]]:
    """One turn for each engine."""
    first, *peers = engines
    seconds = {}
    seconds[first], expected = _turn(engines[first], queries)
    for peer in peers:
        seconds[peer], answers = _turn(engines[peer], queries)
        for query, ours in zip(queries, expected, strict=True):
            # Popped, so that the answer to a scan is freed before the next engine runs.
            if problem := compare(ours, answers.pop(0)):
                raise DisagreementError(f"{first} and {peer} disagree: {problem}, for {str(query)[:300]}")
    return seconds


def _turn(prepare: Callable[[Query], Call], queries: list[Query]) -> tuple[list[float], list[Answer]]:
    seconds, answers = [], []
    for query in queries:
        call = prepare(query)
        gc.disable()
        try:
            start = time.perf_counter()
            result = call.run()
            seconds.append(time.perf_counter() - start)
        finally:
            gc.enable()
        answers.append(call.answer(result))
    return seconds, answers
