"""The joins that are measured on TPC-H, the peers, and the targets."""

import statistics
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benches.harness.agreement import DisagreementError, difference
from benches.harness.measurement import Measurement, total
from benches.harness.rows import Figure, Outcome, Row, Target, breakdown, listed
from benches.harness.suite import Workload
from benches.harness.timing import SCAN, Pace, race
from benches.joins import tpch
from benches.joins.copies import Copies
from benches.joins.databases import Database

# Shorter than a lookup's, since most of the peers scan `lineitem` for every query.
_JOIN = Pace(max_warm_ups=20, queries_per_turn=3, min_turns=3)
# The worst of many ratios near 1 is mostly noise, unless each comes from many runs.
_ON_AND_OFF = Pace(max_warm_ups=0, queries_per_turn=1, min_turns=20, alternate=True)
# A query that filters speed up this much is no candidate for the worst, so its first few runs are enough.
_CLEAR_GAIN = 1.5
_PROFILED_QUERIES = 3
# The share of a workload's budget that each of the 22 queries gets.
_BUDGET_SHARE = 1 / 3
_MOST_SLOWDOWN = 1.1
_MOST_PERCENT_READ = 10

_LINEITEMS = "SELECT l_orderkey, l_extendedprice, l_comment, p_name FROM lineitem JOIN part ON l_partkey = p_partkey"
_SUPPLIES = "SELECT ps_suppkey, ps_supplycost, ps_comment, p_name FROM partsupp JOIN part ON ps_partkey = p_partkey"

Draw = Callable[[], str]


def _parts(count: int, copies: Copies, rng: np.random.Generator, join: str = _LINEITEMS) -> Draw:
    """Names are random words, so the parts in a range of names have keys from all over the table."""
    names = copies.sorted_values("part", "p_name")
    count = min(count, len(names))

    def draw() -> str:
        first = rng.integers(len(names) - count + 1)
        return f"{join} WHERE p_name BETWEEN '{names[first]}' AND '{names[first + count - 1]}'"

    return draw


def _customer(copies: Copies, rng: np.random.Generator) -> Draw:
    """Only customers with orders. A third have none, and would leave nothing to look up."""
    buyers = copies.duckdb.answer("SELECT c_name FROM customer SEMI JOIN orders ON o_custkey = c_custkey ORDER BY 1")
    names = buyers["c_name"].to_pylist()
    return lambda: (
        "SELECT l_orderkey, l_extendedprice, l_comment, o_orderdate FROM lineitem "
        "JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey "
        f"WHERE c_name = '{names[rng.integers(len(names))]}'"
    )


@dataclass(frozen=True)
class Join(Workload[Copies]):
    name: str
    target: Target
    queries: Callable[[Copies, np.random.Generator], Draw]

    def run(self, copies: Copies, budget: float) -> Outcome:
        on, off = copies.pilum, copies.filters_off
        peers = (
            copies.duckdb,
            copies.duckdb_older_format,
            copies.duckdb_parquet,
            copies.datafusion,
            copies.datafusion_pushdown,
        )
        # Seeded by name, so that a workload draws the same keys alone as in a full run.
        draw = self.queries(copies, np.random.default_rng(zlib.crc32(self.name.encode())))
        drawn: list[str] = []

        def noted() -> str:
            drawn.append(draw())
            return drawn[-1]

        measurement = race({engine.name: engine.call for engine in (on, off, *peers)}, noted, _JOIN, budget)
        rows = statistics.median(copies.duckdb.answer(text).num_rows for text in drawn[-measurement.repeats :])
        fresh = [draw() for _ in range(_PROFILED_QUERIES)]
        share = sum(map(on.bytes_read, fresh)) / sum(map(off.bytes_read, fresh))
        note = f"median {rows:,.0f} rows; {share:.2%} of the bytes"
        return Outcome(self.name, self.target, measurement, variants=[off.name], note=note)


class Unindexed(Workload[Copies]):
    """`partsupp` is in the order of `ps_partkey` and has no index, so only statistics can skip its pages."""

    name = "`partsupp` join `part`, 4 parts, no index: bytes read, filters on over off"

    def run(self, copies: Copies, budget: float) -> Figure:
        draw = _parts(4, copies, np.random.default_rng(zlib.crc32(self.name.encode())), _SUPPLIES)
        texts = [draw() for _ in range(_PROFILED_QUERIES)]
        for text in texts:
            if problem := difference(copies.pilum.answer(text), copies.duckdb_parquet.answer(text)):
                raise DisagreementError(f"{problem}, for {text}")
        on, off = (statistics.mean(map(ours.bytes_read, texts)) / 1024 for ours in (copies.pilum, copies.filters_off))
        read = Measurement({"on": on, "off": off}, "KiB", len(texts))
        return Figure(self.name, 100 * on / off, "%", _MOST_PERCENT_READ, listed(read))


def _race_query(name: str, text: str, databases: Sequence[Database], pace: Pace, budget: float) -> Measurement:
    print(name, file=sys.stderr)
    engines = {database.name: database.call for database in databases}
    try:
        return race(engines, lambda: text, pace, budget * _BUDGET_SHARE, partial(tpch.difference, text))
    except DisagreementError as error:
        raise DisagreementError(f"{name}: {error}") from None


@cache
def _measure_queries(copies: Copies, budget: float) -> dict[str, Measurement]:
    """Cached, since two rows of the report come from it."""
    databases = (copies.pilum, copies.filters_off, copies.duckdb, copies.duckdb_older_format, copies.datafusion)
    return {name: _race_query(name, text, databases, SCAN, budget) for name, text in tpch.queries(copies.scale).items()}


class Total(Workload[Copies]):
    name = "the 22 queries, in total"

    def run(self, copies: Copies, budget: float) -> list[Row]:
        each = _measure_queries(copies, budget)
        summed, variants = total(list(each.values())), [copies.filters_off.name]
        return [
            Outcome(self.name, Target(1, copies.datafusion.name), summed, variants, breakdown("Query", each)),
            Outcome(self.name, Target(0.8), summed, variants),
        ]


class WorstForFilters(Workload[Copies]):
    name = "the 22 queries, the worst for filters"

    def run(self, copies: Copies, budget: float) -> Outcome:
        on, off = copies.pilum, copies.filters_off

        def gain(measurement: Measurement) -> float:
            return measurement.figures[off.name] / measurement.figures[on.name]

        first, texts = _measure_queries(copies, budget), tpch.queries(copies.scale)
        close = [name for name in first if gain(first[name]) < _CLEAR_GAIN]
        again = {name: _race_query(name, texts[name], (on, off), _ON_AND_OFF, budget) for name in close}
        worst, measurement = min((first | again).items(), key=lambda query: gain(query[1]))
        details = breakdown("Query, on and off in turn", again) if again else ""
        return Outcome(f"{self.name}: {worst}", Target(1 / _MOST_SLOWDOWN, off.name), measurement, [off.name], details)


WORKLOADS = (
    Join("`lineitem` join `part`, 4 parts", Target(5), partial(_parts, 4)),
    Join("`lineitem` join `orders` join `customer`, one name", Target(3), _customer),
    Join("`lineitem` join `part`, 200 parts", Target(2, "DuckDB/Parquet"), partial(_parts, 200)),
    Join("`lineitem` join `part`, 8,000 parts", Target(1, "DuckDB/Parquet"), partial(_parts, 8000)),
    Unindexed(),
    Total(),
    WorstForFilters(),
)
