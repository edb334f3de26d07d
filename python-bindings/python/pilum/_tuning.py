"""pylance's arguments that cannot change a result, and so are ignored.

Most tune its own files, threads and buffers. The others are switches, taken only where they say what Pilum does anyway.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from .errors import UnsupportedError

_SWITCHES = {
    "disable_scoring_autoprojection": False,
    "enable_stable_row_ids": False,
    "error_if_tagged_old_versions": False,
    "fast_search": False,
    "include_deleted_rows": False,
    "materialize_deletions": True,
    "train": True,
}

# The parameters of an `IndexConfig` that size the parts of Lance's own indexes.
INDEX_SIZES = {"btree": {"zone_size"}, "zonemap": {"rows_per_zone"}, "bloomfilter": {"number_of_items", "probability"}}


class OpenTuning(TypedDict, total=False):
    block_size: int | None
    index_cache_size: int | None
    index_cache_size_bytes: int | None
    metadata_cache_size_bytes: int | None


class WriteTuning(TypedDict, total=False):
    max_rows_per_group: int | None
    max_page_bytes: int | None
    data_cache_bytes: int | None
    data_storage_version: str | None
    use_legacy_format: bool | None
    enable_v2_manifest_paths: bool | None
    enable_stable_row_ids: Literal[False] | None


class ScanTuning(TypedDict, total=False):
    batch_readahead: int | None
    fragment_readahead: int | None
    io_buffer_size: int | None
    late_materialization: bool | list[str] | None
    scan_in_order: bool | None
    disable_scoring_autoprojection: Literal[False] | None
    fast_search: Literal[False] | None
    include_deleted_rows: Literal[False] | None


class TakeTuning(TypedDict, total=False):
    io_parallelism: int | None


class UpdateTuning(TypedDict, total=False):
    data_storage_version: str | None


class CleanupTuning(TypedDict, total=False):
    delete_concurrency: int | None
    error_if_tagged_old_versions: Literal[False] | None


class CompactionTuning(TypedDict, total=False):
    max_rows_per_group: int | None
    batch_size: int | None
    num_threads: int | None
    defer_index_remap: bool | None
    compaction_mode: str | None
    binary_copy_read_batch_bytes: int | None
    data_cache_bytes: int | None
    data_storage_version: str | None
    materialize_deletions: Literal[True] | None


class IndexTuning(TypedDict, total=False):
    index_cache_size: int | None
    shuffle_partition_batches: int | None
    shuffle_partition_concurrency: int | None
    num_workers: int | None
    memory_limit: int | None
    train: Literal[True] | None


def check(function: str, given: Mapping[str, Any], tuning: type) -> None:
    """Refuses any argument that is not in `tuning`, as Python refuses one that a function lacks."""
    if unknown := without(given, tuning):
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")


def without(given: Mapping[str, Any], tuning: type) -> dict[str, Any]:
    """The arguments that are not in `tuning`. A switch that is set the other way than Pilum works is an error."""
    for name in given.keys() & _SWITCHES.keys() & tuning.__annotations__.keys():
        if given[name] is not None and given[name] != _SWITCHES[name]:
            raise UnsupportedError(f"Pilum works only as {name}={_SWITCHES[name]} does; leave the argument out")
    return {name: value for name, value in given.items() if name not in tuning.__annotations__}
