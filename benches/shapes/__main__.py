"""The command line of the shapes suite. `--rows` is the wide table; the heavy one has a fiftieth as many."""

from benches.harness.suite import Suite
from benches.shapes.copies import Copies
from benches.shapes.workloads import WORKLOADS

PACKAGES = ("pilum", "pylance", "pyarrow")
MIN_ROWS = 10_000

if __name__ == "__main__":
    Suite("shapes", PACKAGES, default_rows=250_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS).main()
