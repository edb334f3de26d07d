"""The corpus and each engine's index of it, built and opened when a workload first asks for them."""

from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa

from benches.harness.agreement import DisagreementError
from benches.harness.workdir import CachedCopies
from benches.text.corpus import REVISION, Corpus, Search
from benches.text.scores import Scores
from benches.text.searchers import Lance, Pilum, Searcher, Tantivy


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"text-r{REVISION}-{rows}", reuse=reuse)
        self.corpus = Corpus(rows)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.corpus)

    @cached_property
    def searchers(self) -> list[Searcher]:
        """Ours first."""
        searchers = [
            Pilum(self._ours("pilum", partial(self._build, Pilum))),
            Lance(self._peer("pylance", partial(self._build, Lance))),
            Tantivy(self._peer("tantivy", partial(self._build, Tantivy))),
        ]
        for searcher in searchers:
            searcher.warm()
        return searchers

    def check(self, searcher: Searcher, search: Search, found: pa.Table) -> None:
        if problem := self.scores.problem(search, found, searcher.scoring):
            raise DisagreementError(f"{searcher.name} gave {problem}, for {search}")

    def _build(self, kind: type[Searcher], path: Path) -> None:
        kind.build(self.corpus.table, path).run()
