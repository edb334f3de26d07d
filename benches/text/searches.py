"""The searches that are measured, and their targets."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from benches.harness.agreement import unchecked
from benches.harness.rows import Outcome, Row, Target
from benches.harness.suite import Workload
from benches.harness.timing import LOOKUP, Call, race
from benches.text.copies import Copies
from benches.text.corpus import SHOPS, Match, Search
from benches.text.searchers import Lance, Pilum, Searcher, Tantivy

_OVER_LANCE = 5
_CHECKED_PER_ENGINE = 100


@dataclass(frozen=True)
class Searches(Workload[Copies]):
    """Two rows from one race, since each peer has its own target."""

    name: str
    match: Match
    words: int
    over_tantivy: float
    filtered: bool = False

    def run(self, copies: Copies, budget: float) -> list[Row]:
        # Seeded by name, so that a workload draws the same words alone as in a full run.
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        draw = partial(copies.corpus.draw, rng, self.match, self.words, filtered=self.filtered)
        answers: dict[Searcher, list[tuple[Search, pa.Table]]] = {searcher: [] for searcher in copies.searchers}

        def prepare(searcher: Searcher, search: Search) -> Call:
            call = searcher.search(search)
            return Call(call.run, answer=lambda found: answers[searcher].append((search, call.answer(found))))

        timed = race({each.name: partial(prepare, each) for each in answers}, draw, LOOKUP, budget, unchecked)
        # Afterwards, since scoring every match would empty the processor's caches between searches.
        for searcher, given in answers.items():
            for search, found in given[:_CHECKED_PER_ENGINE]:
                copies.check(searcher, search, found)

        return [
            Outcome(self.name, Target(_OVER_LANCE, Lance.name), timed.among(Pilum.name, Lance.name)),
            Outcome(
                f"{self.name}, beside a search library",
                Target(self.over_tantivy, Tantivy.name),
                timed.among(Pilum.name, Tantivy.name),
            ),
        ]


SEARCHES = (
    Searches("1 word", Match.ANY, 1, 0.33),
    Searches("all of 2 words", Match.ALL, 2, 0.33),
    Searches("a phrase of 2 words", Match.PHRASE, 2, 0.33),
    Searches("any of 3 words", Match.ANY, 3, 1),
    Searches("any of 10 words", Match.ANY, 10, 1),
    Searches(f"any of 3 words, where {1 / SHOPS:.0%} of rows pass", Match.ANY, 3, 1, filtered=True),
)
