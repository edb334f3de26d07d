"""pylance's arguments that tune its own files, threads and buffers. None can change a result, so they are ignored."""

from collections.abc import Mapping
from typing import Any, TypedDict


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


class ScanTuning(TypedDict, total=False):
    batch_readahead: int | None
    fragment_readahead: int | None
    io_buffer_size: int | None
    late_materialization: bool | list[str] | None
    scan_in_order: bool | None


class CompactionTuning(TypedDict, total=False):
    max_rows_per_group: int | None
    batch_size: int | None
    num_threads: int | None
    defer_index_remap: bool | None


class IndexTuning(TypedDict, total=False):
    index_cache_size: int | None
    shuffle_partition_batches: int | None
    shuffle_partition_concurrency: int | None


def check(function: str, given: Mapping[str, Any], tuning: type) -> None:
    """Refuses any argument that is not in `tuning`, as Python refuses one that a function lacks."""
    if unknown := given.keys() - tuning.__annotations__.keys():
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")


def without(given: Mapping[str, Any], tuning: type) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in tuning.__annotations__}
