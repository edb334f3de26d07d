"""Settings of the whole process."""

from . import _pilum
from ._arguments import optional_count


def configure(memory_limit: int | None = None, cache_size: int | None = None) -> None:
    """Sets limits for the process, in bytes. One that is None stays as it is.

    Args:
        memory_limit: What one write or index build may hold; work past it spills to the temporary folder.
            It starts at 1 GiB.
        cache_size: The cache of index pages, footers, page maps and dictionaries. It starts at 512 MiB.
    """
    _pilum.configure(optional_count("memory_limit", memory_limit), optional_count("cache_size", cache_size))
