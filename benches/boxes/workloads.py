"""The windows that are measured on the buildings table, the peers, and the targets."""

import statistics
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from benches.boxes.copies import Copies
from benches.boxes.windows import Window
from benches.harness.rows import Outcome, Target
from benches.harness.suite import Workload
from benches.harness.timing import LOOKUP, Call, race


@dataclass(frozen=True)
class Windows(Workload[Copies]):
    name: str
    target: Target
    curve_order: bool
    adopted: bool

    def run(self, copies: Copies, budget: float) -> Outcome:
        stored = copies.curve if self.curve_order else copies.shuffled
        ours = stored.adopted if self.adopted else stored.written
        duckdb, flat, duckdb_parquet, sedonadb = (
            stored.duckdb,
            stored.duckdb_flat,
            stored.duckdb_parquet,
            stored.sedonadb,
        )
        rows: list[int] = []

        def counted(answer: pa.Table) -> pa.Table:
            rows.append(answer.num_rows)
            return answer

        engines: dict[str, Callable[[Window], Call]] = {
            ours.name: lambda window: replace(ours.select(window.box_predicate()), answer=counted),
            duckdb.name: lambda window: duckdb.select(window.inequalities()),
            f"{flat.name}/flat": lambda window: flat.select(window.inequalities(prefix="")),
            duckdb_parquet.name: lambda window: duckdb_parquet.select(window.inequalities()),
            sedonadb.name: lambda window: sedonadb.select(window.geometry_predicate()),
            # Not a spatial query, but one that spares it reading the polygons.
            f"{sedonadb.name}/inequalities": lambda window: sedonadb.select(window.inequalities()),
        }
        # Seeded by name, so that a workload draws the same windows alone as in a full run.
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        measurement = race(engines, lambda: Window.at_random_city(rng), LOOKUP, budget)
        return Outcome(self.name, self.target, measurement, note=f"median {statistics.median(rows):,.0f} rows")


WORKLOADS = (
    Windows("curve order, statistics only, written", Target(2), curve_order=True, adopted=False),
    Windows("curve order, statistics only, adopted", Target(2, "DuckDB/Parquet"), curve_order=True, adopted=True),
    Windows("shuffled, `RTREE`, written", Target(5), curve_order=False, adopted=False),
    Windows("shuffled, `RTREE`, adopted", Target(2, "DuckDB/Parquet"), curve_order=False, adopted=True),
)
