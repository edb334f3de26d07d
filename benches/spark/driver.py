"""The planning that the driver of Spark or Ray does, in a process that does nothing else.

It imports no engine, since all that it loads counts as resident.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pilum
from pilum._engines import Split, SplitScan

from benches.harness.memory import resident_mib


@dataclass(frozen=True)
class Plan:
    scan: SplitScan
    splits: list[Split]
    milliseconds: float
    peak_mib: float


def plan(path: Path, where: str | None) -> Plan:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, path, where).result()


def _measure(path: Path, where: str | None) -> Plan:
    start = time.perf_counter()
    dataset = pilum.dataset(path)
    scan = SplitScan(dataset, None, where, None)
    splits = scan.plan(dataset, 1)
    return Plan(scan, splits, (time.perf_counter() - start) * 1e3, resident_mib(os.getpid(), peak=True))
