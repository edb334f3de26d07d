"""Work on a dataset that changes no row: compaction, indexes and cleanup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from . import _arguments, _tuning
from ._handle import Handle
from ._progress import ProgressOption
from .errors import InvalidInputError

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class CompactionMetrics:
    """What a compaction did. The files that it removed stay for older versions until a cleanup."""

    fragments_removed: int
    fragments_added: int
    files_removed: int
    files_added: int


@dataclass(frozen=True)
class CleanupStats:
    """What a cleanup removed, or would remove."""

    bytes_removed: int
    old_versions: int
    data_files_removed: int
    index_files_removed: int
    deletion_files_removed: int


class Compaction(NamedTuple):
    by: list[str] | None
    rows: int | None
    page_size: int | None
    threshold: float
    rewrite_all: bool

    @classmethod
    def of(cls, rows: int | None, threshold: float, page_size: int | None, rewrite_all: bool) -> "Compaction":
        if not isinstance(threshold, int | float):
            raise InvalidInputError("materialize_deletions_threshold must be a number from 0 to 1")
        rows = _arguments.optional_count("target_rows_per_fragment", rows)
        return cls(None, rows, _arguments.optional_count("page_size", page_size), threshold, bool(rewrite_all))


class Optimizer:
    """Maintenance, from `Dataset.optimize`. Each works on the latest version, and moves the handle to the result."""

    def __init__(self, dataset: Handle) -> None:
        self._dataset = dataset

    def compact_files(
        self,
        *,
        target_rows_per_fragment: int | None = None,
        materialize_deletions_threshold: float = 0.0,
        page_size: int | None = None,
        rewrite_all: bool = False,
        progress: ProgressOption = None,
        **tuning: "Unpack[_tuning.CompactionTuning]",
    ) -> CompactionMetrics:
        """Joins small neighbours, and rewrites fragments whose files hold other rows or columns than they have.

        It keeps the order of rows unless the config has `cluster_by`, and indexes what it writes. Rows of adopted files
        are copied.

        Args:
            target_rows_per_fragment: The rows of a new fragment; 1,048,576 by default.
            materialize_deletions_threshold: Deleted rows alone have a fragment rewritten only past this share of it.
            page_size: As in `write_dataset`.
            rewrite_all: Rewrite every fragment, as the config and this release of Pilum would write it.
            progress: As in `write_dataset`.
            tuning: pylance's settings for its own work, such as `num_threads`, which are ignored.
        """
        _tuning.check("compact_files", tuning, _tuning.CompactionTuning)
        compaction = Compaction.of(target_rows_per_fragment, materialize_deletions_threshold, page_size, rewrite_all)
        return self._rewrite(compaction, progress)

    def cluster(
        self,
        by: str | Sequence[str],
        *,
        target_rows_per_fragment: int | None = None,
        page_size: int | None = None,
        progress: ProgressOption = None,
    ) -> CompactionMetrics:
        """Rewrites all rows in the order of some columns, as `cluster_by` does in `write_dataset`."""
        compaction = Compaction.of(target_rows_per_fragment, 0, page_size, True)
        return self._rewrite(compaction._replace(by=_arguments.names("by", by)), progress)

    def optimize_indices(
        self, *, index_names: Sequence[str] | None = None, retrain: bool = False, progress: ProgressOption = None
    ) -> None:
        """Indexes the rows that each index does not cover, and joins its small segments, or with `retrain` all."""
        names = None if index_names is None else _arguments.names("index_names", index_names)
        with self._dataset._change(progress) as change:
            self._dataset._advance(change.optimize_indices(names, bool(retrain)))

    def purge(self, *, delete_unverified: bool = False, progress: ProgressOption = None) -> CleanupStats:
        """Erases what has been deleted, replaced or dropped, so that no file of the dataset holds it any more.

        It rewrites data files, indexes, categories and bounds, and removes all earlier versions, also from published
        tables. It is refused if a tag or an adopted file would keep a value.

        Args:
            delete_unverified: Also remove the files that failed writes left in the last week, instead of warning of
                them. This is safe only while no one writes.
            progress: As in `write_dataset`.
        """
        with self._dataset._change(progress) as change:
            changed, removed = change.purge(bool(delete_unverified))
        self._dataset._advance(changed)
        return CleanupStats(*removed)

    def _rewrite(self, compaction: Compaction, progress: ProgressOption) -> CompactionMetrics:
        with self._dataset._change(progress) as change:
            changed, counts = change.compact(compaction)
        self._dataset._advance(changed)
        return CompactionMetrics(*counts)
