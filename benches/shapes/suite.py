"""The shapes suite. `--rows` is the wide table; the heavy has a fiftieth as many, the categorical 40 times."""

from benches.harness.suite import Suite
from benches.shapes.copies import Copies
from benches.shapes.workloads import WORKLOADS

PACKAGES = ("pilum", "pylance", "pyarrow")
MIN_ROWS = 10_000

SUITE = Suite("Shapes", PACKAGES, default_rows=250_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
