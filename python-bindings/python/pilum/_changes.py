"""Changes to a dataset's rows and columns."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import pyarrow as pa

from . import _arguments, _commits, _params, _tuning
from ._arguments import PathLike
from ._commits import Properties, TransactionId
from ._handle import Handle
from ._input import streaming
from ._new_columns import on_batches, without_keys
from ._progress import ProgressOption
from ._scanner import Filter, as_sql
from ._udf import BatchUDF
from .errors import InvalidInputError

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LANCE_KEY = b"lance-schema:unenforced-primary-key"
_WHEN_MATCHED = ("update", "delete", "fail")


class Alteration(TypedDict, total=False):
    """A change to the column or struct field at `path`: a new `name`, another `data_type`, or `nullable`."""

    path: str
    name: str | None
    data_type: pa.DataType | None
    nullable: bool | None


class Changes(Handle):
    """Each is applied to the latest version, whole or not at all, and moves the handle to the result.

    A change of rows takes `transaction`, `commit_message` and `transaction_properties`, as `write_dataset` does.
    """

    def delete(
        self,
        predicate: Filter = None,
        *,
        filter: Filter = None,
        params: Mapping[str, Any] | None = None,
        transaction: TransactionId = None,
        commit_message: str | None = None,
        transaction_properties: Properties = None,
    ) -> dict[str, int]:
        """Deletes the rows for which `predicate`, or `filter`, is true. Returns `num_deleted_rows`.

        It is an SQL condition or a PyArrow expression.
        """
        text, values = self._condition(_arguments.either("predicate", predicate, "filter", filter), params)
        if text is None:
            raise InvalidInputError('delete needs a condition; "true" deletes every row')
        commit = _commits.options(transaction, commit_message, transaction_properties)
        with self._change() as change:
            changed, rows = change.delete(text, values, commit)
        self._advance(changed)
        return {"num_deleted_rows": rows}

    def truncate_table(self) -> None:
        """Deletes every row. The columns, the indexes and the primary key stay."""
        self.delete("true")

    def update(
        self,
        updates: Mapping[str, str],
        where: Filter = None,
        *,
        params: Mapping[str, Any] | None = None,
        transaction: TransactionId = None,
        commit_message: str | None = None,
        transaction_properties: Properties = None,
        progress: ProgressOption = None,
        **tuning: "Unpack[_tuning.UpdateTuning]",
    ) -> dict[str, int]:
        """Sets columns to SQL expressions, in the rows that pass `where`. Returns `num_rows_updated`.

        The expressions see each row as it was. The rows move to the end of the dataset.
        """
        _tuning.check("update", tuning, _tuning.UpdateTuning)
        text, values = self._condition(where, params)
        expressions, values = _params.fit_assigned(_arguments.expressions("updates", updates), values, self._native)
        commit = _commits.options(transaction, commit_message, transaction_properties)
        with self._change(progress) as change:
            changed, rows = change.update(expressions, text, values, commit)
        self._advance(changed)
        return {"num_rows_updated": rows}

    def merge_insert(self, on: str | Sequence[str] | None = None) -> "MergeInsertBuilder":
        """Starts a merge of rows from a source, which match the dataset's where all the columns `on` are equal.

        By default, those are the primary key, or else the columns whose metadata marks them as Lance's.
        """
        return MergeInsertBuilder(self, self._lance_key() if on is None else _arguments.names("on", on))

    def merge(
        self,
        data_obj: Any,
        left_on: str | Sequence[str],
        right_on: str | Sequence[str] | None = None,
        schema: pa.Schema | None = None,
        *,
        transaction: TransactionId = None,
        commit_message: str | None = None,
        transaction_properties: Properties = None,
        progress: ProgressOption = None,
    ) -> dict[str, int]:
        """Fills new or existing columns by key. It rewrites no other column, and moves no row.

        A row that matches none keeps its values, and is null in a new column. Returns `num_rows_updated`.

        Args:
            data_obj: Any data that `write_dataset` takes, with the key and the columns to fill.
            left_on: The dataset's key columns.
            right_on: What the data calls those, if that is otherwise.

        The other arguments are those of `write_dataset`.
        """
        ours = _arguments.names("left_on", left_on)
        theirs = None if right_on is None else _arguments.names("right_on", right_on)
        commit = _commits.options(transaction, commit_message, transaction_properties)

        def types() -> pa.Schema:
            names = dict(zip(ours, theirs or ours, strict=False))
            fields = pa.schema(self._native.latest().schema())
            return pa.schema(field.with_name(names.get(field.name, field.name)) for field in fields)

        with streaming(data_obj, schema, types) as reader, self._change(progress) as change:
            changed, rows = change.fill(reader, ours, theirs, commit)
        self._advance(changed)
        return {"num_rows_updated": rows}

    def add_columns(
        self,
        transforms: Any,
        read_columns: Sequence[str] | None = None,
        reader_schema: pa.Schema | None = None,
        batch_size: int | None = None,
        *,
        checkpoint: PathLike | None = None,
        progress: ProgressOption = None,
    ) -> None:
        """Adds nullable columns after the others, and rewrites no data.

        Args:
            transforms: A dict of names and SQL expressions; a function from a batch of rows to their new columns;
                a schema, a field or a list of fields, for columns of nulls; or any data that `write_dataset` takes,
                with a row for each of this version's, in order.
            read_columns: The columns that a function gets; all by default.
            reader_schema: The columns to which data is cast.
            batch_size: The most rows that a function gets at once; 8,192 by default.
            checkpoint: A folder that keeps a function's results until the columns are committed. After a failure, the
                same call computes only the rows that it has no results for. Give each function a folder of its own.
            progress: As in `write_dataset`.
        """
        if isinstance(transforms, BatchUDF):
            checkpoint = _arguments.either("checkpoint", checkpoint, "checkpoint_file", transforms.checkpoint_file)
            transforms = transforms._with_output_schema
        if checkpoint is not None and not callable(transforms):
            raise InvalidInputError("only a function's results are kept in a checkpoint")
        rows = _arguments.optional_count("batch_size", batch_size)
        fields = [transforms] if isinstance(transforms, pa.Field) else transforms
        with self._change(progress) as change:
            if isinstance(transforms, Mapping) and any(isinstance(value, str) for value in transforms.values()):
                changed = change.add_sql(_arguments.expressions("transforms", transforms))
            elif isinstance(fields, pa.Schema | list) and all(isinstance(field, pa.Field) for field in fields):
                changed = change.add_nulls(pa.schema(fields))
            elif callable(transforms):
                names = None if read_columns is None else _arguments.names("read_columns", read_columns)
                folder = None
                if checkpoint is not None:
                    folder = _arguments.path("checkpoint", checkpoint), self._storage_options
                changed = change.add_function(on_batches(transforms, self._native), names, rows, folder)
            else:
                with (
                    streaming(transforms, reader_schema) as given,
                    streaming(without_keys(given, self._native)) as reader,
                ):
                    changed = change.add_stream(reader)
        self._advance(changed)

    def alter_columns(self, *alterations: Alteration) -> None:
        """Renames columns or struct fields, casts them, or changes whether they may be null. Indexes follow.

        A wider type changes only metadata. Any other rewrites the column, and is refused unless it holds every value.
        """
        with self._change() as change:
            self._advance(change.alter_columns([_altered(each) for each in alterations]))

    def drop_columns(self, columns: str | Sequence[str]) -> None:
        """Removes columns or struct fields, and their indexes. The bytes go with a compaction and a cleanup."""
        with self._change() as change:
            self._advance(change.drop_columns(_arguments.names("columns", columns)))

    def _lance_key(self) -> list[str] | None:
        """The key that a dataset copied from Lance has in its fields' metadata, unless it has a primary key."""
        if self._native.primary_key():
            return None
        marks = {field.name: (field.metadata or {}).get(_LANCE_KEY, b"") for field in self.schema}
        return [name for name, mark in marks.items() if mark.lower() in (b"true", b"1", b"yes")] or None

    def _condition(self, where: Filter, params: Mapping[str, Any] | None) -> tuple[str | None, dict[str, Any]]:
        if not isinstance(params, Mapping | None):
            raise InvalidInputError(f"params must be a dict, not {type(params).__name__}")
        text, values = as_sql(self._native, where, params)
        return text, dict(values or {})


