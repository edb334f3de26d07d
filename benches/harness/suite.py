"""The command line of a suite: chooses workloads, runs them and prints the report."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from benches.harness import machine, report
from benches.harness.agreement import DisagreementError
from benches.harness.report import Outcome
from benches.harness.workdir import DEFAULT_ROOT, CachedCopies

Copies = TypeVar("Copies", bound=CachedCopies)

_DESCRIPTION = """Run Pilum beside its peers on the {name} table, check that they agree, and print the ratios.
The report goes to standard output and progress to standard error. A missed target is reported;
a disagreement ends the run with a failure."""


class Workload(Generic[Copies]):
    """One row of the report."""

    name: str

    def run(self, copies: Copies, budget: float) -> Outcome:
        raise NotImplementedError


@dataclass(frozen=True)
class Suite(Generic[Copies]):
    name: str
    packages: Sequence[str]
    default_rows: int
    min_rows: int
    # Takes the work folder, the number of rows and `reuse`.
    copies: Callable[..., Copies]
    workloads: Sequence[Workload[Copies]]

    def main(self) -> None:
        parser = self._parser()
        args = parser.parse_args()
        if args.rows < self.min_rows:
            parser.error(f"--rows must be at least {self.min_rows}")
        for text in args.only:
            if not any(_matches(workload, text) for workload in self.workloads):
                parser.error(f"--only {text!r} matches none of:" + "".join(f"\n  {_label(w)}" for w in self.workloads))
        chosen = [w for w in self.workloads if not args.only or any(_matches(w, text) for text in args.only)]

        setting = machine.describe(self.packages)
        copies = self.copies(args.dir, args.rows, reuse=args.reuse)
        outcomes = []
        for workload in chosen:
            copies.workdir.read_again()
            try:
                outcomes.append(workload.run(copies, args.budget))
            except DisagreementError as error:
                sys.exit(f"WRONG ANSWER in {workload.name}: {error}")
            finally:
                copies.workdir.remove_scratch()
            print(outcomes[-1], file=sys.stderr)
        print(f"## {self.name.capitalize()}, {args.rows:,} rows\n\n{setting}\n\n{report.markdown(outcomes)}")

    def _parser(self) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(
            prog=f"python -m benches.{self.name}", description=_DESCRIPTION.format(name=self.name)
        )
        parser.add_argument(
            "--rows", type=int, default=self.default_rows, help="rows in the table (default: %(default)s)"
        )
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
