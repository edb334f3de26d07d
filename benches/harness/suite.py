"""The command line of a suite: chooses workloads, runs them and prints the report."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from benches.harness import machine, report
from benches.harness.agreement import DisagreementError
from benches.harness.report import Row
from benches.harness.workdir import DEFAULT_ROOT, CachedCopies

Copies = TypeVar("Copies", bound=CachedCopies)

_DESCRIPTION = """Run the {name} suite, check the answers, and print each figure against its target.
The report goes to standard output and progress to standard error. A missed target is reported;
a disagreement ends the run with a failure."""


class Workload(Generic[Copies]):
    """One row of the report, or a few that come from the same work."""

    name: str

    def run(self, copies: Copies, budget: float) -> Row | list[Row]:
        raise NotImplementedError


@dataclass(frozen=True)
class Budget:
    """The option that gives each workload its seconds."""

    flag: str = "--budget"
    default: float = 3.0
    help: str = "stop repeating a workload after this long, once it has its fewest repeats"


@dataclass(frozen=True)
class Suite(Generic[Copies]):
    name: str
    packages: Sequence[str]
    default_rows: int
    min_rows: int
    # Takes the work folder, the number of rows and `reuse`.
    copies: Callable[..., Copies]
    workloads: Sequence[Workload[Copies]]
    budget: Budget = Budget()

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
        with closing(copies):
            rows = [row for workload in chosen for row in _run(workload, copies, args.budget)]
        print(f"## {self.name.capitalize()}, {args.rows:,} rows\n\n{setting}\n\n{report.markdown(rows)}")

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
            self.budget.flag,
            dest="budget",
            type=float,
            default=self.budget.default,
            metavar="SECONDS",
            help=f"{self.budget.help} (default: %(default)s)",
        )
        return parser


def _run(workload: Workload[Copies], copies: Copies, budget: float) -> list[Row]:
    copies.workdir.read_again()
    try:
        result = workload.run(copies, budget)
    except DisagreementError as error:
        sys.exit(f"WRONG ANSWER in {workload.name}: {error}")
    finally:
        copies.workdir.remove_scratch()
    rows = result if isinstance(result, list) else [result]
    print(*rows, sep="\n", file=sys.stderr)
    return rows


def _label(workload: Workload) -> str:
    """The name without Markdown's backticks, which a shell would act on."""
    return workload.name.replace("`", "")


def _matches(workload: Workload, text: str) -> bool:
    return text.replace("`", "").lower() in _label(workload).lower()
