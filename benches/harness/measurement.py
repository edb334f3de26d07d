"""The figures of several engines on one piece of work, and how times are summarised into them."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Spread:
    """The quartiles and the 99th percentile of one engine's times."""

    lower: float
    upper: float
    p99: float

    @classmethod
    def of(cls, times: Sequence[float]) -> "Spread":
        """The percentile is a time that was measured, by nearest rank, so of fewer than 100 it is the slowest."""
        ordered = sorted(times)
        lower, _, upper = statistics.quantiles(ordered, method="inclusive") if len(ordered) > 1 else ordered * 3
        return cls(lower, upper, ordered[math.ceil(len(ordered) * 99 / 100) - 1])


@dataclass(frozen=True)
class Measurement:
    """A figure for each engine, ours first. Less is better."""

    figures: Mapping[str, float]
    unit: str
    repeats: int
    # Only for times that were repeated.
    spreads: Mapping[str, Spread] = field(default_factory=dict)
    # The most that resident memory rose, in MiB. Only where the system can tell.
    peaks: Mapping[str, float] = field(default_factory=dict)

    def among(self, *names: str) -> "Measurement":
        """Of these engines alone, for work that has a different target against each group of peers."""
        figures, spreads, peaks = (
            {name: each[name] for name in names if name in each} for each in (self.figures, self.spreads, self.peaks)
        )
        return Measurement(figures, self.unit, self.repeats, spreads, peaks)


def summarise(
    milliseconds: Mapping[str, Sequence[float]], rises: Mapping[str, Sequence[float | None]] | None = None
) -> Measurement:
    """Each engine's median time, its spread, and the greatest of its rises in memory."""
    known = {name: [rise for rise in each if rise is not None] for name, each in (rises or {}).items()}
    return Measurement(
        {name: statistics.median(times) for name, times in milliseconds.items()},
        "ms",
        min(map(len, milliseconds.values())),
        {name: Spread.of(times) for name, times in milliseconds.items()},
        {name: max(each) for name, each in known.items() if each},
    )


def total(parts: Sequence[Measurement]) -> Measurement:
    """Of work that is done one part after another: each figure of time is a sum, and the peak is the greatest."""

    def summed(spreads: list[Spread]) -> Spread:
        return Spread(sum(s.lower for s in spreads), sum(s.upper for s in spreads), sum(s.p99 for s in spreads))

    first = parts[0]
    return Measurement(
        {name: sum(part.figures[name] for part in parts) for name in first.figures},
        first.unit,
        min(part.repeats for part in parts),
        {name: summed([part.spreads[name] for part in parts]) for name in first.spreads},
        {name: max(part.peaks[name] for part in parts) for name in first.peaks},
    )
