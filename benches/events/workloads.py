"""The work that is measured on the events table, the peers for each, and the targets."""

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pilum
import pyarrow as pa

from benches.engines import Engine, Lance, Pilum, PyArrow, Select, warmed
from benches.events.copies import INDEXES, Copies
from benches.events.queries import TWO_COLUMNS, Queries
from benches.harness.agreement import difference, expect
from benches.harness.measurement import Measurement
from benches.harness.rows import Outcome, Row, Target
from benches.harness.suite import Workload
from benches.harness.timing import BUILD, LOOKUP, SCAN, Call, Pace, race

_UPSERT = Pace(max_warm_ups=1, queries_per_turn=1, min_turns=5)

Measure = Callable[[Copies, Queries, float], Measurement]
# Picks the engines of a workload, ours first. Only the copies that it touches are built.
Lineup = Callable[[Copies], list[Engine]]


@dataclass(frozen=True)
class Work(Workload[Copies]):
    name: str
    target: Target
    measure: Measure
    # A second target for the same runs, against another peer.
    also: Target | None = None

    def run(self, copies: Copies, budget: float) -> list[Row]:
        # Seeded by name, so that a workload draws the same keys alone as in a full run.
        queries = Queries(copies.table, seed=zlib.crc32(self.name.encode()))
        measurement = self.measure(copies, queries, budget)
        return [Outcome(self.name, target, measurement) for target in (self.target, self.also) if target]


def _select(lineup: Lineup, draw: Callable[[Queries], Select], pace: Pace = LOOKUP) -> Measure:
    def measure(copies: Copies, queries: Queries, budget: float) -> Measurement:
        return race({engine.name: engine.select for engine in lineup(copies)}, lambda: draw(queries), pace, budget)

    return measure


def _take(rows: int, pace: Pace = LOOKUP) -> Measure:
    def measure(copies: Copies, queries: Queries, budget: float) -> Measurement:
        engines = {engine.name: engine.take for engine in (copies.pilum, copies.lance, copies.vortex)}
        return race(engines, lambda: queries.positions(rows), pace, budget)

    return measure


def _count(copies: Copies, queries: Queries, budget: float) -> Measurement:
    return race({engine.name: engine.count for engine in _indexed(copies)}, queries.tenth_of_users, LOOKUP, budget)


def _write(copies: Copies, _queries: Queries, budget: float) -> Measurement:
    """Checked by reading two columns back; the full scan compares all that the same writers store."""

    def write(engine: type[Engine], check: Select) -> Call:
        path = copies.workdir.scratch("write")
        return Call(lambda: engine.write(copies.table, path), answer=lambda _: engine(path).select(check).run())

    engines = {engine.name: partial(write, engine) for engine in (Pilum, Lance, PyArrow)}
    return race(engines, lambda: Select(columns=TWO_COLUMNS), BUILD, budget)


def _build_indexes(copies: Copies, queries: Queries, budget: float) -> Measurement:
    """Each repeat replaces the last one's indexes, and is checked by a lookup on each indexed column."""

    def unindexed(engine: type[Engine]) -> Engine:
        path = copies.workdir.scratch(engine.name)
        engine.write(copies.table, path)
        return engine(path)

    def build(engine: Engine, checks: list[Select]) -> Call:
        os.sync()
        return Call(
            lambda: engine.create_indexes(INDEXES),
            answer=lambda _: pa.concat_tables(engine.select(check).run() for check in checks),
        )

    engines = {engine.name: partial(build, unindexed(engine)) for engine in (Pilum, Lance)}
    return race(engines, queries.one_per_index, BUILD, budget)


def _upsert(copies: Copies, queries: Queries, budget: float) -> Measurement:
    """Each repeat changes the same warm scratch copy further, and is checked by reading its keys back."""

    def upsert(engine: Engine, rows: pa.Table) -> Call:
        check = Select(f"trace IN ({', '.join(map(repr, rows['trace'].to_pylist()))})")
        return replace(engine.upsert(rows, "trace"), answer=lambda _: engine.select(check).run())

    def clone(engine: Engine) -> Engine:
        return warmed(type(engine)(copies.workdir.clone(engine.path, engine.name)))

    engines = {engine.name: partial(upsert, clone(engine)) for engine in (copies.pilum, copies.lance)}
    return race(engines, lambda: queries.changes(1000), _UPSERT, budget)


