"""The load test, the check of its replies, and the targets."""

import asyncio
import gc
import json
from functools import cache
from pathlib import Path

import numpy as np
import pilum

from benches.harness.agreement import DisagreementError, expect
from benches.harness.markdown import number, table
from benches.harness.measurement import Measurement, summarise
from benches.harness.rows import Figure, Row, growth
from benches.harness.suite import Workload
from benches.harness.workdir import CachedCopies
from benches.serve.client import Log, Reply, load
from benches.serve.requests import Requests
from benches.serve.server import serving
from benches.serve.table import Products
from benches.serve.writer import ROWS_PER_APPEND, most_rows, writing

_CONNECTIONS = 64
_MOST_MEMORY_GROWTH = 1.25
_MEMORY_STEPS = 12
_SHOWN_PROBLEMS = 5


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"serve-{rows}", reuse=reuse)
        self.rows = rows

    def fresh(self, products: Products) -> Path:
        path = self.workdir.scratch("served")
        dataset = pilum.write_dataset(products.table(range(self.rows)), path)
        dataset.create_scalar_index("shop", "BTREE")
        dataset.create_index("v", "IVF_SQ", metric="L2")
        return path


class Load(Workload[Copies]):
    name = f"{_CONNECTIONS} connections"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        products = Products(most_rows(copies.rows, budget))
        path = copies.fresh(products)
        with serving(path) as server, writing(path, budget) as operations:
            # Collecting among the kept replies would count as the server's latency.
            gc.disable()
            try:
                log = asyncio.run(load(server, Requests(products, copies.rows).draw, _CONNECTIONS, budget))
            finally:
                gc.enable()
        if not log.replies:
            raise DisagreementError(f"no request succeeded: {log.failures[:_SHOWN_PROBLEMS]}")

        appends = operations.count("append")
        expect("rows at the end", pilum.dataset(path).count_rows(), copies.rows + appends * ROWS_PER_APPEND)
        wrong, versions = _check(log.replies, path)
        if len(versions) == 1:
            wrong.append("the server took up no new version")
        if wrong:
            raise DisagreementError(f"{len(wrong):,} in all, such as:\n" + "\n".join(wrong[:_SHOWN_PROBLEMS]))
        changes = f"{appends} appends, {operations.count('compaction')} compactions; {len(versions)} versions served"
        return [
            Figure(f"throughput, {self.name}", len(log.replies) / log.seconds, " replies/s", basis=changes),
            _latency(log.replies),
            _problems("wrong replies", wrong, f"{len(log.replies):,} checked"),
            _problems("failed requests", log.failures, f"in {number(log.seconds)} s"),
            *_memory(log),
        ]


def _check(replies: list[Reply], path: Path) -> tuple[list[str], set[int]]:
    """What is wrong with any reply, and the versions that replies came from."""

    @cache
    def rows_at(version: int) -> int:
        return pilum.dataset(path, version=version).count_rows()

    wrong, versions = [], set()
    for reply in replies:
        try:
            body = json.loads(reply.body)
            versions.add(body["version"])
            reply.request.check(body, rows_at(body["version"]))
        except (DisagreementError, LookupError, TypeError, ValueError) as error:
            wrong.append(f"{reply.request.route} {reply.request.body}: {error!r}")
    return wrong, versions


def _latency(replies: list[Reply]) -> Figure:
    times = [reply.seconds * 1e3 for reply in replies]
    timed = summarise({"Pilum": times})
    basis = f"median {number(timed.figures['Pilum'])} ms; slowest {number(max(times))} ms"
    return Figure("latency, p99", timed.spreads["Pilum"].p99, " ms", basis=basis, measurement=timed)


def _problems(work: str, problems: list[str], basis: str) -> Figure:
    return Figure(work, len(problems), "", 0, basis, "\n".join(f"- {text}" for text in problems[:_SHOWN_PROBLEMS]))


def _memory(log: Log) -> list[Figure]:
    """The first quarter is left out of the growth, since the caches fill during it."""
    _, second, _, last = map(np.mean, np.array_split(log.resident_mib, 4))
    quarters = Measurement({"last": last, "second": second}, "MiB", repeats=1)
    peaks = [number(part.max()) for part in np.array_split(log.resident_mib, _MEMORY_STEPS)]
    ends = [number(log.seconds * step / _MEMORY_STEPS) for step in range(1, _MEMORY_STEPS + 1)]
    over_time = table(["Up to second", *ends], [["Resident, MiB", *peaks]])
    return [
        Figure("resident memory, peak", max(log.resident_mib), " MiB", details=over_time),
        growth("resident memory, last quarter of the run over the second", quarters, _MOST_MEMORY_GROWTH),
    ]
