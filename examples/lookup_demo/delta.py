"""deltalake's scan of a table."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal

import deltalake
import pilum
import pyarrow as pa

from . import DemoError
from .lookups import Filter


def delta_reader(source: pilum.Source) -> Callable[[Filter | None], pa.Table]:
    table = deltalake.DeltaTable(source.location, version=source.version)
    for file in table.file_uris():
        if "://" in file.removeprefix("file://"):
            raise DemoError(f"it names {file}, which is not on the local disk")

    def read(where: Filter | None) -> pa.Table:
        # As SQL, since the library's tuple filters take no decimals and match no bytes.
        condition = where.sql([sql_literal(value) for value in where.values]) if where else None
        # The faster of the library's two engines, and the one that reads deletion vectors and column mapping.
        return table.to_pyarrow_table(filters=condition, engine="datafusion")

    return read


def sql_literal(scalar: pa.Scalar) -> str:
    match value := scalar.as_py():
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case float():
            return f"CAST('{value}' AS {'FLOAT' if scalar.type == pa.float32() else 'DOUBLE'})"
        case Decimal():
            return f"CAST('{value:f}' AS DECIMAL({scalar.type.precision}, {scalar.type.scale}))"
        case date():
            return f"'{value.isoformat()}'"
        case _:
            return str(value)