def _size(copies: Copies, _queries: Queries, _budget: float) -> Measurement:
    return _sizes(_formats(copies))


def _zstd_size(copies: Copies, _queries: Queries, _budget: float) -> Measurement:
    path = copies.workdir.scratch("zstd")
    written = pilum.write_dataset(copies.table, path, config={"compression": "zstd"})
    expect("the difference from the rows written", difference(written.to_table(), copies.table), None)
    return _sizes([Pilum(path), copies.vortex])


def _sizes(engines: list[Engine]) -> Measurement:
    sizes = {engine.name: sum(file.stat().st_size for file in engine.data_files()) for engine in engines}
    return Measurement({name: size / (1 << 20) for name, size in sizes.items()}, "MiB", repeats=1)


def _indexed(copies: Copies) -> list[Engine]:
    return [copies.pilum, copies.lance, copies.duckdb]


def _same_file(indexed: str) -> Lineup:
    return lambda copies: [copies.adopted(indexed), copies.duckdb_parquet]


def _filtering(copies: Copies) -> list[Engine]:
    return [copies.pilum, copies.lance, copies.duckdb, copies.duckdb_parquet]


def _formats(copies: Copies) -> list[Engine]:
    return [copies.pilum, copies.lance, copies.vortex, copies.pyarrow]


WORKLOADS = (
    Work("`trace = ?`, 1 row", Target(3), _select(_indexed, Queries.trace), also=Target(10, "Lance")),
    Work("`user_id = ?`, 10 rows", Target(2), _select(_indexed, Queries.user)),
    Work("`user_id IN` 100 keys", Target(3), _select(_indexed, lambda queries: queries.user_list(100))),
    Work("`user_id BETWEEN`, 1,000 rows", Target(3), _select(_indexed, lambda queries: queries.user_range(1000))),
    Work("`ts` within a second", Target(2), _select(_indexed, Queries.one_second)),
    Work("`session = ?`", Target(3), _select(_indexed, Queries.session)),
    Work(
        "`trace = ?`, adopted PyArrow file", Target(250, "DuckDB/Parquet"), _select(_same_file("trace"), Queries.trace)
    ),
    Work(
        "`user_id IN` 100 keys, adopted PyArrow file",
        Target(5, "DuckDB/Parquet"),
        _select(_same_file("user_id"), lambda queries: queries.user_list(100)),
    ),
    Work("`take` 1 row", Target(8), _take(1)),
    Work("`take` 100 rows", Target(8), _take(100)),
    Work("`take` 10,000 rows", Target(1.5, "Lance"), _take(10_000, SCAN)),
    Work("count of a 10% `user_id` range", Target(10), _count),
    Work(
        "`amount > 900`, no index, 2 columns",
        Target(1, "DuckDB/Parquet"),
        _select(_filtering, Queries.large_amounts, SCAN),
    ),
    Work(
        "`user_id > ?`, half the rows, 2 columns",
        Target(1, "DuckDB/Parquet"),
        _select(_filtering, Queries.half_of_users, SCAN),
    ),
    Work("full scan", Target(0.9, "PyArrow"), _select(_formats, Queries.everything, SCAN), also=Target(1, "Vortex")),
    Work("write", Target(1, "PyArrow"), _write, also=Target(1, "Lance")),
    Work("build the four indexes", Target(1.5, "Lance"), _build_indexes),
    Work("upsert 1,000 rows, half of them new", Target(2, "Lance"), _upsert),
    Work("size of the data", Target(1, "Lance", strict=True), _size),
    Work('size with `compression="zstd"`', Target(0.85, "Vortex"), _zstd_size),
)
