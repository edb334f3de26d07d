"""Each engine's copy of the events table, built and opened when a workload first asks for it."""

from functools import cached_property
from pathlib import Path

import pyarrow as pa

from benches.engines import DuckDb, DuckDbParquet, Engine, Lance, Pilum, PyArrow, Vortex, warmed
from benches.events import stored
from benches.harness.machine import version
from benches.harness.workdir import CachedCopies

INDEXES = {"user_id": "BTREE", "trace": "BTREE", "ts": "ZONEMAP", "session": "BLOOMFILTER"}
ART_COLUMNS = ("user_id", "trace")


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(stored.folder(root, rows), reuse=reuse)
        self.rows = rows

    @cached_property
    def table(self) -> pa.Table:
        return stored.read(self.workdir, self.rows)

    @cached_property
    def pilum(self) -> Engine:
        path = self._ours("pilum", lambda path: self._write_indexed(Pilum, path))
        return warmed(Pilum(path))

    def adopted(self, column: str) -> Engine:
        """Pilum over PyArrow's file, with an index on that column."""
        source = self._parquet

        def build(path: Path) -> None:
            Pilum.adopt(source, path)
            Pilum(path).create_indexes({column: INDEXES[column]})

        name = f"pilum-adopted-{column}-{version('pyarrow')}"
        return warmed(Pilum(self._ours(name, build)))

    @cached_property
    def lance(self) -> Engine:
        return warmed(Lance(self._peer("pylance", lambda path: self._write_indexed(Lance, path))))

    @cached_property
    def duckdb(self) -> Engine:
        return warmed(DuckDb(self._peer("duckdb", lambda path: DuckDb.write(self.table, path, ART_COLUMNS))))

    @cached_property
    def duckdb_parquet(self) -> Engine:
        return warmed(DuckDbParquet(self._parquet))

    @cached_property
    def vortex(self) -> Engine:
        return warmed(Vortex(self._peer("vortex-data", lambda path: Vortex.write(self.table, path))))

    @cached_property
    def pyarrow(self) -> Engine:
        return warmed(PyArrow(self._parquet))

    @cached_property
    def _parquet(self) -> Path:
        return self._peer("pyarrow", lambda path: PyArrow.write(self.table, path))

    def _write_indexed(self, engine: type[Engine], path: Path) -> None:
        engine.write(self.table, path)
        engine(path).create_indexes(INDEXES)
