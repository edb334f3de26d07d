"""The table that Spark reads, its session, and the tables of small files. Each is made when it is first needed."""

import os
import sys
from functools import cached_property
from pathlib import Path

import pilum
import pilum.spark
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from benches.files import table as narrow
from benches.files.copies import Copies as SmallFiles
from benches.harness import machine
from benches.harness.workdir import CachedCopies

# The largest table that is planned has a file for this many of the suite's rows.
ROWS_PER_SMALL_FILE = 1_000
# One row group, by PyArrow's default.
_FILE_ROWS = 1 << 20
_LOOPBACK = "127.0.0.1"


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"spark-r{narrow.REVISION}-{rows}", reuse=reuse)
        self.rows = rows
        self.file_ids = [range(first, min(first + _FILE_ROWS, rows)) for first in range(0, rows, _FILE_ROWS)]
        # At the default sizes, these are the files that the files suite has cached.
        self.small = SmallFiles(root, rows // ROWS_PER_SMALL_FILE * narrow.ROWS_PER_FILE, reuse=reuse, baseline=None)
        self._session: SparkSession | None = None

    @cached_property
    def frames(self) -> dict[str, DataFrame]:
        """The same files through each reader, in one session."""
        files = self._peer("pyarrow", self._write)
        indexed = self._ours(
            f"pilum-{files.parent.name}", lambda path: pilum.adopt(files, path).create_scalar_index("key", "BTREE")
        )
        self._session = _start_spark()
        return {
            "Pilum": self._session.read.format("pilum").load(str(indexed)),
            "Spark/Parquet": self._session.read.parquet(str(files)),
        }

    def close(self) -> None:
        if self._session is not None:
            self._session.stop()

    def _write(self, folder: Path) -> None:
        folder.mkdir()
        for file, ids in enumerate(self.file_ids):
            pq.write_table(narrow.rows_in(ids), folder / f"{file:06}.parquet")


def _start_spark() -> SparkSession:
    """On every core, and out of the network's reach. The settings that affect speed are Spark's defaults."""
    os.environ.update(SPARK_LOCAL_IP=_LOOPBACK, PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": _LOOPBACK,
        "spark.driver.bindAddress": _LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master(f"local[{machine.cores()}]").config(map=settings).getOrCreate()
    pilum.spark.register(session)
    return session
