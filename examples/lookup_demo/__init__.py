"""The parts of `lookup.py`, in the order that it uses them.

events    generates the default table
keys      chooses the column, and samples its values
lookups   makes filters of those values
scans     answers a filter with the table's own library, through delta, iceberg or parquet
timing    times Pilum against that scan
rows      compares two results
check     compares results with DuckDB's
advice    explains a small gain
report    prints
"""


class DemoError(Exception):
    """A problem that one line explains."""