class MergeInsertBuilder:
    """A merge, from `Dataset.merge_insert`. A null key matches nothing. Two source rows with one key are an error."""

    def __init__(self, dataset: Handle, on: list[str] | None) -> None:
        self._dataset = dataset
        self._on = on
        self._clauses: dict[str, str | None] = {}

    def when_matched_update_all(self, condition: str | None = None) -> "MergeInsertBuilder":
        """Gives each matched row the source's values. The SQL `condition` names `source.x` and `target.x`."""
        return self._with("update", condition)

    def when_matched_delete(self, condition: str | None = None) -> "MergeInsertBuilder":
        """Deletes each matched row. The SQL `condition` names `source.x` and `target.x`.

        With `when_matched_update_all` too, a row gets the first that was given of those whose conditions hold. A
        `when_matched` clause with no condition is replaced by any later one, as in pylance.
        """
        return self._with("delete", condition)

    def when_matched_fail(self) -> "MergeInsertBuilder":
        """Refuses the whole merge if any row matches."""
        return self._with("fail", None)

    def when_not_matched_insert_all(self, condition: str | None = None) -> "MergeInsertBuilder":
        """Adds each row of the source that matched none. The SQL `condition` is on that row."""
        return self._with("insert", condition)

    def when_not_matched_by_source_delete(self, expr: str | None = None) -> "MergeInsertBuilder":
        """Deletes each row of the dataset that the source does not have. The SQL condition `expr` is on that row."""
        return self._with("delete_missing", expr)

    def use_index(self, use_index: bool) -> "MergeInsertBuilder":
        """Accepted as in pylance, and ignored: a merge gives the same rows with an index and without."""
        return self

    def execute(
        self,
        data_obj: Any,
        *,
        schema: pa.Schema | None = None,
        transaction: TransactionId = None,
        commit_message: str | None = None,
        transaction_properties: Properties = None,
        progress: ProgressOption = None,
    ) -> dict[str, int]:
        """Merges any data that `write_dataset` takes. It needs the keys, and may lack other columns.

        It may also have columns that only its conditions use.

        The other arguments are those of `write_dataset`. Returns `num_inserted_rows`, `num_updated_rows` and
        `num_deleted_rows`.
        """
        dataset = self._dataset
        commit = _commits.options(transaction, commit_message, transaction_properties)
        with (
            streaming(data_obj, schema, lambda: pa.schema(dataset._native.latest().schema())) as reader,
            dataset._change(progress) as change,
        ):
            changed, counts = change.merge(reader, self._on, list(self._clauses.items()), commit)
        dataset._advance(changed)
        return dict(zip(("num_inserted_rows", "num_updated_rows", "num_deleted_rows"), counts, strict=True))

    def _with(self, clause: str, condition: str | None) -> "MergeInsertBuilder":
        if clause in _WHEN_MATCHED:
            # An earlier one with no condition would leave this one no rows.
            self._clauses = {
                earlier: text
                for earlier, text in self._clauses.items()
                if earlier not in _WHEN_MATCHED or text is not None
            }
        self._clauses[clause] = _arguments.optional_text("the condition", condition)
        return self


def _altered(given: Alteration) -> tuple[str, str | None, object, bool | None]:
    if not isinstance(given, Mapping) or not {"path"} < given.keys() <= Alteration.__annotations__.keys():
        raise InvalidInputError(
            f"an alteration is a dict with a path, and a name, data_type or nullable; not {given!r}"
        )
    data_type, nullable = given.get("data_type"), given.get("nullable")
    if not isinstance(data_type, pa.DataType | None) or not isinstance(nullable, bool | None):
        raise InvalidInputError(f"data_type must be a PyArrow type, and nullable True or False; not {given!r}")
    return (
        _arguments.text("path", given["path"]),
        _arguments.optional_text("name", given.get("name")),
        data_type,
        nullable,
    )
