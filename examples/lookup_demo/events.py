"""The default input: a Delta table of web requests, which `deltalake` writes with its default settings."""

import binascii
import tempfile
from pathlib import Path

import deltalake
import numpy as np
import pyarrow as pa

DAYS = 10
ROWS_PER_DAY = 1_000_000
FIRST_DAY = np.datetime64("2026-01-01", "us")
MICROSECONDS_PER_DAY = 86_400_000_000
# Each value's share of the requests.
ROUTES = {"/search": 0.4, "/product": 0.3, "/cart": 0.15, "/login": 0.1, "/checkout": 0.05}
STATUSES = {200: 0.93, 302: 0.03, 404: 0.03, 500: 0.01}


def generate(path: Path, rows_per_day: int = ROWS_PER_DAY) -> None:
    """Writes the table at `path`, with one append for each day."""
    rng = np.random.default_rng(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place only when whole, so that an interrupted run leaves no broken table.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder) / path.name
        for day in range(DAYS):
            deltalake.write_deltalake(unfinished, requests(rng, day, rows_per_day), mode="append")
        unfinished.rename(path)


def requests(rng: np.random.Generator, day: int, count: int) -> pa.Table:
    """One day's requests, in order of arrival. Each has a random trace id of 32 hex digits."""
    arrivals = day * MICROSECONDS_PER_DAY + np.sort(rng.integers(MICROSECONDS_PER_DAY, size=count))
    trace_ids = np.frombuffer(binascii.hexlify(rng.bytes(16 * count)), dtype="S32")
    return pa.table(
        {
            "time": pa.array(FIRST_DAY + arrivals, pa.timestamp("us", "UTC")),
            "trace_id": pa.array(trace_ids).cast(pa.string()),
            "user_id": rng.integers(500_000, size=count),
            "route": draw(rng, ROUTES, count),
            "status": draw(rng, STATUSES, count).cast(pa.int32()),
            "latency_ms": rng.lognormal(mean=3, size=count).round(1),
        }
    )


def draw(rng: np.random.Generator, shares: dict[str, float] | dict[int, float], count: int) -> pa.Array:
    return pa.array(list(shares)).take(rng.choice(len(shares), size=count, p=list(shares.values())))
