"""Reads through Spark beside Spark's own Parquet reader, and what planning costs the driver.

The files have 1,048,576 rows each, and each reader loads its frame before the timing. A lookup is timed from the call
of `filter` until the row is collected. Five untimed lookups warm the JVM, and then the readers take turns of three, for
at least nine. The full scan runs at least three times, with no untimed run. Every answer is checked against the
generated rows. No peaks are given, since the work is done in Spark's processes.

Planning uses the tables of the files suite. The largest has a file for every 1,000 of `--rows`, so by default the two
suites share their files. Each table is planned in nine new processes. A lookup must have one split, and reading it must
give the row. The rows of a full scan's splits must add up to the table's.
"""
