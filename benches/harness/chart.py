"""The README's chart: a few workloads, each with Pilum beside its fastest peers."""

import io
from collections.abc import Mapping

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benches.harness.markdown import number
from benches.harness.records import Entry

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


def svg(entries: Mapping[str, Entry]) -> str:
    """Takes the entries by their labels. The same entries give the same text."""
    text = io.StringIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        _figure(entries).savefig(text, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _figure(entries: Mapping[str, Entry]) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    top, middles = 0, []
    for entry in entries.values():
        lines = _draw(axes, entry, top)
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
    axes.set_yticks(middles, list(entries), fontweight="bold")
    axes.grid(axis="x", color=_NEUTRAL, linewidth=0.6, alpha=0.2)
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    return figure


def _draw(axes: Axes, entry: Entry, top: int) -> int:
    """A line for each engine, from `top` down. Returns how many."""
    ours = entry.readings[0]
    shown = [ours, *entry.peers[:_MOST_PEERS]]
    for line, reading in enumerate(shown, top):
        color, weight = (_OURS, "bold") if reading is ours else (_NEUTRAL, "normal")
        axes.plot([reading.lower, reading.upper], [line, line], color=color, linewidth=1.5)
        axes.plot(reading.value, line, "o", color=color, markersize=6)
        axes.annotate(
            f"{reading.name} {number(reading.value)}",
            (reading.upper, line),
            xytext=(7, 0),
            textcoords="offset points",
            verticalalignment="center_baseline",
            color=color,
            fontweight=weight,
        )
    return len(shown)
