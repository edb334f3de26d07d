"""Numbers and tables as text."""

from collections.abc import Iterable

TIMES = "\N{MULTIPLICATION SIGN}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{number(ratio)}{TIMES}"


def span(low: float, high: float) -> str:
    return f"{number(low)}\N{EN DASH}{number(high)}"


def table(header: list[str], body: Iterable[list[str]]) -> str:
    """A column with nothing in it is left out."""
    columns = [column for column in zip(header, *body, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]

    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"

    lines = [line(row) for row in zip(*columns, strict=True)]
    return "\n".join([*lines[:1], line("-" * width for width in widths), *lines[1:]])
