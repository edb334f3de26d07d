"""How each engine stores the events with their keys, and reads them by key or in order.

As in `benches.engines`, only the `Call` that a method returns is timed, and it ends in an Arrow table.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import duckdb
import lance
import pilum
import pyarrow as pa
from lance.dataset import ColumnOrdering

from benches.events import table as events
from benches.harness.timing import Call

SCHEMA = events.SCHEMA.append(pa.field("account", pa.int64()))

_SQLITE_TYPES = {pa.string(): "TEXT", pa.float64(): "REAL"}
_SQLITE_BATCH_ROWS = 1 << 16
_SQLITE_MEMORY = 2 << 30


@dataclass(frozen=True)
class Greatest:
    """The rows with the greatest values of `order`, of those that pass one comparison."""

    # A column and an operator, such as `account =`.
    comparison: str
    value: float
    order: str
    limit: int
    columns: list[str]

    @property
    def where(self) -> str:
        return f"{self.comparison} {self.value}"

    def sql(self, value: object) -> str:
        rows = f"SELECT {', '.join(self.columns)} FROM t WHERE {self.comparison} {value}"
        return f"{rows} ORDER BY {self.order} DESC LIMIT {self.limit}"


class Store:
    """An open, warm copy of the events."""

    name: ClassVar[str]

    @staticmethod
    def write(table: pa.Table, path: Path) -> None:
        raise NotImplementedError

    def greatest(self, query: Greatest) -> Call:
        raise NotImplementedError

    def get(self, ids: list[int]) -> Call:
        """Only Pilum keeps the order of the keys. The others are not charged for restoring it."""
        raise NotImplementedError


class Pilum(Store):
    name = "Pilum"

    def __init__(self, path: Path) -> None:
        self.dataset = pilum.dataset(path)
        for _ in self.dataset.to_batches():
            pass

    @staticmethod
    def write(table: pa.Table, path: Path) -> None:
        dataset = pilum.write_dataset(table, path, primary_key="id")
        create_covering_index(dataset)
        dataset.create_scalar_index("amount", "BTREE")

    def greatest(self, query: Greatest) -> Call:
        where, order = query.where, [pilum.ColumnOrdering(query.order, ascending=False)]
        return Call(lambda: self.dataset.to_table(query.columns, where, order_by=order, limit=query.limit))

    def get(self, ids: list[int]) -> Call:
        return Call(lambda: self.dataset.get(ids))


def create_covering_index(dataset: pilum.Dataset) -> None:
    dataset.create_scalar_index(["account", "ts"], "BTREE", include=["id", "amount"])


class Lance(Store):
    name = "Lance"

    def __init__(self, path: Path) -> None:
        self._dataset = lance.dataset(path)
        for _ in self._dataset.to_batches():
            pass
        for index in self._dataset.describe_indices():
            self._dataset.prewarm_index(index.name)

    @staticmethod
    def write(table: pa.Table, path: Path) -> None:
        """Its indexes have one column and give no order. One on `amount` would make it slower than its scan."""
        dataset = lance.write_dataset(table, path)
        dataset.create_scalar_index("id", "BTREE")
        dataset.create_scalar_index("account", "BITMAP")

    def greatest(self, query: Greatest) -> Call:
        where, order = query.where, [ColumnOrdering(query.order, ascending=False)]
        return Call(lambda: self._dataset.to_table(query.columns, where, order_by=order, limit=query.limit))

    def get(self, ids: list[int]) -> Call:
        where = _id_filter(ids)
        return Call(lambda: self._dataset.to_table(filter=where))


class DuckDb(Store):
    name = "DuckDB"

    def __init__(self, path: Path) -> None:
        self._connection = duckdb.connect(path, read_only=True)
        self._connection.execute("SELECT max(hash(COLUMNS(*))) FROM t").fetchall()

    @staticmethod
    def write(table: pa.Table, path: Path) -> None:
        with duckdb.connect(path) as connection:
            connection.from_arrow(table).create("t")
            connection.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
            connection.execute("CREATE INDEX account_idx ON t (account, ts)")
            connection.execute("CREATE INDEX amount_idx ON t (amount)")
            connection.execute("CHECKPOINT")

    def greatest(self, query: Greatest) -> Call:
        return self._select(query.sql(query.value))

    def get(self, ids: list[int]) -> Call:
        return self._select(f"SELECT * FROM t WHERE {_id_filter(ids)}")

    def _select(self, text: str) -> Call:
        return Call(lambda: self._connection.sql(text).to_arrow_table())


class Sqlite(Store):
    """Values are bound, so each statement is prepared only once."""

    name = "SQLite"

    def __init__(self, path: Path) -> None:
        # An immutable file is read without locks.
        self._connection = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
        self._connection.execute(f"PRAGMA mmap_size = {_SQLITE_MEMORY}")
        self._connection.execute(f"PRAGMA cache_size = -{_SQLITE_MEMORY >> 10}")
        for source in ("NOT INDEXED", "INDEXED BY account_idx", "INDEXED BY amount_idx"):
            self._connection.execute(f"SELECT sum(amount) FROM t {source}").fetchall()

    @staticmethod
    def write(table: pa.Table, path: Path) -> None:
        """A timestamp is stored as its microseconds. `id` is the row id, which every index includes."""
        table = table.set_column(SCHEMA.get_field_index("ts"), "ts", table["ts"].cast(pa.int64()))
        columns = ", ".join(f"{field.name} {_SQLITE_TYPES.get(field.type, 'INTEGER')}" for field in table.schema)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute(f"PRAGMA cache_size = -{_SQLITE_MEMORY >> 10}")
            connection.execute(f"CREATE TABLE t ({columns}, PRIMARY KEY (id))")
            for batch in table.to_batches(_SQLITE_BATCH_ROWS):
                values = [column.to_numpy(zero_copy_only=False).tolist() for column in batch.columns]
                connection.executemany(f"INSERT INTO t VALUES ({_marks(len(values))})", zip(*values, strict=True))
            connection.execute("CREATE INDEX account_idx ON t (account, ts, amount)")
            connection.execute("CREATE INDEX amount_idx ON t (amount)")
            connection.execute("ANALYZE")
            connection.commit()

    def greatest(self, query: Greatest) -> Call:
        return self._select(query.sql("?"), [query.value], query.columns)

    def get(self, ids: list[int]) -> Call:
        return self._select(f"SELECT * FROM t WHERE id IN ({_marks(len(ids))})", ids, SCHEMA.names)

    def _select(self, text: str, values: list[float], columns: list[str]) -> Call:
        row_type = pa.struct([SCHEMA.field(name) for name in columns])

        def run() -> pa.RecordBatch:
            # One conversion of the tuples is faster than one for each column.
            return pa.RecordBatch.from_struct_array(
                pa.array(self._connection.execute(text, values).fetchall(), row_type)
            )

        return Call(run, answer=pa.table)


def _id_filter(ids: list[int]) -> str:
    return f"id = {ids[0]}" if len(ids) == 1 else f"id IN ({', '.join(map(str, ids))})"


def _marks(count: int) -> str:
    return ", ".join("?" * count)
