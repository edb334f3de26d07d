"""A process that reads the remote dataset. It is apart from the proxy, so that the two share no interpreter lock."""

import multiprocessing
import time
from multiprocessing.connection import Connection

import pilum
import pyarrow as pa

from benches.harness.memory import PeakWatch

# A filter, or the positions to take.
Query = str | list[int]


def read(dataset: pilum.Dataset, query: Query) -> pa.Table:
    return dataset.to_table(filter=query) if isinstance(query, str) else dataset.take(query)


class Reader:
    """A new process, with empty caches and no connections. Its first query opens the dataset."""

    def __init__(self, uri: str, options: dict[str, str]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, uri, options), daemon=True)
        self._process.start()
        theirs.close()

    def ask(self, query: Query) -> tuple[pa.Table, float, float | None]:
        """The rows, the seconds that they took, and the rise in memory."""
        self._pipe.send(query)
        return self._pipe.recv()

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, uri: str, options: dict[str, str]) -> None:
    dataset = None
    while True:
        query = pipe.recv()
        watch = PeakWatch()
        started = time.perf_counter()
        if dataset is None:
            dataset = pilum.dataset(uri, storage_options=options)
        rows = read(dataset, query)
        seconds = time.perf_counter() - started
        pipe.send((rows, seconds, watch.rise_mib()))
