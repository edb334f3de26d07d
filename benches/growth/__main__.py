"""The command line of the growth suite. `--rows` is the larger table; the smaller has a tenth as many."""

from benches.growth.appends import Appends
from benches.growth.copies import Copies
from benches.growth.workloads import TENFOLD
from benches.harness.suite import Suite

PACKAGES = ("pilum", "pyarrow")
MIN_ROWS = 100_000
WORKLOADS = (Appends(), *TENFOLD)

if __name__ == "__main__":
    Suite("growth", PACKAGES, default_rows=100_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS).main()
