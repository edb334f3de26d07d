"""Why an index gains little on some data, from what was measured, and what would help."""

from dataclasses import dataclass

import pilum

from .keys import Keys
from .report import size
from .timing import Result

GOOD_GAIN = 10
SMALL_TABLE_ROWS = 500_000
MANY_ROWS = 10
LARGE_PAGE_BYTES = 256 << 10


@dataclass(frozen=True)
class Cause:
    fact: str
    advice: str


def find_causes(ds: pilum.Dataset, keys: Keys, equality: Result) -> list[Cause]:
    """What holds back the lookup of one key. There is always at least one cause."""
    causes = [small_table(ds), sorted_column(ds, keys, equality), many_rows(equality), large_pages(equality)]
    return [cause for cause in causes if cause] or [page_per_column(ds, equality)]


def small_table(ds: pilum.Dataset) -> Cause | None:
    rows = ds.count_rows()
    if rows >= SMALL_TABLE_ROWS:
        return None
    return Cause(
        f"The table is small: a scan has only {rows:,} rows to read.",
        "Try one with millions of rows. A scan slows as the table grows, and a lookup hardly does.",
    )


def sorted_column(ds: pilum.Dataset, keys: Keys, equality: Result) -> Cause | None:
    if not keys.is_sorted:
        return None
    profile = equality.lookup.profiled.scanner(ds, columns=[keys.column], use_scalar_index=False).profile()
    read, total = profile["row_groups_read"], profile["row_groups_total"]
    if read * 2 > total:
        return None
    return Cause(
        f"The column is sorted: with no index, statistics already narrow a key to {read:,} of {total:,} row groups.",
        "It needs no index. Choose a column whose values are scattered, with --column.",
    )


def many_rows(equality: Result) -> Cause | None:
    if equality.rows < MANY_ROWS:
        return None
    return Cause(
        f"A key matches many rows: about {equality.rows:,}, for which Pilum decodes {equality.pages:,} pages.",
        "Choose a column with more distinct values, or select fewer columns and store those in the btree: "
        'create_scalar_index(column, "BTREE", include=[...]).',
    )


def large_pages(equality: Result) -> Cause | None:
    page_bytes = equality.data_bytes // max(equality.pages, 1)
    if page_bytes < LARGE_PAGE_BYTES:
        return None
    return Cause(
        f"The pages are large: they average {size(page_bytes)}, and one value costs the whole of its page.",
        "Write the files with smaller pages, or copy the rows into Pilum's with pilum.write_dataset(ds, uri).",
    )


def page_per_column(ds: pilum.Dataset, equality: Result) -> Cause:
    return Cause(
        f"A row costs a page in each of {len(ds.schema):,} columns: a lookup reads {size(equality.data_bytes)}.",
        "Select fewer columns, or copy the rows into Pilum's small pages with pilum.write_dataset(ds, uri).",
    )
