"""A source's own scan: its usual library, which opens the source once and is given each filter to push down."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pilum
import pyarrow as pa

from . import DemoError
from .lookups import Filter
from .parquet import parquet_reader

# Gives the rows that pass a filter, or all rows for None.
Reader = Callable[[Filter | None], pa.Table]

LIBRARIES = {"delta": "deltalake", "iceberg": "PyIceberg", "parquet": "pyarrow.dataset"}


class ScanError(DemoError):
    """A library cannot read a source, or must not."""


@dataclass(frozen=True)
class Scan:
    name: str
    reader: Reader

    def read(self, where: Filter | None = None) -> pa.Table:
        with library_errors(self.name):
            return self.reader(where)


def own_scan(ds: pilum.Dataset, given: str) -> Scan:
    """The scan of the source that `ds` adopted from the path `given`."""
    name = LIBRARIES[ds.source.format]
    with library_errors(name):
        if not is_local(ds):
            raise ScanError("the demo gives it only files on the local disk")
        # Imported only now, so that a source needs no library but its own.
        if ds.source.format == "delta":
            from .delta import delta_reader

            return Scan(name, delta_reader(ds.source))
        if ds.source.format == "iceberg":
            from .iceberg import iceberg_reader

            return Scan(name, iceberg_reader(ds.source, given))
        return Scan(name, parquet_reader(ds, given))


def unindexed_scan(ds: pilum.Dataset) -> Scan:
    """Pilum without its indexes, which stands in where the source's own library cannot be used."""

    def read(where: Filter | None) -> pa.Table:
        return where.scanner(ds, use_scalar_index=False).to_table() if where else ds.to_table()

    return Scan("Pilum's scan", read)


def is_local(ds: pilum.Dataset) -> bool:
    return "://" not in ds.source.location


@contextmanager
def library_errors(library: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ScanError(f"{error.name} is missing; install examples/requirements.txt") from None
    # None of the libraries has one base for its errors.
    except Exception as error:
        raise ScanError(f"{library} cannot scan this source: {error}") from None
