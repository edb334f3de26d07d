"""What many files, small changes and checksums cost, and how fast other engines read written files.

The table has three integer columns: `id`, the row number; `key`, a hash of it with a btree; and `amount`. A file has
100 rows, so `--rows` is a hundred times the number of files. Pilum adopts all the files, the first tenth and the first
hundredth.

A lookup from a new process is timed in at least nine processes for each table. A warm one follows a full scan, and one
untimed lookup for each 1,000 rows. The 100 appends go by path. Adopting, `validate` and cleanup each run three times in
a new process, but no repeat starts after ten times the budget. The cleanup removes ten appends that a restore undid.

For the upserts, Pilum writes the table itself, and a random 7% of the rows are deleted. Then 1,000 upserts on `key`
each replace 100 random live rows, with default automatic maintenance and no cleanup.

The lookup on S3 uses the server and proxy of the remote suite, and is the median of at least five new processes. The
dataset has the metadata and index of all the files, but to save time only 1,000 of the files, from the middle, are
uploaded, and the keys come from those. The others have a page index, so they need no page maps. They are adopted from
the local disk and deleted before the lookups, so a lookup that read one would fail.

DuckDB, PyArrow and Polars read the first 4,194,304 events into memory, from four files that Pilum wrote and from four
that PyArrow wrote, each with its defaults.

For the checksums, each build writes its own copy of the events, with a btree on `trace`. Three pairs of processes then
take turns on the same lookups, takes and full scans, going first in turn, and each answer is compared with the rows
that were written. Without `--baseline`, the row reads "not measured" and counts as no target.
"""
