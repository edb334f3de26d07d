"""`--check`: a second opinion on every result, from DuckDB."""

from collections.abc import Iterator
from contextlib import contextmanager

import pilum
import pyarrow as pa

from . import DemoError
from .keys import quote
from .lookups import Filter
from .parquet import parquet_files, partition_columns
from .scans import is_local, own_scan


class DuckDbOracle:
    """Compares results inside DuckDB, whose equality covers NaN and nested values."""

    def __init__(self, ds: pilum.Dataset, given: str) -> None:
        try:
            import duckdb
        except ImportError:
            raise DemoError("--check needs DuckDB; install examples/requirements.txt") from None
        if not is_local(ds):
            raise DemoError("--check reads only files on the local disk")

        self._error = duckdb.Error
        self._db = duckdb.connect()
        with self._asking():
            if ds.source.format == "parquet":
                files = parquet_files(ds, given)
                partitioned = len(partition_columns(ds.schema, files)) > 0
                self._db.read_parquet(files, hive_partitioning=partitioned, union_by_name=True).create_view("source")
            else:
                # A table's files alone would also give the rows that it has deleted.
                self._db.register("source", own_scan(ds, given).read())
            rows = self._count("FROM source")
        if rows != ds.count_rows():
            raise DemoError(f"the dataset has {ds.count_rows():,} rows, but DuckDB counts {rows:,}")

    def check(self, where: Filter, result: pa.Table) -> None:
        # The values go in as an Arrow table, which keeps their exact types.
        bound = pa.table([pa.repeat(value, 1) for value in where.values], names=list(where.params()))
        condition = where.sql([f"(SELECT {name} FROM bound)" for name in bound.column_names])
        columns = ", ".join(map(quote, result.column_names))
        with self._asking():
            self._db.register("bound", bound)
            self._db.register("ours", result)
            self._db.execute(f"CREATE OR REPLACE TEMP TABLE theirs AS SELECT {columns} FROM source WHERE {condition}")
            extra = self._count("FROM ours EXCEPT ALL FROM theirs")
            missing = self._count("FROM theirs EXCEPT ALL FROM ours")
        if extra or missing:
            raise DemoError(
                f"the result differs from DuckDB's, with {extra:,} rows extra and {missing:,} missing, "
                f"for {where.sql()} with {where.params()}"
            )

    def _count(self, query: str) -> int:
        [(count,)] = self._db.execute(f"SELECT count(*) FROM ({query})").fetchall()
        return count

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except self._error as error:
            raise DemoError(f"DuckDB cannot check these files: {error}") from None
