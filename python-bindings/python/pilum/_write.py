"""Making datasets and adding rows to them."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import pyarrow as pa

from . import _arguments, _pilum
from ._arguments import PathLike
from ._dataset import Dataset, dataset
from ._input import Input
from .errors import InvalidInputError, NotFoundError, PilumError

Mode = Literal["create", "append", "overwrite"]


def write_dataset(
    data: Any,
    uri: PathLike | Dataset,
    schema: pa.Schema | None = None,
    mode: Mode = "create",
    max_rows_per_file: int = 1 << 20,
    page_size: int | None = None,
    cluster_by: str | Sequence[str] | None = None,
) -> Dataset:
    """Writes rows as Parquet laid out for random access. They are streamed, and committed whole or not at all.

    Args:
        data: Anything with the Arrow stream interface, a pandas frame, a list of dicts, or an iterator of batches.
        uri: The dataset's path; or a handle, which then moves to the new version.
        schema: The columns, to which the data is cast. By default, the data's own.
        mode: What to do if the dataset exists: "create" fails, "append" adds the rows and matches columns by name,
            and "overwrite" makes a version with only the new rows.
        max_rows_per_file: The most rows in one file, which is one fragment.
        page_size: The bytes that a page aims for; 4,096 by default. Larger pages make full scans faster, in other
            engines too, and lookups slower.
        cluster_by: One or more columns by which to order the rows of this write, so that statistics can prune on
            them. A scalar sorts ascending with nulls last, and a box or a geometry along a Hilbert curve.
    """
    path = _path(uri)
    sizes = _arguments.count("max_rows_per_file", max_rows_per_file), _arguments.optional_count("page_size", page_size)
    order = _arguments.names("cluster_by", cluster_by)
    if schema is not None and not isinstance(schema, pa.Schema):
        raise InvalidInputError(f"schema must be a pyarrow.Schema, not {type(schema).__name__}")
    try:
        source = Input(data, schema, lambda: _schema_at(path) if mode == "append" else None)
    except PilumError:
        raise
    except Exception as failure:
        raise _input_failed(failure) from failure
    try:
        return _handle(uri, _pilum.Dataset.write(source.reader, path, mode, *sizes, order))
    except InvalidInputError:
        if source.failure is None:
            raise
    if isinstance(source.failure, Exception) and not isinstance(source.failure, PilumError):
        raise _input_failed(source.failure) from source.failure
    raise source.failure


def adopt(source: PathLike | Iterable[PathLike], uri: PathLike | Dataset, mode: Mode = "create") -> Dataset:
    """Makes a dataset of existing Parquet files, or adds them to one, without copying them.

    Pilum never writes to, moves or deletes an adopted file. If one changes, reading it is a `CorruptDataError`.

    Args:
        source: A file, a folder, a glob, or a list of those. The files of a folder or glob are taken in the order of
            their paths, passing over names that start with `.` or `_`. All must have the same columns, in any order.
        uri: The dataset's path; or a handle, which then moves to the new version.
        mode: What to do if the dataset exists, as in `write_dataset`.
    """
    sources = source if isinstance(source, Iterable) and not isinstance(source, str | os.PathLike) else [source]
    return _handle(uri, _pilum.Dataset.adopt([_arguments.path("source", each) for each in sources], _path(uri), mode))


def _path(uri: PathLike | Dataset) -> str:
    return uri.uri if isinstance(uri, Dataset) else _arguments.path("uri", uri)


def _handle(uri: PathLike | Dataset, written: _pilum.Dataset) -> Dataset:
    if isinstance(uri, Dataset):
        uri._native = written
    return Dataset(written)


def _schema_at(path: str) -> pa.Schema | None:
    try:
        return dataset(path).schema
    except NotFoundError:
        return None


def _input_failed(failure: Exception) -> InvalidInputError:
    return InvalidInputError(f"the input failed, so nothing was written: {type(failure).__name__}: {failure}")
