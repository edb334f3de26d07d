"""A dataset's indexes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, cast

from . import _arguments, _tuning
from ._facts import DatasetStats, IndexDescription, describe_indices
from ._handle import Handle
from ._progress import ProgressOption
from .indices import IndexConfig, TextOptions

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class IndexOptions(TextOptions, _tuning.IndexTuning, total=False):
    """The options of a text index and of a quantizer, and pylance's tuning arguments, which are ignored."""

    num_sub_vectors: int | None
    num_bits: int | None


_QUANTIZER_OPTIONS = ("num_sub_vectors", "num_bits")
_U32_MAX = (1 << 32) - 1


class _Index(NamedTuple):
    columns: list[str]
    include: list[str]
    kind: str
    name: str | None
    replace: bool
    parameters: list[tuple[str, str]]
    metric: str | None
    partitions: int | None


class Indexing(Handle):
    def create_scalar_index(
        self,
        column: str | Sequence[str],
        index_type: str | IndexConfig,
        name: str | None = None,
        replace: bool = True,
        *,
        include: Sequence[str] | None = None,
        progress: ProgressOption = None,
        **options: "Unpack[IndexOptions]",
    ) -> None:
        """Indexes a column or a struct's field in the latest version, and moves this handle to the result.

        Args:
            column: Its name, such as `user_id` or `s.v`. It can carry any number of indexes. A `BTREE` takes a list
                of columns too, and serves equalities or `IN` on the first few and any comparison on the next.
            index_type: `BTREE`, `BITMAP`, `BLOOMFILTER` or `ZONEMAP` for a scalar; `NGRAM` for substrings;
                `INVERTED` for text search; `LABEL_LIST` for a list; `RTREE` for a box or a geometry; or an
                `IndexConfig` for a path in JSON.
            name: By default `{column}_idx`, or `{column}_{kind}_idx` if another kind has that name.
            replace: Whether it may replace an index of that name.
            include: For a `BTREE`, further columns to store in it. A query that needs no others reads no data file.
            progress: As in `write_dataset`.
            options: For `INVERTED`: `with_position` (False), which phrases need; `base_tokenizer` (`simple`,
                `whitespace` or `raw`); `language` (English); `lower_case`, `stem`, `remove_stop_words` and
                `ascii_folding` (all True); `custom_stop_words`; and `max_token_length` (40 characters, or None).
        """
        self.create_index(column, index_type, name=name, replace=replace, include=include, progress=progress, **options)

    def create_index(
        self,
        column: str | Sequence[str],
        index_type: str | IndexConfig,
        metric: str | None = None,
        num_partitions: int | None = None,
        *,
        name: str | None = None,
        replace: bool = True,
        include: Sequence[str] | None = None,
        progress: ProgressOption = None,
        **options: "Unpack[IndexOptions]",
    ) -> "Self":
        """Indexes a column of vectors, and returns this handle, which moves to the result.

        It takes the kinds and the other arguments of `create_scalar_index` too.

        Args:
            index_type: `IVF_SQ`, which keeps a byte for each value; `IVF_RQ`, which keeps a bit; `IVF_PQ`, which keeps
                a code for each part of a vector; or `IVF_FLAT`, which keeps a float.
            metric: `l2`, which is the default, `cosine` or `dot`.
            num_partitions: The most partitions in a segment; by default, the square root of its rows.
            options: For `IVF_PQ`: `num_sub_vectors`, the parts, and `num_bits` of each code, which is 4 or 8.
        """
        with self._change(progress) as change:
            index = _index(column, include, index_type, options, metric, num_partitions, name, replace)
            self._advance(change.create_index(index))
        return self

    def build_index_segment(
        self,
        column: str | Sequence[str],
        index_type: str | IndexConfig,
        fragment_ids: Iterable[SupportsIndex],
        *,
        metric: str | None = None,
        num_partitions: int | None = None,
        name: str | None = None,
        include: Sequence[str] | None = None,
        **options: "Unpack[IndexOptions]",
    ) -> bytes:
        """Indexes some fragments of this version as `create_index` would, but commits nothing.

        Returns a part for `commit_index_segments`, which any process may call.
        """
        ids = _arguments.several("fragment_ids", fragment_ids)
        fragments = [min(_arguments.count("a fragment's id", each), _U32_MAX) for each in ids]
        with self._change(False) as change:
            index = _index(column, include, index_type, options, metric, num_partitions, name, replace=True)
            return change.stage_index(index, fragments)

    def commit_index_segments(self, parts: Iterable[bytes]) -> None:
        """Commits parts from `build_index_segment` as one index, which replaces any of its name."""
        with self._change() as change:
            self._advance(change.commit_index(_arguments.parts(parts)))

    def describe_indices(self) -> list[IndexDescription]:
        """The indexes."""
        return describe_indices(self._native)

    def list_indices(self) -> list[dict[str, Any]]:
        """The `name`, `type` and `fields` of each index. `describe_indices` tells more."""
        return [
            {"name": index.name, "type": index.index_type, "fields": index.field_names}
            for index in self.describe_indices()
        ]

    @property
    def has_index(self) -> bool:
        """Whether there is any index."""
        return bool(self._native.indices())

    def index_statistics(self, index_name: str) -> dict[str, Any]:
        """The same as `stats.index_stats`."""
        return DatasetStats(self._native).index_stats(index_name)

    def drop_index(self, name: str) -> None:
        """Removes an index, and moves this handle to the result."""
        with self._change() as change:
            self._advance(change.drop_index(_arguments.text("name", name)))


def _index(
    column: str | Sequence[str],
    include: Sequence[str] | None,
    kind: str | IndexConfig,
    options: Mapping[str, Any],
    metric: str | None,
    partitions: int | None,
    name: str | None,
    replace: bool,
) -> _Index:
    config = kind if isinstance(kind, IndexConfig) else IndexConfig(_arguments.text("index_type", kind))
    options = dict(_tuning.without(options, _tuning.IndexTuning))
    counts = {key: _arguments.optional_count(key, options.pop(key, None)) for key in _QUANTIZER_OPTIONS}
    kind, parameters = config._kind_and_parameters(cast(TextOptions, options))
    parameters += [(key, str(count)) for key, count in counts.items() if count is not None]
    partitions = _arguments.optional_count("num_partitions", partitions)
    return _Index(
        _arguments.names("column", column),
        _arguments.names("include", include),
        kind,
        _arguments.optional_text("name", name),
        bool(replace),
        parameters,
        _arguments.optional_text("metric", metric),
        None if partitions is None else min(partitions, _U32_MAX),
    )
