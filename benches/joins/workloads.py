"""The joins that are measured on TPC-H, the peers, and the targets."""

import statistics
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benches.harness.agreement import DisagreementError, difference
from benches.harness.report import Figure, Outcome, Target, breakdown, listed
from benches.harness.suite import Workload
from benches.harness.timing import SCAN, Measurement, Pace, race
from benches.joins import tpch
from benches.joins.copies import Copies

# Shorter than a lookup's, since most of the peers scan `lineitem` for every query.
_JOIN = Pace(max_warm_ups=20, queries_per_turn=3, min_turns=3)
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
        peers = (copies.duckdb, copies.duckdb_parquet, copies.datafusion, copies.datafusion_pushdown)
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
        work = f"{self.name}; median {rows:,.0f} rows; {share:.2%} of the bytes"
        return Outcome(work, self.target, measurement, variants=[off.name])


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


@cache
def _measure_queries(copies: Copies, budget: float) -> dict[str, Measurement]:
    """Cached, since two rows of the report come from it."""
    engines = {
        engine.name: engine.call for engine in (copies.pilum, copies.filters_off, copies.duckdb, copies.datafusion)
    }
    measurements = {}
    for name, text in tpch.queries(copies.scale).items():
        print(name, file=sys.stderr)
        try:
            measurements[name] = race(
                engines, partial(str, text), SCAN, budget * _BUDGET_SHARE, partial(tpch.difference, text)
            )
        except DisagreementError as error:
            raise DisagreementError(f"{name}: {error}") from None
    return measurements


class Total(Workload[Copies]):
    name = "the 22 queries, in total"

    def run(self, copies: Copies, budget: float) -> Outcome:
        each = _measure_queries(copies, budget)
        figures = {engine: sum(query.figures[engine] for query in each.values()) for engine in each["Q1"].figures}
        total = Measurement(figures, "ms", min(query.repeats for query in each.values()))
        target = Target(1, copies.datafusion.name)
        return Outcome(self.name, target, total, variants=[copies.filters_off.name], details=breakdown("Query", each))


class WorstForFilters(Workload[Copies]):
    name = "the 22 queries, the worst for filters"

    def run(self, copies: Copies, budget: float) -> Outcome:
        off = copies.filters_off.name
        outcomes = [
            Outcome(f"{self.name}: {query}", Target(1 / _MOST_SLOWDOWN, off), measurement, variants=[off])
            for query, measurement in _measure_queries(copies, budget).items()
        ]
        return min(outcomes, key=lambda outcome: outcome.ratio(off))


WORKLOADS = (
    Join("`lineitem` join `part`, 4 parts", Target(2), partial(_parts, 4)),
    Join("`lineitem` join `orders` join `customer`, one name", Target(2), _customer),
    Join("`lineitem` join `part`, 200 parts", Target(2, "DuckDB/Parquet"), partial(_parts, 200)),
    Join("`lineitem` join `part`, 8,000 parts", Target(1, "DuckDB/Parquet"), partial(_parts, 8000)),
    Unindexed(),
    Total(),
    WorstForFilters(),
)
