"""Timing Pilum and a scan on the same filters, in turns."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median, median_low

import pilum
import pyarrow as pa

from . import DemoError
from .lookups import Filter, Lookup
from .rows import same_rows
from .scans import Scan

WARM_UP_ROWS = 100


@dataclass(frozen=True)
class Result:
    """The medians of a lookup's timed filters, and what Pilum read for one more."""

    lookup: Lookup
    rows: int
    seconds: float
    scan_seconds: float
    data_bytes: int
    index_bytes: int
    pages: int
    indexes: list[str]

    @property
    def gain(self) -> float:
        return self.scan_seconds / self.seconds


def warm_up(ds: pilum.Dataset, scan: Scan, lookups: list[Lookup]) -> None:
    """Lets both sides load their code and open the files, as in a process that has been running for a while."""
    # One scan opens every file, but one lookup does not.
    rows = ds.count_rows()
    ds.take(range(0, rows, max(rows // WARM_UP_ROWS, 1)))
    for lookup in lookups:
        scan.read(lookup.warm_up)
        lookup.warm_up.scanner(ds, ignored_scalar_indices=lookup.ignored_indexes).to_table()


def measure(
    ds: pilum.Dataset, scan: Scan, lookup: Lookup, check: Callable[[Filter, pa.Table], None] | None = None
) -> Result:
    """Raises `DemoError` if the two sides ever return different rows. `check` gets each of Pilum's results too."""
    rows, seconds, scan_seconds = [], [], []
    for where in lookup.timed:
        start = time.perf_counter()
        ours = where.scanner(ds, ignored_scalar_indices=lookup.ignored_indexes).to_table()
        middle = time.perf_counter()
        theirs = scan.read(where)
        end = time.perf_counter()

        if not same_rows(ours, theirs):
            raise DemoError(
                f"Pilum's {ours.num_rows:,} rows differ from the {theirs.num_rows:,} of {scan.name}, "
                f"for {where.sql()} with {where.params()}"
            )
        if check:
            check(where, ours)

        rows.append(ours.num_rows)
        seconds.append(middle - start)
        scan_seconds.append(end - middle)

    profile = lookup.profiled.scanner(ds, ignored_scalar_indices=lookup.ignored_indexes).profile()
    return Result(
        lookup,
        rows=median_low(rows),
        seconds=median(seconds),
        scan_seconds=median(scan_seconds),
        data_bytes=profile["data_bytes_read"],
        index_bytes=profile["index_bytes_read"],
        pages=profile["sparse_pages"] + profile["dense_pages"],
        indexes=profile["indexes_used"],
    )
