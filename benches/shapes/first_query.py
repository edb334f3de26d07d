"""Opens a dataset and looks one key up, in a process that has done nothing but import the engine."""

import importlib
import json
import subprocess
import sys
import time
from pathlib import Path

from benches.harness.agreement import expect
from benches.harness.memory import PeakWatch


def run(module: str, path: Path, key: int) -> tuple[float, float | None]:
    """The milliseconds that it took, and the rise in memory."""
    command = [sys.executable, "-m", __name__, module, path, str(key)]
    milliseconds, rise = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return milliseconds, rise


def _measure(module: str, path: str, key: int) -> tuple[float, float | None]:
    engine = importlib.import_module(module)
    watch = PeakWatch()
    start = time.perf_counter()
    found = engine.dataset(path).to_table(filter=f"key = {key}")
    elapsed = time.perf_counter() - start
    rise = watch.rise_mib()
    expect("keys", found["key"].to_pylist(), [key])
    return elapsed * 1e3, rise


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
