"""The Spark suite. `--rows` is the size of the table; the largest that is planned has a file for every thousand."""

from benches.files import table as narrow
from benches.harness.suite import Suite
from benches.spark.copies import ROWS_PER_SMALL_FILE, Copies
from benches.spark.planning import LookupPlanning, ScanPlanning
from benches.spark.reads import Lookup, Scan

PACKAGES = ("pilum", "pyspark", "pyarrow")
MIN_ROWS = narrow.FOLDERS * ROWS_PER_SMALL_FILE
WORKLOADS = (Lookup(), Scan(), LookupPlanning(), ScanPlanning())

SUITE = Suite("Spark", PACKAGES, default_rows=100_000_000, min_rows=MIN_ROWS, copies=Copies, workloads=WORKLOADS)
