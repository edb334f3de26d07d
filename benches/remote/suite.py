"""The remote suite."""

from benches.harness.suite import Suite
from benches.remote.copies import Copies
from benches.remote.workloads import WORKLOADS

PACKAGES = ("pilum", "pyarrow")
MIN_ROWS = 10_000

SUITE = Suite("Object store", PACKAGES, default_rows=10_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
