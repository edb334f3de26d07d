"""Making datasets and adding rows to them."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from . import _arguments, _commits, _pilum, _sources, _tuning
from ._arguments import PathLike, StorageOptions
from ._commits import Properties, TransactionId
from ._dataset import Dataset
from ._input import streaming
from ._metadata import Config, config_argument
from ._progress import ProgressOption, reporting
from ._sources import SourceLike
from .errors import NotFoundError

if TYPE_CHECKING:
    from typing_extensions import Unpack

Mode = Literal["create", "append", "overwrite"]
ROWS_PER_FILE = 1 << 20


def write_dataset(
    data: Any,
    uri: PathLike | Dataset,
    schema: pa.Schema | None = None,
    mode: Mode = "create",
    max_rows_per_file: int = ROWS_PER_FILE,
    page_size: int | None = None,
    cluster_by: str | Sequence[str] | None = None,
    auto_optimize: bool = True,
    *,
    schema_mode: Literal["merge"] | None = None,
    primary_key: str | Sequence[str] | None = None,
    config: Config = None,
    transaction: TransactionId = None,
    commit_message: str | None = None,
    transaction_properties: Properties = None,
    storage_options: StorageOptions = None,
    progress: ProgressOption = None,
    **tuning: "Unpack[_tuning.WriteTuning]",
) -> Dataset:
    """Writes rows as Parquet laid out for random access. They are streamed, and committed whole or not at all.

    Args:
        data: Anything with the Arrow stream interface, a pandas frame, a list of dicts, or an iterator of batches.
        uri: The dataset's path or URL; or a handle, which then moves to the new version.
        schema: The columns, to which the data is cast. By default, the data's own.
        mode: What to do if the dataset exists: "create" fails, "append" adds the rows and matches columns by name,
            and "overwrite" makes a version with only the new rows.
        max_rows_per_file: The most rows in one file, which is one fragment.
        page_size: The bytes that a page aims for in this write; by default the config's, or 4,096. Larger pages make
            full scans faster, in other engines too, and lookups slower.
        cluster_by: One or more columns by which to order the rows of this write, so that statistics can prune on
            them. A scalar sorts ascending with nulls last, and a box or a geometry along a Hilbert curve.
        auto_optimize: Whether an append, and later changes through the handle that is returned, also merge the small
            fragments and index segments that earlier writes left.
        schema_mode: An append takes whatever fits the dataset's columns without loss, and refuses the rest. With
            "merge" it also adds new columns and widens old ones, in the same commit.
        primary_key: Columns that no two rows may have the same values in; see `Dataset.set_primary_key`. An overwrite
            otherwise keeps the dataset's key by the names of its columns, and with an empty list removes it.
        config: Settings to store with the dataset, which this write and all later ones obey. See
            `Dataset.update_config`.
        transaction: An application's name and a number. If that application has already committed this number or a
            higher one, the write does nothing, so a job can be retried.
        commit_message: Why the change was made, for `Dataset.versions`.
        transaction_properties: Other text to record with the new version.
        storage_options: The settings of an object store, as in `dataset`.
        progress: True to show progress, False not to, or a function to call with a `Progress`. By default, long work
            shows on a terminal and in a notebook.
        tuning: pylance's settings for its own files, such as `max_rows_per_group`, which are ignored.
    """
    _tuning.check("write_dataset", tuning, _tuning.WriteTuning)
    place = _place(_with_own_store(uri), storage_options)
    auto_optimize = _auto_optimize(uri, auto_optimize)
    settings = config_argument(config)
    commit = _commits.options(transaction, commit_message, transaction_properties)
    write = _write(place, mode, max_rows_per_file, page_size, cluster_by, auto_optimize).with_commit(settings, commit)
    write = write.with_primary_key(_key(primary_key))
    write = write.with_schema_mode(_arguments.optional_text("schema_mode", schema_mode))

    def keeps_order() -> bool:
        stored = _existing(place) if mode != "create" else None
        if cluster_by:
            return False
        stored_settings = stored.config() if stored else {}
        return not (stored_settings | settings).get("cluster_by")

    with (
        streaming(
            data, schema, lambda: _schema_at(place, mode), keeps_order=keeps_order, may_grow=schema_mode == "merge"
        ) as reader,
        reporting(progress) as report,
    ):
        written = write.execute(reader, report)
    return _handle(uri, written, place, auto_optimize)


def write_fragments(
    data: Any,
    uri: PathLike | Dataset,
    schema: pa.Schema | None = None,
    mode: Mode = "append",
    max_rows_per_file: int = ROWS_PER_FILE,
    page_size: int | None = None,
    cluster_by: str | Sequence[str] | None = None,
    *,
    config: Config = None,
    storage_options: StorageOptions = None,
) -> bytes:
    """Writes rows into a dataset's folder as `write_dataset` does, but commits nothing.

    Returns a part for `commit_fragments`, which any process may call. A part that is never committed is harmless. The
    files obey `config`, but only the commit can store it.
    """
    place = _place(uri, storage_options)
    write = _write(place, mode, max_rows_per_file, page_size, cluster_by, False)
    with streaming(data, schema, lambda: _schema_at(place, mode), keeps_order=lambda: False) as reader:
        return write.with_commit(config_argument(config), (None, {})).stage(reader)


def commit_fragments(
    parts: Iterable[bytes],
    uri: PathLike | Dataset,
    mode: Mode = "append",
    auto_optimize: bool = True,
    *,
    primary_key: str | Sequence[str] | None = None,
    config: Config = None,
    transaction: TransactionId = None,
    commit_message: str | None = None,
    transaction_properties: Properties = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Commits parts from `write_fragments`, in their order, as one version. Give the `mode` that wrote them.

    A part that was committed before is refused, unless `transaction` shows that the whole call is a repeat. The other
    arguments are those of `write_dataset`.
    """
    place = _place(uri, storage_options)
    auto_optimize = _auto_optimize(uri, auto_optimize)
    settings = config_argument(config)
    commit = _commits.options(transaction, commit_message, transaction_properties)
    write = _write(place, mode, ROWS_PER_FILE, None, None, auto_optimize).with_commit(settings, commit)
    written = write.with_primary_key(_key(primary_key)).commit(_arguments.parts(parts))
    return _handle(uri, written, place, auto_optimize)


