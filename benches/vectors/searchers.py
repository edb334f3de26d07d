"""How each system indexes the vectors and answers a query with the ids of its neighbours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from benches.engines import Lance, Pilum
from benches.harness.timing import Call
from benches.vectors.table import DIMENSIONS, NEIGHBOURS, Query, Vectors


@dataclass(frozen=True)
class Setting:
    """What is `None` is left to the system."""

    probes: int | None = None
    refine: int | None = None
    # Compares the query with every row that passes the filter.
    exact: bool = False

    def __str__(self) -> str:
        if self.exact:
            return "no vector index"
        return f"{self.probes} probes" + (f", refine {self.refine}" if self.refine else "")


class Searcher:
    name: str
    # The refine factors worth trying, the most thorough first.
    refines: tuple[int | None, ...] = (4, 2, None)
    # Whether it must be told to leave out its index when few rows pass.
    has_exact = True

    def search(self, setting: Setting, query: Query) -> Call:
        raise NotImplementedError


class DatasetSearcher(Searcher):
    def __init__(self, engine: Pilum | Lance) -> None:
        engine.warm()
        self.name = engine.name
        self._dataset = engine.dataset
        if isinstance(engine, Pilum):
            # Its default may re-rank more rows than it returns, and its planner picks the exact search.
            self.refines, self.has_exact = (4, None, 2, 1), False

    @staticmethod
    def write(engine: type[Pilum | Lance], vectors: Vectors, lists: int, path: Path) -> None:
        engine.write(vectors.table(), path)
        written = engine(path)
        written.create_indexes({"shop": "BTREE"})
        written.dataset.create_index("v", "IVF_SQ", metric="L2", num_partitions=lists)

    def search(self, setting: Setting, query: Query) -> Call:
        options = {
            "nprobes": setting.probes,
            "refine_factor": setting.refine,
            "use_index": False if setting.exact else None,
        }
        nearest: dict[str, Any] = {"column": "v", "q": query.vector, "k": NEIGHBOURS}
        nearest |= {name: value for name, value in options.items() if value is not None}
        # Lance logs a warning for each query that does not name `_distance`.
        columns = ["id", "_distance"] if self.name == Lance.name else ["id"]
        where = query.where
        return Call(
            lambda: self._dataset.to_table(columns=columns, nearest=nearest, filter=where, prefilter=True),
            lambda found: found["id"].to_numpy(),
        )


class Faiss(Searcher):
    """All in memory. It is handed the filter as a finished bitmap, and is not charged for making it."""

    name = "faiss"

    def __init__(self, path: Path, vectors: Vectors) -> None:
        # One query runs on one thread anyway, and idle OpenMP threads would spin during the others' turns.
        faiss.omp_set_num_threads(1)
        self._vectors = vectors
        self._index = faiss.read_index(str(path))
        self._flat = faiss.IndexFlatL2(DIMENSIONS)
        self._flat.add(vectors.values)
        self._refined = faiss.IndexRefine(self._index, self._flat)

    @staticmethod
    def write(vectors: Vectors, lists: int, path: Path) -> None:
        index = faiss.index_factory(DIMENSIONS, f"IVF{lists},SQ8")
        index.train(vectors.values)
        index.add(vectors.values)
        faiss.write_index(index, str(path))

    def search(self, setting: Setting, query: Query) -> Call:
        selector = {}
        if query.where:
            selector["sel"] = faiss.IDSelectorBitmap(np.packbits(self._vectors.passing(query), bitorder="little"))
        if setting.exact:
            index, params = self._flat, faiss.SearchParameters(**selector)
        else:
            index, params = self._index, faiss.SearchParametersIVF(nprobe=setting.probes, **selector)
        if setting.refine:
            index = self._refined
            params = faiss.IndexRefineSearchParameters(k_factor=setting.refine, base_index_params=params)
        batch = query.vector[np.newaxis]
        # It pads a short answer with -1.
        return Call(lambda: index.search(batch, NEIGHBOURS, params=params), lambda found: found[1][found[1] >= 0])
