"""Each system's copy of the vectors, built and opened when a workload first asks for it."""

from functools import cached_property, partial
from pathlib import Path

from benches.engines import Lance, Pilum
from benches.harness.workdir import CachedCopies
from benches.vectors.searchers import DatasetSearcher, Faiss, Searcher
from benches.vectors.table import REVISION, Vectors

_LISTS = 512
# A small table gets fewer lists, or there would be too few rows to train them.
_LEAST_ROWS_PER_LIST = 256


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"vectors-r{REVISION}-{rows}", reuse=reuse)
        self.vectors = Vectors(rows)
        self.lists = min(_LISTS, rows // _LEAST_ROWS_PER_LIST)

    @cached_property
    def pilum(self) -> Searcher:
        path = self._ours("pilum", partial(DatasetSearcher.write, Pilum, self.vectors, self.lists))
        return DatasetSearcher(Pilum(path))

    @cached_property
    def lance(self) -> Searcher:
        path = self._peer("pylance", partial(DatasetSearcher.write, Lance, self.vectors, self.lists))
        return DatasetSearcher(Lance(path))

    @cached_property
    def faiss(self) -> Searcher:
        return Faiss(self._peer("faiss-cpu", partial(Faiss.write, self.vectors, self.lists)), self.vectors)
