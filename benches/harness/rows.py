"""What a workload reports, and whether it meets its target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benches.harness.markdown import TIMES, number, table, times
from benches.harness.measurement import Measurement


@dataclass(frozen=True)
class Target:
    """The least ratio of a peer's figure over ours. With no peer named, it is against the best."""

    ratio: float
    peer: str | None = None
    strict: bool = False

    def __str__(self) -> str:
        return f"{'over ' if self.strict else ''}{times(self.ratio)} {self.peer or 'the best'}"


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
    # What this run found about the work, such as the rows that it returned.
    note: str = ""

    @property
    def our_name(self) -> str:
        return next(iter(self.measurement.figures))

    @property
    def ours(self) -> float:
        return self.measurement.figures[self.our_name]

    @property
    def peers(self) -> dict[str, float]:
        """The best first."""
        others = sorted(list(self.measurement.figures.items())[1:], key=lambda peer: peer[1])
        return {name: figure for name, figure in others if name not in self.variants}

    @property
    def rival(self) -> str:
        """The peer that the target is judged against."""
        return self.target.peer or next(iter(self.peers))

    @property
    def met(self) -> bool:
        ratio = self.ratio(self.rival)
        return ratio > self.target.ratio if self.target.strict else ratio >= self.target.ratio

    @property
    def ratio_range(self) -> tuple[float, float] | None:
        """The rival's fast quartile over our slow one, and the reverse."""
        spreads = self.measurement.spreads
        if not spreads:
            return None
        ours, theirs = spreads[self.our_name], spreads[self.rival]
        return theirs.lower / ours.upper, theirs.upper / ours.lower

    def ratio(self, peer: str) -> float:
        return self.measurement.figures[peer] / self.ours


@dataclass(frozen=True)
class Figure:
    """A row of the report that has no peer. It is judged against `most`, if it has a target at all."""

    work: str
    # `None` if it could not be measured, and then `basis` says why.
    value: float | None
    # Follows the number as it is, so a word needs its leading space.
    unit: str
    most: float | None = None
    # The measurements that the value comes from.
    basis: str = ""
    details: str = ""
    # The times behind the value. The report gives the spread of the first.
    measurement: Measurement | None = None
    # Of little use to a user, so that without a target it is published only in the data file.
    minor: bool = False

    @property
    def limit(self) -> str:
        return "" if self.most is None else f"at most {number(self.most)}{self.unit}"

    @property
    def met(self) -> bool | None:
        return None if self.most is None or self.value is None else self.value <= self.most


Row = Outcome | Figure


def growth(work: str, measurement: Measurement, most: float | None) -> Figure:
    """The first of two figures as a multiple of the second."""
    first, second = measurement.figures.values()
    return Figure(work, first / second, TIMES, most, listed(measurement), measurement=measurement)


def listed(measurement: Measurement) -> str:
    return "; ".join(f"{name}: {number(figure)} {measurement.unit}" for name, figure in measurement.figures.items())


def breakdown(heading: str, parts: Mapping[str, Measurement]) -> str:
    """A table with a row for each part of some work, and a column for each engine."""
    first = next(iter(parts.values()))
    header = [heading, *(f"{name}, {first.unit}" for name in first.figures), "Repeats"]
    return table(
        header, ([name, *map(number, part.figures.values()), str(part.repeats)] for name, part in parts.items())
    )
