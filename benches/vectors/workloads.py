"""The searches that are measured, and the targets."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, cycle

import numpy as np

from benches.engines import Lance, Pilum
from benches.harness.agreement import DisagreementError, expect, unchecked
from benches.harness.markdown import number, table
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Outcome, Row, Target
from benches.harness.suite import Workload
from benches.harness.timing import LOOKUP, Call, Pace, race
from benches.vectors.copies import Copies
from benches.vectors.searchers import Searcher, Setting
from benches.vectors.table import NEIGHBOURS, SHOPS, Ids, Query, Vectors
from benches.vectors.tuning import Tuner, missed

_RECALL = 0.95
_QUERIES = 500
# With no budget, this times each query once.
_EACH_ONCE = replace(LOOKUP, min_turns=_QUERIES // LOOKUP.queries_per_turn)
_BATCH = 100
_EVERY_BATCH = Pace(max_warm_ups=_QUERIES // _BATCH, queries_per_turn=_QUERIES // _BATCH, min_turns=3)
_DEFAULTS = "defaults"
_ONE_BY_ONE = "one by one"

# The setting that each system is timed with, by its name in the report.
Lineup = Mapping[str, tuple[Searcher, Setting]]


@dataclass(frozen=True)
class Search(Workload[Copies]):
    name: str
    shops: int
    over_lance: float
    over_faiss: float | None = None
    # So few rows pass that Pilum must find every neighbour, and a peer may be faster without its index.
    narrow: bool = False

    def run(self, copies: Copies, budget: float) -> list[Row]:
        drawn = _draw(copies.vectors, self.name, self.shops, _QUERIES + _EACH_ONCE.max_warm_ups)
        timed, warm_ups = drawn[:_QUERIES], drawn[_QUERIES:]
        truths = copies.vectors.true_neighbours(timed)
        lineup = self._tuned(copies, Tuner(timed, truths, copies.lists))

        found: dict[str, list[Ids]] = defaultdict(list)

        def noted(name: str, query: Query) -> Call:
            searcher, setting = lineup[name]
            call = searcher.search(setting, query)
            return replace(call, answer=lambda result: found[name].append(call.answer(result)))

        engines = {name: partial(noted, name) for name in lineup}
        measurement = race(engines, partial(next, chain(warm_ups, timed)), _EACH_ONCE, 0, unchecked)

        # Afterwards, since checking would empty the processor's caches between searches.
        recalls = {name: _recall(answers, truths) for name, answers in found.items()}
        for name, answers in found.items():
            _check_filters(name, copies.vectors, timed, answers)
            if name != _DEFAULTS and recalls[name] < _RECALL:
                raise DisagreementError(f"{name} was tuned to recall {_RECALL}, but timed at {recalls[name]}")
        return [*self._outcomes(copies, lineup, measurement, recalls), *self._misses(measurement, recalls)]

    @property
    def _our_recall(self) -> float:
        return 1 if self.narrow else _RECALL

    def _tuned(self, copies: Copies, tuner: Tuner) -> Lineup:
        ours = copies.pilum
        lineup: dict[str, tuple[Searcher, Setting]] = {
            ours.name: (ours, tuner.fastest(ours, self._our_recall, try_exact=False)),
            _DEFAULTS: (ours, Setting()),
        }
        for peer in (copies.lance, *copies.faiss):
            lineup[peer.name] = (peer, tuner.fastest(peer, _RECALL, try_exact=self.narrow))
        return lineup

    def _outcomes(
        self, copies: Copies, lineup: Lineup, measurement: Measurement, recalls: Mapping[str, float]
    ) -> list[Outcome]:
        body = [
            [name, "" if name == _DEFAULTS else str(setting), f"{recalls[name]:.3f}", number(measurement.figures[name])]
            for name, (_, setting) in lineup.items()
        ]
        details = table([self.name.capitalize(), "Setting", "Recall on the timed queries", "ms"], body)
        note = f"recall {recalls[Pilum.name]:.3f}"
        outcome = Outcome(self.name, Target(self.over_lance, Lance.name), measurement, [_DEFAULTS], details, note)
        if self.over_faiss is None:
            return [outcome]
        faiss = min(copies.faiss_codes, key=lambda name: measurement.figures[name])
        return [outcome, replace(outcome, target=Target(self.over_faiss, faiss), details="")]

    def _misses(self, measurement: Measurement, recalls: Mapping[str, float]) -> list[Figure]:
        def misses(name: str, label: str) -> Figure:
            basis = f"recall {recalls[name]:.4f} in {number(measurement.figures[name])} ms"
            return _missed_figure(f"{self.name}: neighbours missed, {label}", recalls[name], self._our_recall, basis)

        return [*([misses(Pilum.name, "tuned")] if self.narrow else []), misses(_DEFAULTS, "all defaults")]


class Batch(Workload[Copies]):
    """Pilum with its defaults and no filter, on the same queries both ways."""

    name = f"a batch of {_BATCH} queries"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        queries = _draw(copies.vectors, self.name, SHOPS, _QUERIES)
        truths = copies.vectors.true_neighbours(queries)
        ways = {Pilum.name: copies.pilum.search_batch, _ONE_BY_ONE: copies.pilum.search_each}
        recalls: dict[str, list[float]] = defaultdict(list)

        def noted(name: str, batch: slice) -> Call:
            call = ways[name](queries[batch])
            return replace(call, answer=lambda found: recalls[name].append(_recall(call.answer(found), truths[batch])))

        batches = cycle(slice(first, first + _BATCH) for first in range(0, _QUERIES, _BATCH))
        engines = {name: partial(noted, name) for name in ways}
        measurement = race(engines, partial(next, batches), _EVERY_BATCH, budget, unchecked)

        means = {name: float(np.mean(each)) for name, each in recalls.items()}
        basis = "; ".join(f"{name}: recall {mean:.4f}" for name, mean in means.items())
        return [
            Outcome(self.name, Target(3, _ONE_BY_ONE), measurement, variants=[_ONE_BY_ONE]),
            _missed_figure(f"{self.name}: neighbours missed, all defaults", min(means.values()), _RECALL, basis),
        ]


def _draw(vectors: Vectors, work: str, shops: int, count: int) -> list[Query]:
    # Seeded by name, so that a workload draws the same queries alone as in a full run.
    rng = np.random.default_rng(zlib.crc32(work.encode()))
    return [vectors.query(shops, rng) for _ in range(count)]


def _recall(answers: Sequence[Ids], truths: Sequence[Ids]) -> float:
    misses = sum(missed(ids, truth) for ids, truth in zip(answers, truths, strict=True))
    return 1 - misses / (NEIGHBOURS * len(truths))


def _check_filters(name: str, vectors: Vectors, queries: Sequence[Query], answers: Sequence[Ids]) -> None:
    for query, ids in zip(queries, answers, strict=True):
        expect(f"{name}'s rows that fail {query.where}", ids[~vectors.passing(query)[ids]].tolist(), [])


def _missed_figure(work: str, recall: float, least: float, basis: str) -> Figure:
    return Figure(work, 100 * (1 - recall), "%", 100 * (1 - least), basis)


WORKLOADS = (
    Search("no filter", SHOPS, over_lance=3, over_faiss=0.9),
    Search("10% pass the filter", SHOPS // 10, over_lance=3, over_faiss=0.7),
    Search("0.1% pass the filter", SHOPS // 1000, over_lance=3, narrow=True),
    Batch(),
)
