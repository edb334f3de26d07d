"""The README's chart: a few workloads, each with Pilum beside its fastest peers."""

import io
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benches.harness.markdown import number
from benches.harness.results import Results, ResultsError
from benches.harness.rows import Outcome

# The suite, the work, and its label. The last two are work at which a peer is ahead.
HEADLINES = (
    ("events", "`trace = ?`, 1 row", "One row by an\nindexed string"),
    ("events", "`trace = ?`, adopted PyArrow file", "The same, in a file\nthat PyArrow wrote"),
    ("events", "`take` 100 rows", "100 rows\nby position"),
    ("joins", "`lineitem` join `part`, 4 parts", "TPC-H lineitems\nof 4 parts"),
    ("vectors", "10% pass the filter", "Nearest vectors\nunder a filter"),
    ("events", "full scan", "Full scan"),
)

_MOST_PEERS = 3
# The background is the page's, so both have a contrast of over 4 with white and with near black.
_OURS, _NEUTRAL = "#d4501e", "#737b85"
_STYLE = {
    "font.size": 9.5,
    "text.color": _NEUTRAL,
    "axes.labelcolor": _NEUTRAL,
    "xtick.color": _NEUTRAL,
    "ytick.color": _NEUTRAL,
    # Otherwise the ids in the file are random.
    "svg.hashsalt": "pilum",
}


def svg(suites: Sequence[Results]) -> str:
    """The same results give the same text."""
    text = io.StringIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        _figure(suites).savefig(text, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _figure(suites: Sequence[Results]) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    top, middles = 0, []
    for suite, work, _ in HEADLINES:
        lines = _draw(axes, _find(suites, suite, work), top)
        middles.append(top + (lines - 1) / 2)
        axes.axhline(top + lines, color=_NEUTRAL, linewidth=0.6, alpha=0.5)
        top += lines + 1

    axes.set_xscale("log")
    # The labels are right of the dots, and the limits take no account of them.
    axes.set_xlim(axes.dataLim.xmin / 1.5, axes.dataLim.xmax * 12)
    axes.xaxis.set_major_formatter(lambda value, _: f"{number(value)} ms")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Median time and quartiles, on a log scale; left is faster")
    axes.set_ylim(top - 0.9, -1)
    axes.set_yticks(middles, [label for *_, label in HEADLINES], fontweight="bold")
    axes.grid(axis="x", color=_NEUTRAL, linewidth=0.6, alpha=0.2)
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    return figure


def _draw(axes: Axes, outcome: Outcome, top: int) -> int:
    """A line for each engine, from `top` down. Returns how many."""
    names = [outcome.our_name, *list(outcome.peers)[:_MOST_PEERS]]
    for line, name in enumerate(names, top):
        median, spread = outcome.measurement.figures[name], outcome.measurement.spreads[name]
        color, weight = (_OURS, "bold") if name == outcome.our_name else (_NEUTRAL, "normal")
        axes.plot([spread.lower, spread.upper], [line, line], color=color, linewidth=1.5)
        axes.plot(median, line, "o", color=color, markersize=6)
        axes.annotate(
            f"{name} {number(median)}",
            (spread.upper, line),
            xytext=(7, 0),
            textcoords="offset points",
            verticalalignment="center_baseline",
            color=color,
            fontweight=weight,
        )
    return len(names)


def _find(suites: Sequence[Results], suite: str, work: str) -> Outcome:
    for row in (row for results in suites if results.suite == suite for row in results.rows):
        if isinstance(row, Outcome) and row.work == work:
            return row
    raise ResultsError(f"the chart shows {work!r}, which the results of {suite} lack; run it again, or mend HEADLINES")
