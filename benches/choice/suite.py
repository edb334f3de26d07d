"""The choice suite."""

from benches.choice.copies import Copies
from benches.choice.costs import Costs
from benches.choice.sweep import SWEEPS
from benches.harness.suite import Suite

PACKAGES = ("pilum", "pyarrow")
MIN_ROWS = 10_000
WORKLOADS = (*SWEEPS, Costs())

SUITE = Suite("Choice", PACKAGES, default_rows=3_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
