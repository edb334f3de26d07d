"""Judges measurements against their targets, and lays them out as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from benches.harness.timing import Measurement

# Pilum follows this peer's API, so the report gives its ratio even where another peer is the best.
_REFERENCE_PEER = "Lance"
_VERDICTS = {True: "yes", False: "**no**", None: ""}

TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Target:
    """The least ratio of a peer's figure over ours. With no peer named, it is against the best."""

    ratio: float
    peer: str | None = None
    strict: bool = False

    def __str__(self) -> str:
        return f"{'over ' if self.strict else ''}{_times(self.ratio)} {self.peer or 'the best'}"


@dataclass(frozen=True)
class Outcome:
    """A row of the report that sets Pilum beside its peers."""

    work: str
    target: Target
    measurement: Measurement
    # Other settings of Pilum. They are shown, and a target can name one, but none is ever the best peer.
    variants: Sequence[str] = ()
    # Markdown to go below the table.
    details: str = ""

    @property
    def ours(self) -> float:
        return next(iter(self.measurement.figures.values()))

    @property
    def peers(self) -> dict[str, float]:
        return {
            name: figure for name, figure in list(self.measurement.figures.items())[1:] if name not in self.variants
        }

    @property
    def rival(self) -> str:
        """The peer that the target is judged against."""
        return self.target.peer or min(self.peers, key=self.peers.__getitem__)

    @property
    def met(self) -> bool:
        ratio = self.ratio(self.rival)
        return ratio > self.target.ratio if self.target.strict else ratio >= self.target.ratio

    def ratio(self, peer: str) -> float:
        return self.measurement.figures[peer] / self.ours

    def __str__(self) -> str:
        return " | ".join(_cells(self))


@dataclass(frozen=True)
class Figure:
    """A row of the report that has no peer. It is judged against `most`, if it has a target at all."""

    work: str
    value: float
    # Follows the number as it is, so a word needs its leading space.
    unit: str
    most: float | None = None
    # The measurements that the value comes from.
    basis: str = ""
    details: str = ""

    @property
    def met(self) -> bool | None:
        return None if self.most is None else self.value <= self.most

    def cells(self) -> list[str]:
        target = "" if self.most is None else f"at most {number(self.most)}{self.unit}"
        return [self.work, f"{number(self.value)}{self.unit}", self.basis, target, _VERDICTS[self.met]]

    def __str__(self) -> str:
        return " | ".join(self.cells())


Row = Outcome | Figure


def growth(work: str, measurement: Measurement, most: float) -> Figure:
    """The first of two figures as a multiple of the second."""
    first, second = measurement.figures.values()
    return Figure(work, first / second, TIMES, most, listed(measurement))


def listed(measurement: Measurement) -> str:
    return "; ".join(f"{name}: {number(figure)} {measurement.unit}" for name, figure in measurement.figures.items())


def markdown(rows: Sequence[Row]) -> str:
    verdicts = [row.met for row in rows if row.met is not None]
    summary = f"{sum(verdicts)} of {len(verdicts)} targets met."
    tables = []
    if outcomes := [_cells(row) for row in rows if isinstance(row, Outcome)]:
        tables.append(table(["Work", "Pilum", "Peers", "Repeats", "Ratio", "Target", "Met"], outcomes))
        summary += " A ratio is the peer's figure over Pilum's."
    if figures := [row.cells() for row in rows if isinstance(row, Figure)]:
        tables.append(table(["Work", "Pilum", "From", "Target", "Met"], figures))
    return "\n\n".join([*tables, summary, *(row.details for row in rows if row.details)])


def breakdown(heading: str, parts: Mapping[str, Measurement]) -> str:
    """A table with a row for each part of some work, and a column for each engine."""
    first = next(iter(parts.values()))
    header = [heading, *(f"{name}, {first.unit}" for name in first.figures), "Repeats"]
    return table(
        header, ([name, *map(number, part.figures.values()), str(part.repeats)] for name, part in parts.items())
    )


def table(header: list[str], body: Iterable[list[str]]) -> str:
    rows = [header, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"

    return "\n".join([line(header), line("-" * width for width in widths), *map(line, rows[1:])])


def _cells(outcome: Outcome) -> list[str]:
    unit = outcome.measurement.unit
    peers = sorted(outcome.peers.items(), key=lambda peer: peer[1])
    compared = [outcome.rival]
    if outcome.target.peer is None and outcome.rival != _REFERENCE_PEER and _REFERENCE_PEER in outcome.peers:
        compared.append(_REFERENCE_PEER)
    variants = "".join(f" ({name} {number(outcome.measurement.figures[name])})" for name in outcome.variants)
    return [
        outcome.work,
        f"{number(outcome.ours)} {unit}{variants}",
        "; ".join(f"{name} {number(figure)}" for name, figure in peers),
        str(outcome.measurement.repeats),
        "; ".join(f"{_times(outcome.ratio(peer))} {peer}" for peer in compared),
        str(outcome.target),
        _VERDICTS[outcome.met],
    ]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _times(ratio: float) -> str:
    return f"{number(ratio)}{TIMES}"
