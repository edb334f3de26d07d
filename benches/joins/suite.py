"""The joins suite."""

from benches.harness.suite import Suite
from benches.joins.copies import ROWS_PER_SCALE, Copies
from benches.joins.workloads import WORKLOADS

PACKAGES = ("pilum", "duckdb", "datafusion", "pyarrow", "tpchgen-cli")
# Scale factor 0.01.
MIN_ROWS = 60_000

SUITE = Suite("Joins", PACKAGES, default_rows=ROWS_PER_SCALE, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
