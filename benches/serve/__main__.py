"""The command line of the serve suite."""

from benches.harness.suite import Budget, Suite
from benches.serve.workloads import Copies, Load

PACKAGES = ("pilum", "pyarrow")
# With fewer, a shop has less than ten rows.
MIN_ROWS = 10_000
SECONDS = Budget("--seconds", 60, "how long the load lasts")

if __name__ == "__main__":
    Suite(
        "serve", PACKAGES, default_rows=100_000, min_rows=MIN_ROWS, copies=Copies, workloads=[Load()], budget=SECONDS
    ).main()