def adopt(
    source: SourceLike,
    uri: PathLike | Dataset,
    mode: Mode | Literal["sync"] = "create",
    *,
    source_version: int | None = None,
    auto_optimize: bool = True,
    config: Config = None,
    transaction: TransactionId = None,
    commit_message: str | None = None,
    transaction_properties: Properties = None,
    storage_options: StorageOptions = None,
    progress: ProgressOption = None,
) -> Dataset:
    """Makes a dataset of a Delta or Iceberg table or of Parquet files, or adds files to one, without copying them.

    Pilum never writes to, moves or deletes an adopted file. If one changes, reading it is a `CorruptDataError`.

    Args:
        source: A file, a folder, a glob, or a list of those. The files of a folder or glob are taken in the order of
            their paths, passing over names that start with `.` or `_`. Their columns are unified by name, and folders
            named `column=value` add columns. Or a table for the dataset to follow: the root of a Delta or Iceberg
            table, an Iceberg `metadata.json`, a `deltalake.DeltaTable` or a PyIceberg `Table`.
        uri: The dataset's path or URL; or a handle, which then moves to the new version.
        mode: What to do if the dataset exists, as in `write_dataset`; or "sync", which takes up the files that were
            added, changed or removed since, as `Dataset.sync` does.
        source_version: A Delta version or an Iceberg snapshot id; by default, the table as it is now.
        storage_options: The settings of the dataset's store and of the sources', as in `dataset`. By default, they are
            the S3 settings of a table object.

    The other arguments are those of `write_dataset`.
    """
    given = _sources.given(source, source_version)
    path, options = _place(_with_own_store(uri), storage_options)
    place = path, options or given.storage_options
    auto_optimize = _auto_optimize(uri, auto_optimize)
    settings = config_argument(config)
    commit = _commits.options(transaction, commit_message, transaction_properties)
    with reporting(progress) as report:
        adopted = _pilum.adopt(given, place, _arguments.text("mode", mode), auto_optimize, settings, commit, report)
    return _handle(uri, adopted, place, auto_optimize)


_Place = tuple[str, dict[str, str]]


def _with_own_store(uri: PathLike | Dataset) -> PathLike | Dataset:
    """Gives a `memory://` URL a new store, as pylance does, unless it is the URL of a handle and so names one."""
    if not isinstance(uri, str) or not uri.startswith("memory://") or re.match("memory://[0-9a-f]{32}/", uri):
        return uri
    return f"memory://{os.urandom(16).hex()}/{uri.removeprefix('memory://').strip('/') or 'dataset'}"


def _place(uri: PathLike | Dataset, storage_options: StorageOptions) -> _Place:
    if isinstance(uri, Dataset):
        uri._native.check_writable()
        path, own = uri.uri, uri._storage_options
    else:
        path, own = _arguments.path("uri", uri), {}
    return path, {**own, **_arguments.storage_options(storage_options)}


def _auto_optimize(uri: PathLike | Dataset, wanted: bool) -> bool:
    """Either the call or the handle can turn it off."""
    return bool(wanted) and (not isinstance(uri, Dataset) or uri._auto_optimize)


def _write(
    place: _Place, mode: str, rows: int, page_size: int | None, cluster_by: Any, auto_optimize: bool
) -> _pilum.Write:
    sizes = _arguments.count("max_rows_per_file", rows), _arguments.optional_count("page_size", page_size)
    columns = _arguments.names("cluster_by", cluster_by)
    return _pilum.Write(place, _arguments.text("mode", mode), *sizes, columns, auto_optimize)


def _key(primary_key: str | Sequence[str] | None) -> list[str] | None:
    return None if primary_key is None else _arguments.names("primary_key", primary_key)


def _handle(uri: PathLike | Dataset, written: _pilum.Dataset, place: _Place, auto_optimize: bool) -> Dataset:
    if isinstance(uri, Dataset):
        uri._move_to(written)
    _commits.warn_of(written)
    return Dataset._on(written, place[1], auto_optimize)


def _existing(place: _Place) -> _pilum.Dataset | None:
    try:
        return _pilum.Dataset.open(place, None)
    except NotFoundError:
        return None


def _schema_at(place: _Place, mode: str) -> pa.Schema | None:
    existing = _existing(place) if mode == "append" else None
    return None if existing is None else pa.schema(existing.schema())
