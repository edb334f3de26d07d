"""Whether two engines gave the same answer."""

import pyarrow as pa

Answer = pa.Table | int


class DisagreementError(Exception):
    """Two engines answered one query differently, so their times mean nothing."""


def expect(what: str, found: object, truth: object) -> None:
    """For work that has a known answer instead of a peer."""
    if found != truth:
        raise DisagreementError(f"{what}: {str(found)[:300]}, but should be {str(truth)[:300]}")


def unchecked(_ours: object, _theirs: object) -> None:
    """The comparison for a race in which each answer is checked against the truth instead."""


def difference(ours: Answer, theirs: Answer) -> str | None:
    """How two answers differ, if they do. Row order and the Arrow layout of a type do not count."""
    if isinstance(ours, int) or isinstance(theirs, int):
        return None if ours == theirs else f"{ours} against {theirs}"
    if ours.column_names != theirs.column_names:
        return f"columns {ours.column_names} against {theirs.column_names}"
    if ours.num_rows != theirs.num_rows:
        return f"{ours.num_rows:,} rows against {theirs.num_rows:,}"

    # Casting both sides up to a plain layout cannot hide a loss, as casting to a narrower type could.
    ours, theirs = _plain(ours), _plain(theirs)
    if ours.schema.types != theirs.schema.types:
        return f"types {ours.schema.types} against {theirs.schema.types}"
    if _first_unequal_column(ours, theirs) is None:
        return None
    order = [(name, "ascending") for name in ours.column_names]
    column = _first_unequal_column(ours.sort_by(order), theirs.sort_by(order))
    return None if column is None else f"other values in column {column!r}"


def _first_unequal_column(ours: pa.Table, theirs: pa.Table) -> str | None:
    return next((name for name in ours.column_names if not ours[name].equals(theirs[name])), None)


def _plain(table: pa.Table) -> pa.Table:
    return pa.table([column.cast(_plain_type(column.type)) for column in table.columns], names=table.column_names)


def _plain_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(data_type):
        return _plain_type(data_type.value_type)
    return pa.string() if data_type in (pa.string_view(), pa.large_string()) else data_type
