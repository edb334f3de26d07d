"""PyIceberg's scan of a table, kept to the local disk."""

import re
from collections.abc import Callable
from pathlib import Path

import pilum
import pyarrow as pa
from pyiceberg import expressions
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan

from . import DemoError
from .lookups import Filter


class LocalFileIO(PyArrowFileIO):
    """Refuses other stores, which any path in a table's metadata or manifests may name."""

    def new_input(self, location: str) -> PyArrowFile:
        scheme, _, _ = self.parse_location(location)
        if scheme != "file":
            raise DemoError(f"it names {location}, which is not on the local disk")
        return super().new_input(location)


def iceberg_reader(source: pilum.Source, given: str) -> Callable[[Filter | None], pa.Table]:
    root = Path(source.location)
    file = Path(given) if Path(given).is_file() else max(root.glob("metadata/*.metadata.json"), key=metadata_number)
    io = LocalFileIO()
    metadata = FromInputFile.table_metadata(io.new_input(str(file.absolute())))
    # PyIceberg follows the paths that the table records, which after a move lead to other files, or to another store.
    if root.is_dir() and Path(metadata.location.removeprefix("file:")).resolve() != root.resolve():
        raise DemoError(f"it was moved from {metadata.location}, where PyIceberg would look for its files")

    # Naming a snapshot also selects its schema, which lacks any later rename.
    snapshot_id = None if metadata.current_snapshot_id == source.version else source.version

    def read(where: Filter | None) -> pa.Table:
        condition = row_filter(where) if where else expressions.AlwaysTrue()
        return DataScan(table_metadata=metadata, io=io, row_filter=condition, snapshot_id=snapshot_id).to_arrow()

    return read


def row_filter(where: Filter) -> expressions.BooleanExpression:
    values = list(where.params().values())
    if where.operator == "=":
        return expressions.EqualTo(where.column, values[0])
    if where.operator == "IN":
        return expressions.In(where.column, values)
    return expressions.And(
        expressions.GreaterThanOrEqual(where.column, values[0]), expressions.LessThanOrEqual(where.column, values[1])
    )


def metadata_number(file: Path) -> int:
    """The number in a name such as `v7.metadata.json` or `00007-<uuid>.metadata.json`."""
    digits = re.match(r"v?(\d+)", file.name)
    return int(digits[1]) if digits else -1
