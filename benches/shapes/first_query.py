"""Opens a dataset and looks one key up, in a process that has done nothing but import the engine."""

import importlib
import subprocess
import sys
import time
from pathlib import Path

from benches.harness.agreement import expect


def milliseconds(module: str, path: Path, key: int) -> float:
    command = [sys.executable, "-m", __name__, module, path, str(key)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _measure(module: str, path: str, key: int) -> float:
    engine = importlib.import_module(module)
    start = time.perf_counter()
    found = engine.dataset(path).to_table(filter=f"key = {key}")
    elapsed = time.perf_counter() - start
    expect("keys", found["key"].to_pylist(), [key])
    return elapsed * 1e3


if __name__ == "__main__":
    print(_measure(sys.argv[1], sys.argv[2], int(sys.argv[3])))
