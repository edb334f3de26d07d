"""Searches of the embeddings, the size of their index and the time to build it, and the targets."""

import os
from functools import partial

from benches.embeddings.copies import Copies
from benches.engines import Lance, Pilum
from benches.harness.agreement import expect, unchecked
from benches.harness.measurement import Measurement
from benches.harness.rows import Figure, Outcome, Target, listed
from benches.harness.suite import Workload
from benches.harness.timing import ONCE, Call, race
from benches.vectors.searchers import index_vectors
from benches.vectors.table import SHOPS
from benches.vectors.workloads import Batch, Search

_MOST_MIB = 64


class Size(Workload[Copies]):
    name = "size of the index"

    def run(self, copies: Copies, budget: float) -> Figure:
        mebibytes = {searcher.name: searcher.index_bytes() / (1 << 20) for searcher in (copies.pilum, copies.lance)}
        sizes = Measurement(mebibytes, "MiB", repeats=1)
        return Figure(self.name, mebibytes[Pilum.name], " MiB", _MOST_MIB, listed(sizes), measurement=sizes)


class Build(Workload[Copies]):
    name = "build the index"

    def run(self, copies: Copies, budget: float) -> Outcome:
        values = copies.vectors.values

        def build(kind: type[Pilum | Lance], row: int) -> Call:
            path = copies.workdir.scratch(kind.name)
            kind.write(copies.vectors.table(), path)
            engine = kind(path)
            os.sync()
            return Call(
                lambda: index_vectors(engine, copies.index_type, copies.lists), lambda _: check(kind(path), row)
            )

        def check(engine: Pilum | Lance, row: int) -> None:
            indexed = [index.num_rows_indexed for index in engine.dataset.describe_indices()]
            expect(f"the rows that {engine.name} indexed", indexed, [len(values)])
            nearest = {"column": "v", "q": values[row], "k": 1, "refine_factor": 10}
            found = engine.dataset.to_table(columns=["id", "_distance"], nearest=nearest)
            expect(f"{engine.name}'s nearest to a stored vector", found["id"].to_pylist(), [row])

        engines = {kind.name: partial(build, kind) for kind in (Pilum, Lance)}
        return Outcome(self.name, Target(1, Lance.name), race(engines, lambda: len(values) - 1, ONCE, 0, unchecked))


WORKLOADS = (Search("no filter", SHOPS, over_lance=12, over_faiss=0.5), Batch(), Size(), Build())
