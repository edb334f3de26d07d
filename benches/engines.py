"""How each engine writes and reads a table, with its default settings.

A method that returns a `Call` does its preparation at once, and leaves only the engine's own work
to be timed. Every read ends in an Arrow table or a count.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import duckdb
import lance
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import sedonadb
import vortex

from benches.harness.timing import Call


@dataclass(frozen=True)
class Select:
    """A filter, as SQL text that an engine gets unchanged, and the columns to return."""

    where: str | None = None
    columns: list[str] | None = None

    def sql(self) -> str:
        """The whole statement, for an engine in which the rows are named `t`."""
        return f"SELECT {', '.join(self.columns or ['*'])} FROM t" + (f" WHERE {self.where}" if self.where else "")


class Engine:
    """An open table. An engine overrides the operations that it is compared on."""

    name: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def write(cls, table: pa.Table, path: Path) -> None:
        raise NotImplementedError

    def create_indexes(self, kinds: Mapping[str, str]) -> None:
        """Indexes each column with the kind given for it, replacing any such index."""
        raise NotImplementedError

    def warm(self) -> None:
        """Fills the engine's own caches, as in a process that has served the table for a while."""
        self.select(Select()).run()

    def select(self, query: Select) -> Call:
        raise NotImplementedError

    def count(self, where: str) -> Call:
        raise NotImplementedError

    def take(self, positions: list[int]) -> Call:
        raise NotImplementedError

    def upsert(self, rows: pa.Table, key: str) -> Call:
        raise NotImplementedError

    def data_files(self) -> Iterable[Path]:
        """The files that hold the rows, without indexes or manifests."""
        return [self.path]


def warmed(engine: Engine) -> Engine:
    engine.warm()
    return engine


class _Dataset(Engine):
    """Pilum and Lance, which share an API."""

    dataset: "pilum.Dataset | lance.LanceDataset"

    def create_indexes(self, kinds: Mapping[str, str]) -> None:
        for column, kind in kinds.items():
            self.dataset.create_scalar_index(column, kind, replace=True)

    def select(self, query: Select) -> Call:
        return Call(lambda: self.dataset.to_table(columns=query.columns, filter=query.where))

    def count(self, where: str) -> Call:
        return Call(lambda: self.dataset.count_rows(where))

    def take(self, positions: list[int]) -> Call:
        return Call(lambda: self.dataset.take(positions))

    def upsert(self, rows: pa.Table, key: str) -> Call:
        return Call(
            lambda: self.dataset.merge_insert(key).when_matched_update_all().when_not_matched_insert_all().execute(rows)
        )


class Pilum(_Dataset):
    name = "Pilum"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.dataset = pilum.dataset(path)

    @classmethod
    def write(cls, table: pa.Table, path: Path) -> None:
        pilum.write_dataset(table, path)

    @classmethod
    def adopt(cls, source: Path, path: Path) -> None:
        pilum.adopt(source, path)

    def data_files(self) -> Iterable[Path]:
        return map(Path, self.dataset.data_files())


class Lance(_Dataset):
    name = "Lance"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.dataset = lance.dataset(path)

    @classmethod
    def write(cls, table: pa.Table, path: Path) -> None:
        lance.write_dataset(table, path)

    def warm(self) -> None:
        super().warm()
        for index in self.dataset.describe_indices():
            self.dataset.prewarm_index(index.name)

    def data_files(self) -> Iterable[Path]:
        return (self.path / "data").iterdir()


class _Sql(Engine):
    """A DuckDB connection in which the rows are named `t`."""

    connection: duckdb.DuckDBPyConnection

    def warm(self) -> None:
        self.connection.execute("SELECT max(hash(COLUMNS(*))) FROM t").fetchall()

    def select(self, query: Select) -> Call:
        text = query.sql()
        # `execute` would copy the rows once more on their way to Arrow, and binding values is no faster than literals.
        return Call(lambda: self.connection.sql(text).to_arrow_table())

    def count(self, where: str) -> Call:
        text = f"SELECT count(*) FROM t WHERE {where}"
        return Call(lambda: self.connection.execute(text).fetchall()[0][0])


class DuckDb(_Sql):
    name = "DuckDB"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.connection = duckdb.connect(path, read_only=True)

    @classmethod
    def write(cls, table: pa.Table, path: Path, art_columns: Iterable[str] = ()) -> None:
        with duckdb.connect(path) as connection:
            connection.from_arrow(table).create("t")
            for column in art_columns:
                connection.execute(f"CREATE INDEX {column}_idx ON t ({column})")
            connection.execute("CHECKPOINT")


class DuckDbParquet(_Sql):
    name = "DuckDB/Parquet"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.connection = duckdb.connect()
        self.connection.execute("SET parquet_metadata_cache = true")
        self.connection.read_parquet(str(path)).create_view("t")


class SedonaDb(Engine):
    """Reads a GeoParquet file."""

    name = "SedonaDB"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.context = sedonadb.connect()
        # Off by default, though it makes a window faster.
        self.context.sql("SET datafusion.execution.parquet.pushdown_filters = true").execute()
        self.context.read_parquet(path).to_view("t")

    def select(self, query: Select) -> Call:
        text = query.sql()
        return Call(lambda: self.context.sql(text).to_arrow_table())


class Vortex(Engine):
    name = "Vortex"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.file = vortex.open(str(path))
        self.prepared = self.file.to_repeated_scan()

    @classmethod
    def write(cls, table: pa.Table, path: Path) -> None:
        vortex.io.write(table, str(path))

    def select(self, query: Select) -> Call:
        if query.where:
            raise NotImplementedError("Vortex takes no SQL filter")
        return Call(lambda: self.file.to_arrow(query.columns).read_all())

    def take(self, positions: list[int]) -> Call:
        if len(positions) == 1:
            # A prepared scan takes only a range of rows, but is about twice as fast for one row.
            rows = (positions[0], positions[0] + 1)
            return Call(lambda: self.prepared.execute(row_range=rows).to_arrow().read_all())
        # Vortex needs increasing positions. It is charged neither for sorting them nor for restoring the order.
        indices = vortex.array(pa.array(sorted(positions), pa.uint64()))
        return Call(lambda: self.file.to_arrow(indices=indices).read_all())


class PyArrow(Engine):
    name = "PyArrow"

    @classmethod
    def write(cls, table: pa.Table, path: Path) -> None:
        pq.write_table(table, path)

    def warm(self) -> None:
        """It keeps nothing between reads."""

    def select(self, query: Select) -> Call:
        if query.where:
            raise NotImplementedError("PyArrow takes no SQL filter")
        return Call(lambda: pq.read_table(self.path, columns=query.columns))
