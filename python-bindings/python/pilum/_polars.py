"""A dataset as a lazy Polars frame."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ._dataset import Dataset
from ._scanner import Scanner
from .errors import InvalidInputError

if TYPE_CHECKING:
    import polars as pl


def scan_polars(dataset: Dataset) -> "pl.LazyFrame":
    """A lazy frame of the handle's present version. Its columns, filters and `head` are pushed into the scan.

    A filter keeps Polars' meaning: the parts that translate exactly can use indexes, and Polars applies the whole.
    """
    if not isinstance(dataset, Dataset):
        raise InvalidInputError(f"scan_polars needs a dataset from pilum.dataset, not {type(dataset).__name__}")
    import polars as pl
    from polars.io.plugins import register_io_source

    pinned = dataset._pinned()

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        needed = columns
        if columns is not None and predicate is not None:
            needed = list(dict.fromkeys([*columns, *predicate.meta.root_names()]))
        for batch in _scanner(pinned, needed, predicate, n_rows, batch_size).to_batches():
            frame = pl.DataFrame(batch)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if needed == columns else frame[columns or []]

    return register_io_source(read, schema=pl.DataFrame(pinned.schema.empty_table()).schema)


def _scanner(
    dataset: Dataset, columns: list[str] | None, predicate: "pl.Expr | None", n_rows: int | None, batch_size: int | None
) -> Scanner:
    from ._polars_filter import implied_sql

    # Polars counts `n_rows` before the predicate, where a scan counts its limit after the filter.
    if predicate is not None and n_rows is None:
        text, params = implied_sql(predicate, dataset.schema)
        with suppress(InvalidInputError):  # The text may exceed the limits of a filter.
            return dataset.scanner(columns, text, params=params, batch_size=batch_size)
    return dataset.scanner(columns, limit=n_rows, batch_size=batch_size)
