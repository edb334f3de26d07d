"""The vectors suite."""

from benches.harness.suite import Suite
from benches.vectors.copies import Copies
from benches.vectors.workloads import WORKLOADS

PACKAGES = ("pilum", "pylance", "faiss-cpu", "pyarrow")
# With fewer, the narrowest filter leaves less than ten rows.
MIN_ROWS = 10_000

SUITE = Suite("Vectors", PACKAGES, default_rows=300_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
