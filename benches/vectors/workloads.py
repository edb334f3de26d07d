"""The searches that are measured, and the targets."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benches.harness.agreement import expect, unchecked
from benches.harness.markdown import number, table
from benches.harness.rows import Figure, Outcome, Row, Target
from benches.harness.suite import Workload
from benches.harness.timing import LOOKUP, Call, race
from benches.vectors.copies import Copies
from benches.vectors.searchers import Searcher, Setting
from benches.vectors.table import NEIGHBOURS, SHOPS, Ids, Query, Vectors
from benches.vectors.tuning import Tuner, missed

_RECALL = 0.95
_TUNING_QUERIES = 100
_TARGET = Target(3, "Lance")
_DEFAULTS = "defaults"


@dataclass(frozen=True)
class Search(Workload[Copies]):
    name: str
    shops: int
    # So few rows pass that Pilum must find every neighbour, and a peer may be faster without its index.
    narrow: bool = False

    def run(self, copies: Copies, budget: float) -> list[Row]:
        draw = partial(copies.vectors.query, self.shops, np.random.default_rng(zlib.crc32(self.name.encode())))
        tuner = Tuner(copies.vectors, [draw() for _ in range(_TUNING_QUERIES)], copies.lists)
        ours = copies.pilum
        recall = 1 if self.narrow else _RECALL
        lineup = {ours.name: (ours, tuner.fastest(ours, recall, try_exact=False)), _DEFAULTS: (ours, Setting())}
        for peer in (copies.lance, copies.faiss):
            lineup[peer.name] = (peer, tuner.fastest(peer, _RECALL, try_exact=self.narrow))

        answers = _Answers(copies.vectors)
        engines = {name: partial(answers.noted, name, *entry) for name, entry in lineup.items()}
        measurement = race(engines, draw, LOOKUP, budget, unchecked)
        recalls = answers.recalls()

        body = [
            [name, "" if name == _DEFAULTS else str(setting), f"{recalls[name]:.3f}", number(measurement.figures[name])]
            for name, (_, setting) in lineup.items()
        ]
        details = table([self.name.capitalize(), "Setting", "Recall on the timed queries", "ms"], body)

        def misses(name: str, least: float) -> Figure:
            basis = f"recall {recalls[name]:.4f} in {number(measurement.figures[name])} ms"
            work = f"{self.name}: neighbours missed, {'tuned' if name == ours.name else 'all defaults'}"
            return Figure(work, 100 * (1 - recalls[name]), "%", 100 * (1 - least), basis)

        note = f"recall {recalls[ours.name]:.3f}"
        outcome = Outcome(self.name, _TARGET, measurement, [_DEFAULTS], details, note)
        return [outcome, *([misses(ours.name, recall)] if self.narrow else []), misses(_DEFAULTS, recall)]


class _Answers:
    """Keeps the answers to the timed queries, since finding the true ones among them would empty the caches."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._found: dict[str, list[tuple[Query, Ids]]] = defaultdict(list)

    def noted(self, name: str, searcher: Searcher, setting: Setting, query: Query) -> Call:
        call = searcher.search(setting, query)
        return replace(call, answer=lambda result: self._found[name].append((query, call.answer(result))))

    def recalls(self) -> dict[str, float]:
        queries = [query for query, _ in next(iter(self._found.values()))]
        truths = self._vectors.true_neighbours(queries)
        recalls = {}
        for name, answers in self._found.items():
            misses = 0
            for (query, ids), truth in zip(answers, truths, strict=True):
                expect(f"{name}'s rows that fail {query.where}", ids[~self._vectors.passing(query)[ids]].tolist(), [])
                misses += missed(ids, truth)
            recalls[name] = 1 - misses / (NEIGHBOURS * len(queries))
        return recalls


WORKLOADS = (
    Search("no filter", SHOPS),
    Search("10% pass the filter", SHOPS // 10),
    Search("0.1% pass the filter", SHOPS // 1000, narrow=True),
)
