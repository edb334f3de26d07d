"""The keys suite. `--rows` is the number of events."""

from benches.harness.suite import Suite
from benches.keys.appends import APPENDS
from benches.keys.copies import ROWS_PER_ACCOUNT, Copies
from benches.keys.reads import READS, CoveredLookup

PACKAGES = ("pilum", "pylance", "duckdb", "sqlite", "pyarrow")
MIN_ROWS = 2 * ROWS_PER_ACCOUNT
WORKLOADS = (*READS, CoveredLookup(), *APPENDS)

SUITE = Suite(
    "Keys and order", PACKAGES, default_rows=10_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS
)
