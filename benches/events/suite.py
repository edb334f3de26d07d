"""The events suite."""

from benches.events.copies import Copies
from benches.events.workloads import WORKLOADS
from benches.harness.suite import Suite

PACKAGES = ("pilum", "pylance", "duckdb", "vortex-data", "pyarrow")
# The largest `take` needs this many.
MIN_ROWS = 10_000

SUITE = Suite("Events", PACKAGES, default_rows=10_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
