"""The text suite. `--rows` is the number of documents."""

from benches.harness.suite import Suite
from benches.text.builds import Build, Size, TenfoldBuild
from benches.text.copies import Copies
from benches.text.searches import SEARCHES

PACKAGES = ("pilum", "pylance", "tantivy", "pyarrow")
MIN_ROWS = 1_000
WORKLOADS = (*SEARCHES, Size(), Build(), TenfoldBuild())

SUITE = Suite("Text", PACKAGES, default_rows=1_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
