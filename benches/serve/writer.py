"""The process that appends to the dataset and compacts it while it is served."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pilum

from benches.harness.agreement import expect
from benches.serve.table import Products

ROWS_PER_APPEND = 100

_APPENDS_PER_SECOND = 10
_SECONDS_PER_COMPACTION = 5


def most_rows(rows: int, seconds: float) -> int:
    return rows + int(seconds * _APPENDS_PER_SECOND) * ROWS_PER_APPEND


@contextmanager
def writing(path: Path, seconds: float) -> Iterator[list[str]]:
    """Enters once the writer is ready, and waits for its end. The list then names each operation that it did."""
    command = [sys.executable, "-m", __name__, path, str(seconds)]
    done: list[str] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield done
            done += process.communicate()[0].split()
        finally:
            process.kill()
    expect("the writer's exit status", process.returncode, 0)


def _write(path: Path, seconds: float) -> None:
    dataset = pilum.dataset(path)
    rows = dataset.count_rows()
    products = Products(most_rows(rows, seconds))
    print("ready", flush=True)

    start = compacted = time.monotonic()
    for step, first in enumerate(range(rows, products.rows, ROWS_PER_APPEND)):
        time.sleep(max(0, start + step / _APPENDS_PER_SECOND - time.monotonic()))
        if time.monotonic() > start + seconds:
            return
        dataset = pilum.write_dataset(products.table(range(first, first + ROWS_PER_APPEND)), path, mode="append")
        print("append")
        if time.monotonic() > compacted + min(_SECONDS_PER_COMPACTION, seconds / 3):
            dataset.optimize.compact_files()
            compacted = time.monotonic()
            print("compaction")


if __name__ == "__main__":
    _write(Path(sys.argv[1]), float(sys.argv[2]))
