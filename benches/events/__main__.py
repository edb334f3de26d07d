"""The command line of the events suite."""

from benches.events.copies import Copies
from benches.events.workloads import WORKLOADS
from benches.harness.suite import Suite

PACKAGES = ("pilum", "pylance", "duckdb", "vortex-data", "pyarrow")
# The largest `take` needs this many.
MIN_ROWS = 10_000

if __name__ == "__main__":
    Suite("events", PACKAGES, default_rows=10_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS).main()
