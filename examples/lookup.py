"""Index a Delta or Iceberg table or Parquet files in place, and time lookups against the source's own scan.

The source is only read. The indexes go in a temporary folder, which is removed at the end.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

import pilum
import pyarrow as pa
from lookup_demo import DemoError, advice, report
from lookup_demo.check import DuckDbOracle
from lookup_demo.keys import sample_keys
from lookup_demo.lookups import TIMED_FILTERS, Lookup, draw_lookups
from lookup_demo.scans import Scan, ScanError, own_scan, unindexed_scan
from lookup_demo.timing import measure, warm_up

EVENTS = Path.home() / ".cache" / "pilum" / "demo" / "events"
EVENTS_KEY = "trace_id"
INDEXES = {"bloom": "BLOOMFILTER", "zones": "ZONEMAP", "btree": "BTREE"}


def main() -> None:
    args = parse_arguments()
    try:
        source, column = args.path, args.column
        if source is None:
            source, column = events_table(), column or EVENTS_KEY
        with tempfile.TemporaryDirectory(prefix="pilum-demo-") as folder:
            run(source, Path(folder) / "dataset", column, check=args.check)
    except (DemoError, pilum.PilumError, pa.ArrowException, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "path",
        nargs="?",
        help="a Delta or Iceberg table, or a Parquet file, folder or glob (default: a generated Delta table)",
    )
    parser.add_argument("--column", help="the column to index (default: an unsorted one with many distinct values)")
    parser.add_argument(
        "--check",
        action="store_true",
        help="also compare every result with DuckDB's, on the same files or on what the table's own library reads",
    )
    return parser.parse_args()


def run(source: str, uri: Path, column: str | None, *, check: bool) -> None:
    ds = adopt(source, uri)
    oracle = DuckDbOracle(ds, source) if check else None

    rng = random.Random(0)
    keys = sample_keys(ds, column, rng)
    report.heading(f"Three indexes on {keys.column}, in a folder of their own:")
    report.show_indexes(ds, build_indexes(ds, keys.column))

    lookups = draw_lookups(ds, keys, rng)
    scan = prepare_scan(ds, source, lookups)
    report.heading(f"Whole rows, by Pilum and by {scan.name} (warm; medians of {TIMED_FILTERS} on fresh random keys):")
    results = [measure(ds, scan, lookup, oracle.check if oracle else None) for lookup in lookups]
    report.show_results(results, scan.name)
    report.say("Both returned the same rows every time.", indent=2)

    equality = results[0]
    report.heading("The plan for one key, with the planner's reasons:")
    report.show_plan(equality.lookup.profiled.scanner(ds))

    if equality.gain < advice.GOOD_GAIN:
        report.heading(f"Why one key gains less than {advice.GOOD_GAIN}x here, and what would help:")
        for cause in advice.find_causes(ds, keys, equality):
            report.say(cause.fact, indent=2)
            report.say(cause.advice, indent=4)
    if oracle:
        report.heading("Every result equals DuckDB's.")


def events_table() -> str:
    if not EVENTS.exists():
        try:
            from lookup_demo import events
        except ImportError as error:
            raise DemoError(f"{error.name} is missing; install examples/requirements.txt, or give a path") from None
        report.say(f"Generating a Delta table of web requests in {events.DAYS} appends, which later runs reuse.")
        events.generate(EVENTS)
    return str(EVENTS)


def adopt(source: str, uri: Path) -> pilum.Dataset:
    start = time.perf_counter()
    ds = pilum.adopt(source, uri)
    seconds = time.perf_counter() - start
    if ds.count_rows() == 0:
        raise DemoError(f"{source} has no rows")
    report.show_source(ds, source, seconds)
    return ds


def build_indexes(ds: pilum.Dataset, column: str) -> dict[str, float]:
    """Returns the seconds that each index took, by its name."""
    seconds = {}
    for name, kind in INDEXES.items():
        start = time.perf_counter()
        ds.create_scalar_index(column, kind, name=name)
        seconds[name] = time.perf_counter() - start
    return seconds


def prepare_scan(ds: pilum.Dataset, source: str, lookups: list[Lookup]) -> Scan:
    """The scan to compare with, warmed up. It is the source's own if that can answer these lookups."""
    try:
        scan = own_scan(ds, source)
        warm_up(ds, scan, lookups)
    except ScanError as error:
        report.heading(f"Pilum's scan with no index stands in, since {error}")
        scan = unindexed_scan(ds)
        warm_up(ds, scan, lookups)
    return scan


if __name__ == "__main__":
    main()
