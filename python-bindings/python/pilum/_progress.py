"""Shows how far long work has come, or tells a function."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from .errors import InvalidInputError

# By default, only work that takes longer than this is shown.
_DELAY_SECONDS = 2.0


class Progress(NamedTuple):
    """How far one stage of some work has come. The stage says what is counted, as "adopting files" does."""

    stage: str
    done: int
    total: int | None


ProgressOption: TypeAlias = Callable[[Progress], object] | bool | None
Report: TypeAlias = Callable[[str, int, int | None], None]


@contextmanager
def reporting(progress: ProgressOption) -> Iterator[Report]:
    """True shows a line on standard error, and None does so for long work on a terminal or in a notebook."""
    if not callable(progress) and not isinstance(progress, bool | None):
        raise InvalidInputError(f"progress must be True, False or a function, not {progress!r}")
    started, width = time.monotonic(), 0

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal width
        if callable(progress):
            progress(Progress(stage, done, total))
        elif progress or (progress is None and time.monotonic() - started > _DELAY_SECONDS and _is_interactive()):
            line = f"{stage}: {done:,}" + (f" of {total:,} ({done / total:.0%})" if total else "")
            width = max(width, len(line))
            print("\r" + line.ljust(width), end="", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        if width:
            print(file=sys.stderr)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
