"""The index's size, the time to build it, and how that and its memory grow."""

import os
from functools import partial

import numpy as np
import pilum
import pilum.query
import pyarrow as pa

from benches.files import steps as processes
from benches.files.steps import Usage
from benches.harness.agreement import expect, unchecked
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Outcome, Row, Target, growth, listed
from benches.harness.suite import Workload
from benches.harness.timing import ONCE, Call, race
from benches.text import steps
from benches.text.copies import Copies
from benches.text.corpus import Match, Search
from benches.text.searchers import Lance, Pilum, Searcher, Tantivy

_GROWTH = 10
_SEED = 29


class Size(Workload[Copies]):
    name = "size of the index"

    def run(self, copies: Copies, budget: float) -> Outcome:
        sizes = {searcher.name: searcher.index_bytes() / (1 << 20) for searcher in copies.searchers}
        return Outcome(self.name, Target(1, Lance.name), Measurement(sizes, "MiB", repeats=1))


class Build(Workload[Copies]):
    name = "build the index"

    def run(self, copies: Copies, budget: float) -> Outcome:
        def build(kind: type[Searcher], search: Search) -> Call:
            path = copies.workdir.scratch(kind.name)
            call = kind.build(copies.corpus.table, path)
            os.sync()
            return Call(call.run, answer=lambda _: check(kind(path), search))

        def check(searcher: Searcher, search: Search) -> None:
            call = searcher.search(search)
            copies.check(searcher, search, call.answer(call.run()))

        engines = {kind.name: partial(build, kind) for kind in (Pilum, Lance, Tantivy)}
        timed = race(engines, lambda: _phrase(copies), ONCE, 0, unchecked)
        return Outcome(self.name, Target(1, Tantivy.name), timed)


class TenfoldBuild(Workload[Copies]):
    name = "building at ten times the rows"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        usages = {f"{times * copies.corpus.rows:,} rows": _build_repeated(copies, times) for times in (_GROWTH, 1)}
        seconds = Measurement({name: usage.milliseconds / 1e3 for name, usage in usages.items()}, "s", repeats=1)
        peaks = Measurement({name: usage.peak_mib for name, usage in usages.items()}, "MiB", repeats=1)
        work = f"{self.name}: peak resident, default limit"
        return [
            growth(f"{self.name}: time", seconds, None),
            Figure(work, max(peaks.figures.values()), " MiB", basis=listed(peaks)),
        ]


def _build_repeated(copies: Copies, times: int) -> Usage:
    """Indexes the documents, each this many times over, in a process that does nothing else."""
    path = copies.workdir.scratch("repeated")
    pilum.write_dataset(pa.concat_tables([copies.corpus.table] * times), path)
    usage = processes.run(steps.build, path)

    dataset, search = pilum.dataset(path), _phrase(copies)
    expect("rows indexed", [each.num_rows_indexed for each in dataset.describe_indices()], [times * copies.corpus.rows])
    found = dataset.to_table(["id"], full_text_query=pilum.query.PhraseQuery(search.text, "text"))
    rows, _ = copies.scores.matches(search, Pilum.scoring)
    expect(f"the ids that hold {search.text!r}", sorted(found["id"].to_pylist()), np.repeat(rows, times).tolist())
    return usage


def _phrase(copies: Copies) -> Search:
    """It needs every part of an index, the positions too."""
    return copies.corpus.draw(np.random.default_rng(_SEED), Match.PHRASE, 2)
