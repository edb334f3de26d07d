"""A handle on one version of a dataset."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import pyarrow as pa

from . import _arguments, _commits, _pilum, _sources, _tuning
from ._arguments import PathLike, StorageOptions
from ._changes import Changes
from ._commits import Properties, Transaction, TransactionId
from ._facts import DatasetStats
from ._fragment import Fragment, Positions
from ._indexing import Indexing
from ._keys import Keys
from ._maintenance import CleanupStats, Optimizer
from ._metadata import Metadata
from ._progress import ProgressOption
from ._publishing import Publishing
from ._pyarrow_dataset import PyArrowDataset
from ._results import Results
from ._scanner import Columns, Filter, Scanner, ScanOptions, native_scanner, scan_results
from ._sources import Source, SourceLike
from ._tags import Tags
from .errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack

    from ._sql import SqlQueryBuilder


class Version(TypedDict):
    """One version of a dataset. Its metadata has the `operation`, and any `commit_message` and other properties."""

    version: int
    timestamp: datetime
    metadata: dict[str, str]


def dataset(
    uri: PathLike,
    version: int | str | None = None,
    asof: datetime | str | None = None,
    *,
    fresh: bool = False,
    storage_options: StorageOptions = None,
    auto_optimize: bool = True,
    **tuning: "Unpack[_tuning.OpenTuning]",
) -> "Dataset":
    """Opens a dataset at its latest version, or at another.

    Args:
        uri: A path, or a URL that starts with `s3://`, `gs://` or `az://`.
        version: A version's number or tag.
        asof: A time, for the version that was the latest then. One with no zone is local.
        fresh: Give a read-only handle with the dataset's source as that is now. Indexes serve the files that they
            cover, and nothing is written. `checkout_latest` brings it up to date again.
        storage_options: The settings of an object store, such as `endpoint` and `region`, beside those in the
            environment. One named `bucket.name` is for that bucket alone.
        auto_optimize: Whether writes through this handle also merge the small fragments and index segments that
            earlier ones left.
        tuning: The sizes of pylance's caches and reads, which are ignored.
    """
    _tuning.check("dataset", tuning, _tuning.OpenTuning)
    options = _arguments.storage_options(storage_options)
    place = _arguments.path("uri", uri), options
    at = _at(version, asof)
    if not fresh:
        return Dataset._on(_pilum.Dataset.open(place, at), options, auto_optimize)
    if at is not None:
        raise InvalidInputError("a fresh handle is on the latest version; give no version or time")
    return _opened_fresh(_pilum.Dataset.open_fresh(place), options)


def _opened_fresh(native: _pilum.Dataset, options: dict[str, str]) -> "Dataset":
    _commits.warn_of(native)
    return Dataset._on(native, options, False)


def _at(version: int | str | None, asof: datetime | str | None) -> int | str | tuple[int] | None:
    if asof is None:
        return version if isinstance(version, str) else _arguments.optional_count("version", version)
    if version is not None:
        raise InvalidInputError("give a version or a time, not both")
    try:
        time = datetime.fromisoformat(asof.replace("Z", "+00:00")) if isinstance(asof, str) else asof
        # pandas cannot take a time with no zone for a local one.
        zoned = datetime.combine(time.date(), time.timetz()).astimezone()
        since_epoch = zoned - datetime.fromtimestamp(0, timezone.utc)
    except (ValueError, AttributeError, OverflowError):
        raise InvalidInputError(
            f"asof must be a datetime, or text such as '2024-12-31 23:59:00'; not {asof!r}"
        ) from None
    return (max(0, since_epoch // timedelta(microseconds=1)),)


class Dataset(Changes, Indexing, Keys, Metadata, Publishing, PyArrowDataset):
    """A handle on one version of a dataset, from `dataset`, `write_dataset` or `adopt`.

    It stays on its version whatever other writers do. A change made through it is applied to the latest version, and
    moves it to the result. It can be pickled, used after a fork, and shared by threads.
    """

    def __init__(self, uri: PathLike, version: int | str | None = None, **options: Any) -> None:
        """Opens a dataset. The arguments are those of `dataset`."""
        opened = dataset(uri, version, **options)
        super().__init__(opened._native, opened._storage_options, opened._auto_optimize)

    def __repr__(self) -> str:
        return f"Dataset(uri={self.uri!r}, version={self.version})"

    def __len__(self) -> int:
        return self.count_rows()

    def _repr_html_(self) -> str:
        from ._summary import as_html

        return as_html(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scanner().__arrow_c_stream__(requested_schema)

    @property
    def latest_version(self) -> int:
        """The number of the dataset's latest version. The handle stays on its own."""
        return self._native.latest().version()

    @property
    def source(self) -> Source | None:
        """What the dataset's adopted files come from, if it has adopted any."""
        facts = self._native.source()
        return None if facts is None else Source(*facts)

    @property
    def tags(self) -> Tags:
        """Names for versions."""
        return Tags(self)

    @property
    def optimize(self) -> Optimizer:
        """Compaction, clustering, and bringing indexes up to date."""
        return Optimizer(self)

    @property
    def stats(self) -> DatasetStats:
        """Counts of the dataset's fragments and indexes."""
        return DatasetStats(self._native)

    def versions(self) -> list[Version]:
        """Every version of the dataset, oldest first."""
        return [
            {"version": number, "timestamp": time, "metadata": {**properties, "operation": operation}}
            for number, time, operation, properties in self._native.versions()
        ]

    def read_transaction(self, version: int) -> Transaction | None:
        """The commit that made a version, or None if the dataset has no such version."""
        try:
            number, _, operation, properties = self._native.version_info(_arguments.count("version", version))
        except NotFoundError:
            return None
        return _commits.described(number, operation, properties)

    def get_transactions(self, recent_transactions: int = 10) -> list[Transaction | None]:
        """The commits of this version and of those before it, newest first."""
        oldest = max(0, self.version - _arguments.count("recent_transactions", recent_transactions))
        return [self.read_transaction(version) for version in range(self.version, oldest, -1)]

    def last_transaction(self, application: str) -> int | None:
        """The highest number that `application` has given as a `transaction` up to this version, if any."""
        return self._native.last_transaction(_arguments.text("application", application))

    def checkout_latest(self) -> None:
        """Moves this handle to the latest version. A fresh handle also takes its source as that is now."""
        self._native = self._native.latest()

    def checkout_version(self, version: int | str) -> "Dataset":
        """A new handle, on the version with this number or tag."""
        return dataset(self.uri, version, storage_options=self._storage_options, auto_optimize=self._auto_optimize)

    def insert(self, data: Any, *, mode: Literal["append", "overwrite"] = "append", **options: Any) -> None:
        """Appends rows, and moves the handle to the result. The arguments are those of `write_dataset`."""
        from ._write import write_dataset

        write_dataset(data, self, mode=mode, **options)

    def sync(
        self,
        source: SourceLike | None = None,
        discard_edits: bool = False,
        *,
        source_version: int | None = None,
        transaction: TransactionId = None,
        commit_message: str | None = None,
        transaction_properties: Properties = None,
        progress: ProgressOption = None,
    ) -> None:
        """Takes up what has changed in the source as one version, or none if nothing has, and moves the handle there.

        A dataset that follows a table gets that table's rows and columns. One of plain files gets the files that came,
        and loses those that left. A file that was only touched, renamed or moved keeps its rows, edits and indexes.

        Args:
            source: What to mirror, as in `adopt`; by default, the source that the dataset remembers. An adopted file
                that is not in it leaves.
            discard_edits: Give the dataset just the rows of its plain files, whatever was deleted, updated, appended
                or added to it. Without this, a sync is refused where it could undo an edit or double a row.
            source_version: As in `adopt`.

        The other arguments are those of `write_dataset`.
        """
        given = _sources.remembered(source_version) if source is None else _sources.given(source, source_version)
        commit = _commits.options(transaction, commit_message, transaction_properties)
        if given.storage_options and not self._storage_options:
            self._native.check_writable()
            self._native = _pilum.Dataset.open((self.uri, given.storage_options), self.version)
            self._storage_options = given.storage_options
        with self._change(progress) as change:
            self._advance(change.sync(given, bool(discard_edits), commit))

    def restore(self) -> None:
        """Commits a new version with this handle's rows, columns, indexes and metadata, and moves the handle to it."""
        with self._change() as change:
            self._advance(change.restore())

    def cleanup_old_versions(
        self,
        older_than: timedelta | None = None,
        retain_versions: int | None = None,
        *,
        delete_unverified: bool = False,
        dry_run: bool = False,
        **tuning: "Unpack[_tuning.CleanupTuning]",
    ) -> CleanupStats:
        """Removes old versions, and the files that only they need. The latest, tagged ones and adopted files stay.

        Args:
            older_than: How long a version stays after the next was committed: two weeks by default, or no time with
                `retain_versions`.
            retain_versions: How many of the newest versions stay, however old.
            delete_unverified: Also remove files under a week old that no version names. This is safe only while no
                one writes.
            dry_run: Only count what would go.
            tuning: pylance's `delete_concurrency`, which is ignored.
        """
        _tuning.check("cleanup_old_versions", tuning, _tuning.CleanupTuning)
        default_age = timedelta(days=14 if retain_versions is None else 0)
        age = default_age if older_than is None else older_than
        if not isinstance(age, timedelta) or age < timedelta(0):
            raise InvalidInputError(f"older_than must be a timedelta that is not negative, not {older_than!r}")
        kept = _arguments.optional_count("retain_versions", retain_versions) or 1
        return CleanupStats(*self._native.clean_up(age, kept, bool(delete_unverified), bool(dry_run)))

    def validate(self, *, progress: ProgressOption = None) -> list[str]:
        """Checks this version's files, checksums, deletions and indexes. Damage is a `CorruptDataError`.

        Returns remarks on what is legal but likely a mistake, as an inverted box is.
        """
        with self._change(progress) as change:
            return change.validate()

    def get_fragments(self) -> list[Fragment]:
        """The fragments, in dataset order."""
        pinned = self._pinned()
        return [Fragment(pinned, *facts) for facts in pinned._native.fragments()]

    def get_fragment(self, fragment_id: int) -> Fragment | None:
        """The fragment with this id, or None if this version has none."""
        wanted = _arguments.count("fragment_id", fragment_id)
        pinned = self._pinned()
        return next((Fragment(pinned, *facts) for facts in pinned._native.fragments() if facts[0] == wanted), None)

    def data_files(self) -> list[str]:
        """The paths of this version's Parquet files, for another engine.

        It raises if reading them directly would give other rows or columns than the dataset has.
        """
        return self._native.data_files()

    def scanner(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> Scanner:
        """A query on this version. Rows come in dataset order, unless it has an order or a search.

        Args:
            columns: Names, which may be struct fields such as `s.v`; or a dict of names and SQL expressions.
            filter: An SQL condition, or a PyArrow expression, which keeps PyArrow's meaning.
            params: The values of `$name` placeholders. In `x IN ($name)`, a list stands for its elements.
            order_by: The columns to sort by: names, `ColumnOrdering`s, or dicts with `column_name`, `ascending` and
                `nulls_first`. Nulls come last by default, and equal rows stay in dataset order.
            limit: The most rows to return, counted after the filter.
            offset: How many rows to pass over, counted after the filter.
            row_ranges: Read only the rows at these positions, counted before the filter.
            fragments: Read only these fragments, or those with these ids.
            batch_size: The most rows in a batch.
            strict_batch_size: Give every batch but the last exactly `batch_size` rows, which may copy them.
            with_row_id: Add the column `_rowid`, which is the row's address too.
            with_row_address: Add the column `_rowaddr`.
            nearest: A vector search: the `column`, the query `q` or several, and perhaps `k`, `metric`,
                `nprobes`, `refine_factor`, `use_index` and `distance_range`. Rows then come nearest first, with
                their `_distance`. `k` is 10 by default, or for one query `limit` plus `offset` if that is more.
            full_text_query: A text search: plain words, or a query of `pilum.query`. Rows then come best first, with
                their `_score`. With `nearest` too, the two lists of `k` rows are fused by `_relevance_score`.
            fusion: How those are fused: `weights`, the text's and then the vector's, and `k` (60).
            prefilter: False filters the best rows that were found, instead of searching the rows that pass.
            use_scalar_index: True searches indexes when that costs less than a scan, False never, and "always"
                whenever one can serve.
            ignored_scalar_indices: The names of indexes to leave out.
            use_stats: False turns off all pruning by statistics.
            use_spatial_stats: False turns off only the pruning for box predicates.
        """
        return Scanner(self, columns, filter, options)

    def to_table(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> pa.Table:
        """Reads the result of a query into memory. The arguments are those of `scanner`."""
        native = self._native
        table = native_scanner(native, columns, filter, options).to_table()
        return scan_results(native, columns, options).table(table)

    def to_pandas(
        self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]"
    ) -> "pd.DataFrame":
        """Reads the result of a query into a pandas frame. The arguments are those of `scanner`."""
        return self.to_table(columns, filter, **options).to_pandas()

    def to_batches(
        self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]"
    ) -> Iterator[pa.RecordBatch]:
        """Streams the result of a query. The arguments are those of `scanner`."""
        return self.scanner(columns, filter, **options).to_batches()

    def count_rows(self, filter: Filter = None, **options: "Unpack[ScanOptions]") -> int:
        """How many rows pass `filter`. The options are those of `scanner`."""
        return native_scanner(self._native, None, filter, options).count_rows()

    def head(
        self,
        num_rows: int | None = None,
        columns: Columns = None,
        filter: Filter = None,
        *,
        n: int | None = None,
        **options: Any,
    ) -> pa.Table:
        """The first `num_rows` rows, or `n`; 10 by default. The other arguments are those of `scanner`."""
        limit = 10 if num_rows is None and n is None else _num_rows(num_rows, n)
        return self.to_table(columns, filter, limit=limit, **options)

    def slice(self, start: int, end: int, columns: Columns = None) -> pa.Table:
        """The rows from position `start` up to, but not including, `end`."""
        start, end = _arguments.count("start", start), _arguments.count("end", end)
        if end < start:
            raise InvalidInputError(f"end ({end}) must be >= start ({start})")
        return self.to_table(columns, offset=start, limit=end - start)

    def sql(self, sql: str, *, parameters: Mapping[str, Any] | Sequence[Any] | None = None) -> "SqlQueryBuilder":
        """Starts an SQL query on this version, whose table is named `dataset`. See `pilum.sql`."""
        from ._sql import SqlQueryBuilder

        builder = SqlQueryBuilder(self._pinned(), sql)
        return builder if parameters is None else builder.parameters(parameters)

    def sample(
        self,
        num_rows: int | None = None,
        columns: Columns = None,
        randomize_order: bool = True,
        *,
        n: int | None = None,
        seed: int | None = None,
    ) -> pa.Table:
        """`num_rows` different rows, or `n`, chosen at random: in random order, or else in dataset order.

        With a `seed`, each call on one version gives the same rows.
        """
        positions = self._native.sample_positions(_num_rows(num_rows, n), _arguments.optional_count("seed", seed))
        return self.take(positions if randomize_order else sorted(positions), columns)

    def shuffled_batches(
        self,
        batch_size: int,
        columns: Columns = None,
        filter: Filter = None,
        seed: int = 0,
        epoch: int = 0,
        shard: int = 0,
        num_shards: int = 1,
        *,
        params: Mapping[str, Any] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Streams each row that passes once, in a random order, as a training loop needs. It reads ahead.

        Args:
            batch_size: The rows in each batch but the last.
            seed: With `epoch` and the number of rows, it decides the order.
            epoch: Each has an order of its own.
            shard: Which part of that order to give, counted from 0.
            num_shards: How many parts there are. They share no row, and their lengths differ by one at most.

        The other arguments are those of `scanner`.
        """
        scanner = native_scanner(self._native, columns, filter, {"params": params})
        order = _arguments.count("seed", seed), _arguments.count("epoch", epoch)
        part = _arguments.count("shard", shard), _arguments.count("num_shards", num_shards)
        return Results(columns).batches(scanner.shuffled(_arguments.count("batch_size", batch_size), *order, part))

    def take(
        self,
        indices: Positions = None,
        columns: Columns = None,
        *,
        positions: Positions = None,
        **tuning: "Unpack[_tuning.TakeTuning]",
    ) -> pa.Table:
        """The rows at these `indices`, or `positions`, in that order and with repeats.

        One past the end is an `IndexError`.
        """
        if tuning:
            _tuning.check("take", tuning, _tuning.TakeTuning)
        listed = _arguments.positions("indices", _arguments.either("indices", indices, "positions", positions))
        return Results(columns).table(_pilum.Scanner(self._native, columns=columns).take(listed))


def _num_rows(num_rows: int | None, n: int | None) -> int:
    return _arguments.count("num_rows", _arguments.either("num_rows", num_rows, "n", n))
