"""Run Pilum beside its peers on the events table, check that they agree, and print the ratios.

The report goes to standard output and progress to standard error. A missed target is reported;
a disagreement ends the run with a failure.
"""

import argparse
import sys
from pathlib import Path

from benches.engines import PACKAGES
from benches.events.copies import Copies
from benches.events.workloads import WORKLOADS, Workload
from benches.harness import machine, report
from benches.harness.agreement import DisagreementError
from benches.harness.workdir import DEFAULT_ROOT

# The largest `take` needs this many.
MIN_ROWS = 10_000


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.rows < MIN_ROWS:
        parser.error(f"--rows must be at least {MIN_ROWS}")
    for text in args.only:
        if not any(_matches(workload, text) for workload in WORKLOADS):
            parser.error(f"--only {text!r} matches none of:" + "".join(f"\n  {_label(w)}" for w in WORKLOADS))
    chosen = [w for w in WORKLOADS if not args.only or any(_matches(w, text) for text in args.only)]

    setting = machine.describe(PACKAGES)
    copies = Copies(args.dir, args.rows, reuse=args.reuse)
    outcomes = []
    for workload in chosen:
        try:
            outcomes.append(workload.run(copies, args.budget))
        except DisagreementError as error:
            sys.exit(f"WRONG ANSWER in {workload.name}: {error}")
        finally:
            copies.workdir.remove_scratch()
        print(outcomes[-1], file=sys.stderr)
    print(f"## Events, {args.rows:,} rows\n\n{setting}\n\n{report.markdown(outcomes)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benches.events", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="rows in the table (default: %(default)s)")
    parser.add_argument("--dir", type=Path, default=DEFAULT_ROOT, help="work folder (default: %(default)s)")
    parser.add_argument("--reuse", action="store_true", help="keep Pilum's copies from an earlier run")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="SUBSTRING",
        help="run only the work whose name holds this; may be repeated",
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=3.0,
        metavar="SECONDS",
        help="stop repeating a workload after this long, once it has its fewest repeats (default: %(default)s)",
    )
    return parser


def _label(workload: Workload) -> str:
    """The name without Markdown's backticks, which a shell would act on."""
    return workload.name.replace("`", "")


def _matches(workload: Workload, text: str) -> bool:
    return text.replace("`", "").lower() in _label(workload).lower()


if __name__ == "__main__":
    main()
