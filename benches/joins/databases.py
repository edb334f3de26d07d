"""How each engine holds the TPC-H tables, and answers SQL text with an Arrow table."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

import datafusion
import duckdb
import pilum
import pyarrow as pa
import pyarrow.parquet as pq

from benches.harness.timing import Call

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
BTREES = {"lineitem": ("l_partkey", "l_orderkey"), "orders": ("o_custkey",), "customer": ("c_name",)}


def parquet_files(folder: Path) -> Mapping[str, Path]:
    return {table: folder / f"{table}.parquet" for table in TABLES}


class Database:
    name: str

    def answer(self, text: str) -> pa.Table:
        raise NotImplementedError

    def call(self, text: str) -> Call:
        return Call(lambda: self.answer(text))


class Pilum(Database):
    def __init__(self, path: Path, *, filters: bool) -> None:
        self.name = "Pilum" if filters else "filters off"
        self._tables = {table: pilum.dataset(path / table) for table in TABLES}
        self._options = {} if filters else {"runtime_filter.enabled": False}

    @staticmethod
    def write(source: Path, path: Path) -> None:
        for table, file in parquet_files(source).items():
            dataset = pilum.write_dataset(pq.read_table(file), path / table)
            for column in BTREES.get(table, ()):
                dataset.create_scalar_index(column, "BTREE")

    def answer(self, text: str) -> pa.Table:
        return pilum.sql(text, self._tables, options=self._options).to_table()

    def bytes_read(self, text: str) -> int:
        profile = pilum.sql(text, self._tables, options=self._options).profile()
        return profile["data_bytes_read"] + profile["index_bytes_read"]


class _DuckDb(Database):
    _connection: duckdb.DuckDBPyConnection

    def answer(self, text: str) -> pa.Table:
        return self._connection.sql(text).to_arrow_table()


class DuckDb(_DuckDb):
    """Its own file, checkpointed and warm."""

    name = "DuckDB"
    _write_settings: Mapping[str, str] = MappingProxyType({})

    def __init__(self, path: Path) -> None:
        self._connection = duckdb.connect(path, read_only=True)
        # Fills its buffer pool, which a few selective queries would not.
        for table in TABLES:
            self._connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()

    @classmethod
    def write(cls, source: Path, path: Path) -> None:
        with duckdb.connect(path, config=dict(cls._write_settings)) as connection:
            for table, file in parquet_files(source).items():
                connection.read_parquet(str(file)).create(table)
            connection.execute("CHECKPOINT")


class DuckDbOlderFormat(DuckDb):
    """The same engine on a file in its format 1.2, which has no `DICT_FSST`.

    That encoding, the default for `l_comment`, makes DuckDB several times slower at the selective joins.
    """

    name = "DuckDB/1.2"
    _write_settings = MappingProxyType({"storage_compatibility_version": "v1.2.0"})


class DuckDbParquet(_DuckDb):
    name = "DuckDB/Parquet"

    def __init__(self, source: Path) -> None:
        self._connection = duckdb.connect()
        self._connection.execute("SET parquet_metadata_cache = true")
        for table, file in parquet_files(source).items():
            self._connection.read_parquet(str(file)).create_view(table)


class DataFusion(Database):
    """With `pushdown`, which is off by default, its Parquet reader applies filters row by row, a join's included."""

    def __init__(self, source: Path, *, pushdown: bool) -> None:
        self.name = "DataFusion/pushdown" if pushdown else "DataFusion"
        config = datafusion.SessionConfig()
        if pushdown:
            config = config.set("datafusion.execution.parquet.pushdown_filters", "true")
        self._context = datafusion.SessionContext(config)
        for table, file in parquet_files(source).items():
            self._context.register_parquet(table, str(file))

    def answer(self, text: str) -> pa.Table:
        return self._context.sql(text).to_arrow_table()
