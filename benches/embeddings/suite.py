"""The embeddings suite."""

from benches.embeddings.copies import Copies
from benches.embeddings.workloads import WORKLOADS
from benches.harness.suite import Suite
from benches.vectors.suite import PACKAGES

MIN_ROWS = 1_000

SUITE = Suite("Embeddings", PACKAGES, default_rows=300_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
