"""Each engine's copy of the TPC-H tables, built and opened when a workload first asks for it."""

import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

from benches.harness.machine import version
from benches.harness.workdir import CachedCopies
from benches.joins.databases import DataFusion, DuckDb, DuckDbOlderFormat, DuckDbParquet, Pilum, parquet_files

# About as many as `lineitem` has at scale factor 1.
ROWS_PER_SCALE = 6_000_000


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"joins-{rows}-tpchgen-{version('tpchgen-cli')}", reuse=reuse)
        self.scale = rows / ROWS_PER_SCALE

    @cached_property
    def pilum(self) -> Pilum:
        return Pilum(self._datasets, filters=True)

    @cached_property
    def filters_off(self) -> Pilum:
        return Pilum(self._datasets, filters=False)

    @cached_property
    def duckdb(self) -> DuckDb:
        return DuckDb(self._peer("duckdb", lambda path: DuckDb.write(self._parquet, path)))

    @cached_property
    def duckdb_older_format(self) -> DuckDb:
        path = self._peer("duckdb", lambda path: DuckDbOlderFormat.write(self._parquet, path), "-format-1.2")
        return DuckDbOlderFormat(path)

    @cached_property
    def duckdb_parquet(self) -> DuckDbParquet:
        return DuckDbParquet(self._parquet)

    @cached_property
    def datafusion(self) -> DataFusion:
        return DataFusion(self._parquet, pushdown=False)

    @cached_property
    def datafusion_pushdown(self) -> DataFusion:
        return DataFusion(self._parquet, pushdown=True)

    def sorted_values(self, table: str, column: str) -> list[str]:
        return sorted(pq.read_table(parquet_files(self._parquet)[table], columns=[column])[column].to_pylist())

    @cached_property
    def _datasets(self) -> Path:
        return self._ours("pilum", lambda path: Pilum.write(self._parquet, path))

    @cached_property
    def _parquet(self) -> Path:
        def build(path: Path) -> None:
            generator = Path(sys.executable).with_name("tpchgen-cli")
            options = [f"--scale-factor={self.scale}", f"--output-dir={path}", "--quiet"]
            subprocess.run([generator, "parquet", *options], check=True, stdout=sys.stderr)

        return self._peer("tpchgen-cli", build)
