"""The growth suite. `--rows` is the larger table; the smaller has a tenth as many."""

from benches.growth.appends import Appends
from benches.growth.copies import Copies
from benches.growth.workloads import TENFOLD
from benches.harness.suite import Suite

PACKAGES = ("pilum", "pyarrow")
MIN_ROWS = 100_000
WORKLOADS = (Appends(), *TENFOLD)

SUITE = Suite("Growth", PACKAGES, default_rows=100_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
