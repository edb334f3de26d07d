"""Starts and stops the server."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
DATASET = "products"

_COMMAND = (sys.executable, "-m", "pilum", "serve")
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Server:
    process: int
    port: int


@contextmanager
def serving(path: Path) -> Iterator[Server]:
    with subprocess.Popen(
        [*_COMMAND, f"{DATASET}={path}", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Server(process.pid, _port(process))
            process.terminate()
            process.wait(_PATIENCE_SECONDS)
        finally:
            process.kill()


def _port(process: subprocess.Popen[str]) -> int:
    watchdog = threading.Timer(_PATIENCE_SECONDS, process.kill)
    watchdog.start()
    line = process.stderr.readline()
    watchdog.cancel()
    # A full pipe would stop the server.
    threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
    address = re.match(rf"listening on http://{re.escape(HOST)}:(\d+)", line)
    if not address:
        sys.exit(f"the server did not start: {line.strip()}")
    return int(address[1])
