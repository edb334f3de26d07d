"""Lookups in Delta and Iceberg tables, and keeping up with their commits.

PyIceberg has a SQLite catalog. Polars calls `scan_delta` on an open `DeltaTable`, and PyIceberg scans with a row
filter. Each lookup must return one row, the same in all engines.

The syncs use the rows of the files suite, in a file of 100 rows for every 1,000 of `--rows`. PyArrow writes those.
`deltalake` converts them to a table and writes a checkpoint, and PyIceberg adds them to a table in ten commits. The
table's library then appends one file at a time. After each of 20 such commits the engines are timed, in an order that
is reversed each time. Pilum opens a dataset by its path and syncs it with the table's root, once with no index and once
with a btree on `key`. deltalake's open is `DeltaTable(path)`. PyIceberg's load is `load_table` on an open catalog, and
its plan is `plan_files` of a full scan, which reads the manifests too. After each commit all must be at the same
version, and Pilum must count the right rows. At the end, each dataset must have the files that the library lists, and
the rows that were written.

For publishing, two datasets adopt those small files, and one is published in both formats. Each then takes 200 appends
of 100 rows, by path and in turns. The mean also counts Delta's checkpoints and the merges of Iceberg's manifests. At
the end, `deltalake` and PyIceberg must read the appended rows.
"""
