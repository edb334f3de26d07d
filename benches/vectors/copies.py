"""Each system's copy of the vectors, built and opened when a workload first asks for it."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType

from benches.engines import Lance, Pilum
from benches.harness.workdir import CachedCopies
from benches.vectors.searchers import DatasetSearcher, Faiss, Refines, index_vectors
from benches.vectors.table import REVISION, Vectors

_LISTS = 512
# A small table gets fewer lists, or there would be too few rows to train them.
_LEAST_ROWS_PER_LIST = 256


class Copies(CachedCopies):
    name = "vectors"
    dimensions = 128
    index_type = "IVF_SQ"
    # For each of faiss's indexes, its name in the report and its codes in the words of `index_factory`.
    faiss_codes: Mapping[str, str] = MappingProxyType({"faiss": "SQ8"})
    # Pilum's default may re-rank more rows than it returns.
    pilum_refines: Refines = (4, None, 2, 1)
    lance_refines: Refines = (4, 2, None)
    faiss_refines: Refines = (4, 2, None)

    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"{self.name}-r{REVISION}-{rows}", reuse=reuse)
        self.vectors = Vectors(rows, self.dimensions)
        self.lists = min(_LISTS, rows // _LEAST_ROWS_PER_LIST)

    @cached_property
    def pilum(self) -> DatasetSearcher:
        return DatasetSearcher(Pilum(self._ours("pilum", partial(self._write, Pilum))), self.pilum_refines)

    @cached_property
    def lance(self) -> DatasetSearcher:
        return DatasetSearcher(Lance(self._peer("pylance", partial(self._write, Lance))), self.lance_refines)

    @cached_property
    def faiss(self) -> list[Faiss]:
        paths = {
            name: self._peer("faiss-cpu", partial(Faiss.write, self.vectors, f"IVF{self.lists},{codes}"), f"-{codes}")
            for name, codes in self.faiss_codes.items()
        }
        return [Faiss(name, path, self.vectors, self.faiss_refines) for name, path in paths.items()]

    def _write(self, kind: type[Pilum | Lance], path: Path) -> None:
        kind.write(self.vectors.table(), path)
        engine = kind(path)
        engine.create_indexes({"shop": "BTREE"})
        index_vectors(engine, self.index_type, self.lists)
