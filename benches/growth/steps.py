"""The long operations, each run under the memory limit in a process that does nothing else.

It imports no peer, since all that it loads counts as resident.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import pilum

from benches.growth.stream import Events
from benches.harness.agreement import DisagreementError, expect
from benches.harness.memory import resident_mib

MEMORY_LIMIT = 512 << 20
# For 100 million rows the source alone is then past the memory limit.
_UPSERT_SHARE = 0.05


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mib: float
    # Processor time, spent during `seconds`, on making the input.
    generating: float


def upserted_ids(rows: int) -> tuple[range, range]:
    """Stored ones from all over the table, and as many new ones."""
    half = int(rows * _UPSERT_SHARE / 2)
    return range(0, rows, rows // half)[:half], range(rows, rows + half)


def run(step: str, path: Path, rows: int, pool: Path) -> Usage:
    os.sync()
    command = [sys.executable, "-m", __name__, step, path, str(rows), pool]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise DisagreementError(f"{step} of {rows:,} rows ended with status {done.returncode}")
    return Usage(**json.loads(done.stdout))


def _write(path: Path, rows: int, events: Events) -> None:
    pilum.write_dataset(events.reader(range(rows)), path)


def _upsert(path: Path, rows: int, events: Events) -> None:
    merge = pilum.dataset(path).merge_insert("trace").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(events.reader(*upserted_ids(rows)))


def _scan(dataset: pilum.Dataset, rows: int) -> None:
    expect("rows scanned", sum(batch.num_rows for batch in dataset.to_batches()), rows)


_WITH_INPUT = {"write": _write, "upsert": _upsert}
_WITHOUT_INPUT: dict[str, Callable[[pilum.Dataset, int], object]] = {
    "scan": _scan,
    "index": lambda dataset, _: dataset.create_scalar_index("trace", "BTREE"),
    "compact": lambda dataset, _: dataset.optimize.compact_files(),
}


def _measure(step: str, path: Path, rows: int, pool: Path) -> Usage:
    pilum.configure(memory_limit=MEMORY_LIMIT)
    events = Events(pool, rows) if step in _WITH_INPUT else None
    start = time.perf_counter()
    if events:
        _WITH_INPUT[step](path, rows, events)
    else:
        _WITHOUT_INPUT[step](pilum.dataset(path), rows)
    return Usage(time.perf_counter() - start, resident_mib(os.getpid(), peak=True), events.seconds if events else 0)


if __name__ == "__main__":
    step, path, rows, pool = sys.argv[1:]
    print(json.dumps(asdict(_measure(step, Path(path), int(rows), Path(pool)))))
