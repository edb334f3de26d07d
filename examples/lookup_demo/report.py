"""Printing, within the width of one screen."""

import textwrap
from pathlib import Path

import pilum

from .timing import Result

WIDTH = 110


def say(text: str, indent: int = 0, max_lines: int = 3) -> None:
    margin = " " * indent
    options = {"initial_indent": margin, "subsequent_indent": margin, "break_on_hyphens": False}
    print(textwrap.fill(text, WIDTH, max_lines=max_lines, placeholder=" ...", **options), flush=True)


def heading(text: str) -> None:
    print()
    say(text)


def show_table(rows: list[list[str]], text_columns: int) -> None:
    """Aligns the first `text_columns` to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(widths[at]) if at < text_columns else cell.rjust(widths[at]) for at, cell in enumerate(row)]
        print("  " + "   ".join(cells), flush=True)


def show_source(ds: pilum.Dataset, given: str, seconds: float) -> None:
    source = ds.source
    kind = "Parquet" if source.format == "parquet" else f"the {source.format.title()} table"
    say(f"Adopted {kind} {short_path(given)} in {duration(seconds)}.")

    contents = f"{ds.count_rows():,} rows, {len(ds.schema):,} columns, {len(ds.get_fragments()):,} file(s)"
    say(f"{contents}. No rows were copied, and nothing is written there.", indent=2)


def show_indexes(ds: pilum.Dataset, build_seconds: dict[str, float]) -> None:
    rows = [["name", "kind", "built in", "size"]]
    for index in ds.describe_indices():
        rows.append([index.name, index.index_type, duration(build_seconds[index.name]), size(index.total_size_bytes)])
    show_table(rows, text_columns=2)


def show_results(results: list[Result], scan_name: str) -> None:
    rows = [["filter", "index used", "rows", "Pilum", scan_name, "gain", "Pilum read"]]
    for result in results:
        rows.append(
            [
                result.lookup.title,
                ", ".join(result.indexes) or "none",
                f"{result.rows:,}",
                duration(result.seconds),
                duration(result.scan_seconds),
                f"{result.gain:,.0f}x" if result.gain >= 100 else f"{result.gain:.1f}x",
                size(result.data_bytes + result.index_bytes),
            ]
        )
    show_table(rows, text_columns=2)


def show_plan(scanner: pilum.Scanner) -> None:
    for line in scanner.explain_plan().splitlines():
        text = line.lstrip()
        say(text, indent=2 + len(line) - len(text), max_lines=2)


def short_path(path: str) -> str:
    return f"~/{Path(path).relative_to(Path.home())}" if Path(path).is_relative_to(Path.home()) else path


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def size(count: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"
