"""Lookups, scans and builds on a table of events.

`ts` has up to 50 ms of jitter, `session` has 62 bits, `amount` is rounded to two places, and the words of `message`
come from a vocabulary of 5,000. Writes and index builds are checked by queries on what they made.

A scattered row costs one read for nearly every column, and the decompression of a page of each text column. Those two
are most of the time of `user_id BETWEEN`. Storing `trace` uncompressed would save about a fifth of it, but make the
data larger than Lance's.
"""
