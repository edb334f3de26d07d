"""A dataset's primary key, and its change feed."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from . import _arguments, _pilum
from ._changes import MergeInsertBuilder
from ._handle import Handle
from ._input import streaming
from ._progress import ProgressOption
from ._results import Results
from ._scanner import Columns
from .errors import InvalidInputError


class Keys(Handle):
    @property
    def primary_key(self) -> list[str]:
        """The columns of the primary key; none if there is no key."""
        return self._native.primary_key()

    def set_primary_key(self, columns: str | Sequence[str] | None, *, progress: ProgressOption = None) -> None:
        """Makes these columns the primary key, if no two rows have the same values in them and none has a null.

        Every later commit keeps it so, or is refused. The key is a `BTREE`, which is built unless there is one on just
        those columns. With None, the dataset has no key from then on, and the index stays.
        """
        with self._change(progress) as change:
            self._advance(change.set_primary_key(_arguments.names("columns", columns)))

    def upsert(self, data: Any, **options: Any) -> dict[str, int]:
        """Replaces the rows that have the primary keys of those of `data`, and adds the others.

        The arguments and the result are those of `MergeInsertBuilder.execute`.
        """
        return (
            MergeInsertBuilder(self, None)
            .when_matched_update_all()
            .when_not_matched_insert_all()
            .execute(data, **options)
        )

    def get(self, keys: Any, columns: Columns = None) -> pa.Table:
        """The row with each of these primary keys, in that order and with repeats. A missing key gives a row of nulls.

        Args:
            keys: A list of values, or of tuples or dicts for a key of several columns; an array; or a table or a frame
                that has the key's columns.
            columns: As in `scanner`.
        """
        native = self._native
        return Results(columns).table(_pilum.Scanner(native, columns=columns).get(_as_keys(keys, native)))

    def changes(
        self, since: int, until: int | None = None, columns: Sequence[str] | None = None
    ) -> pa.RecordBatchReader:
        """Streams what the commits after version `since` did to the rows, up to `until` or this handle's version.

        The rows come in the order of their commits, with `_commit_version` and `_change_type` after the other columns.
        The type is `insert`, `delete`, `update_preimage` or `update_postimage`. Without a primary key, an update is a
        delete and an insert. A row that only moved is no change.
        """
        names = None if columns is None else _arguments.names("columns", columns)
        versions = _arguments.count("since", since), _arguments.optional_count("until", until)
        schema, batches = self._native.changes(*versions, names)
        return pa.RecordBatchReader.from_batches(pa.schema(schema), Results().batches(batches))


def _as_keys(keys: Any, dataset: _pilum.Dataset) -> list[Any] | pa.Table:
    """A list of Python values, or a table with just the key's columns."""
    if isinstance(keys, list | tuple | range):
        if not keys or not isinstance(keys[0], Mapping):
            return list(keys)
        key = dataset.primary_key()
        return [tuple(_value_in(each, name, key) for name in key) for each in keys]
    if isinstance(keys, Mapping | pa.RecordBatchReader) or hasattr(keys, "columns"):
        return _key_columns(keys, dataset)
    if getattr(keys, "ndim", 1) != 1 or not hasattr(keys, "__array__"):
        return _arguments.several("keys", keys)

    from ._columns import to_column

    values = pa.table({"": to_column("keys", keys, None)})
    if pa.types.is_struct(values[0].type):
        return _key_columns(pa.Table.from_struct_array(values[0]), dataset)
    return values


def _value_in(row: object, name: str, key: list[str]) -> object:
    """The value of a column, or of a struct's field such as `a.b`."""
    if isinstance(row, Mapping):
        if name in row:
            return row[name]
        parent, _, rest = name.partition(".")
        if parent in row:
            return _value_in(row[parent], rest, key)
    raise InvalidInputError(f"keys must have the primary key's columns {key}, but lacks {name!r}")


def _key_columns(data: Any, dataset: _pilum.Dataset) -> pa.Table:
    key = dataset.primary_key()
    with streaming(data, None, lambda: pa.schema(dataset.schema())) as reader:
        table = reader.read_all()
    if len(key) == table.num_columns == 1:
        return table
    while not set(key) <= set(table.column_names) and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    if lacking := [name for name in key if name not in table.column_names]:
        raise InvalidInputError(f"keys must have the primary key's columns {key}, but lacks {lacking[0]!r}")
    return table.select(key)
