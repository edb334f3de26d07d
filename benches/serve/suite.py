"""The serve suite."""

from benches.harness.suite import Suite
from benches.serve.workloads import Copies, Load

PACKAGES = ("pilum", "pyarrow")
# With fewer, a shop has less than ten rows.
MIN_ROWS = 10_000

SUITE = Suite(
    "Service",
    PACKAGES,
    default_rows=100_000,
    min_rows=MIN_ROWS,
    copies=Copies,
    workloads=[Load()],
    budget_option="seconds",
)
