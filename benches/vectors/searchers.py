"""How each system indexes the vectors and answers a query with the ids of its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import pyarrow as pa

from benches.engines import Lance, Pilum
from benches.harness.timing import Call
from benches.vectors.table import NEIGHBOURS, Ids, Query, Vectors

# The refine factors worth trying, the most thorough first.
Refines = tuple[int | None, ...]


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
    refines: Refines
    # Whether it must be told to leave out its index when few rows pass.
    has_exact = True

    def search(self, setting: Setting, query: Query) -> Call:
        raise NotImplementedError


def index_vectors(engine: Pilum | Lance, index_type: str, lists: int) -> None:
    engine.dataset.create_index("v", index_type, metric="L2", num_partitions=lists)


class DatasetSearcher(Searcher):
    def __init__(self, engine: Pilum | Lance, refines: Refines) -> None:
        engine.warm()
        self.name = engine.name
        self.refines = refines
        # Pilum's planner picks the exact search.
        self.has_exact = not isinstance(engine, Pilum)
        self._dataset = engine.dataset

    def index_bytes(self) -> int:
        return next(each.total_size_bytes for each in self._dataset.describe_indices() if each.field_names == ["v"])

    def search_batch(self, queries: Sequence[Query]) -> Call:
        """In one call, with default settings and no filter. The answer has the ids for each query."""
        nearest = {"column": "v", "q": np.stack([query.vector for query in queries]), "k": NEIGHBOURS}

        def split(found: pa.Table) -> list[Ids]:
            ids, owners = found["id"].to_numpy(), found["query_index"].to_numpy()
            return [ids[owners == index] for index in range(len(queries))]

        return Call(lambda: self._dataset.to_table(columns=["id"], nearest=nearest), split)

    def search_each(self, queries: Sequence[Query]) -> Call:
        """As `search_batch`, but with a call for each query."""
        calls = [self.search(Setting(), query) for query in queries]
        return Call(
            lambda: [call.run() for call in calls],
            lambda results: [call.answer(result) for call, result in zip(calls, results, strict=True)],
        )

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

    def __init__(self, name: str, path: Path, vectors: Vectors, refines: Refines) -> None:
        # One query runs on one thread anyway, and idle OpenMP threads would spin during the others' turns.
        faiss.omp_set_num_threads(1)
        self.name = name
        self.refines = refines
        self._vectors = vectors
        self._index = faiss.read_index(str(path))
        self._flat = faiss.IndexFlatL2(vectors.dimensions)
        self._flat.add(vectors.values)
        self._refined = faiss.IndexRefine(self._index, self._flat)

    @staticmethod
    def write(vectors: Vectors, description: str, path: Path) -> None:
        index = faiss.index_factory(vectors.dimensions, description)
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
