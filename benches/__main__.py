"""The command line: runs suites, or takes their stored results, and prints or publishes the report."""

import argparse
import multiprocessing
import os
import sys
from pathlib import Path

from benches.harness import publish, report, results, suite
from benches.harness.results import ResultsError
from benches.harness.suite import USAGE_STATUS, Options

SUITES = (
    "events",
    "boxes",
    "joins",
    "choice",
    "vectors",
    "embeddings",
    "shapes",
    "growth",
    "serve",
    "remote",
    "files",
    "lake",
    "keys",
    "text",
    "spark",
)

_REPOSITORY = Path(__file__).resolve().parents[1]
_DESCRIPTION = """Run Pilum beside its peers, check the answers, and print each figure against its target.
The report goes to standard output and progress to standard error. A missed target is reported;
a wrong answer fails the run."""


def main() -> None:
    args = _arguments()
    names = [name for name in SUITES if not args.suites or name in args.suites]
    if args.publish:
        for path in publish.publish(results.load(args.dir, names), SUITES, _REPOSITORY):
            print(f"wrote {path}")
    elif args.report:
        stored = [name for name in names if results.path(args.dir, name).exists()]
        print(report.printed(results.load(args.dir, names if args.suites or not stored else stored)))
    else:
        options = Options(args.dir, args.rows, args.only, args.reuse, args.budget, args.seconds, args.baseline)
        failed = [name for name in names if not _run_apart(name, options)]
        print(report.printed(results.load(args.dir, [name for name in names if name not in failed]), failed))
        sys.exit(1 if failed else 0)


def _run_apart(name: str, options: Options) -> bool:
    """In a new process, so that no suite meets the caches, threads or memory of another. False if it fails."""
    process = multiprocessing.get_context("spawn").Process(target=suite.run, args=(name, options))
    process.start()
    process.join()
    if process.exitcode == USAGE_STATUS:
        sys.exit(USAGE_STATUS)
    return process.exitcode == 0


def _build(text: str) -> Path:
    # Not resolved, since the Python of a virtual environment is a link out of it.
    path = Path(text).expanduser().absolute()
    if not ((path / "pilum" / "__init__.py").is_file() or (path.is_file() and os.access(path, os.X_OK))):
        raise argparse.ArgumentTypeError(f"{text} is neither a Python nor a folder that holds the package `pilum`")
    return path


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benches", description=_DESCRIPTION)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--dir", type=Path, default=Options.root, help="work folder (default: %(default)s)")
    parser.add_argument("--rows", type=int, help="rows in the table (default: each suite's own)")
    parser.add_argument("--reuse", action="store_true", help="keep Pilum's copies from an earlier run")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help="run only the work whose name holds this; may be repeated",
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=Options.budget,
        metavar="SECONDS",
        help="stop repeating a workload after this long, once it has its fewest repeats (default: %(default)s)",
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=Options.seconds,
        help="how long the load of the serve suite lasts (default: %(default)s)",
    )
    parser.add_argument(
        "--baseline",
        type=_build,
        metavar="PATH",
        help="a build of Pilum without checksums, for the files suite: its Python, or the folder that holds `pilum`",
    )
    stored = parser.add_mutually_exclusive_group()
    stored.add_argument("--report", action="store_true", help="run nothing, and print the stored results")
    stored.add_argument(
        "--publish",
        action="store_true",
        help=f"run nothing, and write the stored results to {publish.DATA}, {publish.PAGE} and {publish.CHART}",
    )

    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if (args.publish or args.report) and (args.only or args.rows is not None):
        parser.error("--only and --rows choose what to run, and --report and --publish run nothing")
    return args


if __name__ == "__main__":
    try:
        main()
    except ResultsError as error:
        sys.exit(str(error))
