"""The report that a run prints, as Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benches.harness.markdown import number, span, table, times
from benches.harness.results import Results
from benches.harness.rows import Figure, Outcome, Row

# Pilum follows this peer's API, so the report gives its ratio even where another peer is the best.
_REFERENCE_PEER = "Lance"
_OURS = "Pilum"
_VERDICTS = {True: "yes", False: "**no**", None: ""}
_KEY = """A time is a median. A ratio is the peer's figure over Pilum's, with the range that their quartiles allow.
A peak is the most that resident memory rose, and "peer" is the one that the target is judged against."""


@dataclass(frozen=True)
class _Setting:
    """What the head of a report says of all its suites. A section gives whatever is otherwise."""

    versions: Mapping[str, str]
    hardware: str

    @classmethod
    def shared_by(cls, suites: Sequence[Results]) -> "_Setting":
        pairs = {pair: None for results in suites for pair in results.versions.items()}
        packages = [package for package, _ in pairs]
        versions = {package: version for package, version in pairs if packages.count(package) == 1}
        return cls(versions, suites[0].hardware if len({results.hardware for results in suites}) == 1 else "")

    def __str__(self) -> str:
        versions = ", ".join(f"{package} {version}" for package, version in self.versions.items())
        items = {"Versions": versions, "Hardware": self.hardware}
        return "\n".join(f"- {name}: {text}" for name, text in items.items() if text)


def printed(suites: Sequence[Results], failed: Sequence[str] = ()) -> str:
    """For a terminal, where the end is what stays in view."""
    setting = _Setting.shared_by(suites)
    sections = [_section(results, setting) for results in suites]
    parts = [str(setting), _KEY, *sections, "## Targets", _verdict(suites)] if suites else []
    if failed:
        parts.append(f"**FAILED, and not counted: {', '.join(failed)}.** The reasons are on standard error.")
    return "\n\n".join(filter(None, parts))


def line(row: Row) -> str:
    return " | ".join(_outcome_cells(row) if isinstance(row, Outcome) else _figure_cells(row))


def _verdict(suites: Sequence[Results]) -> str:
    met = sum(bool(row.met) for results in suites for row in results.rows)
    missed = [line for results in suites for line in _missed(results)]
    count = f"{met} of {met + len(missed)} targets are met."
    return "\n".join([f"{count} Missed:", "", *missed]) if missed else count


def _missed(results: Results) -> list[str]:
    judged = [row for row in results.rows if row.met is not None]
    return [f"- {results.title}, {row.work}: {_shortfall(row)}" for row in judged if not row.met]


def _section(results: Results, setting: _Setting) -> str:
    details = "\n\n".join(row.details for row in results.rows if row.details)
    parts = [f"## {results.title}", _conditions(results, setting), *_tables(results.rows), details]
    return "\n\n".join(filter(None, parts))


def _conditions(results: Results, setting: _Setting) -> str:
    own = {name: version for name, version in results.versions.items() if setting.versions.get(name) != version}
    facts = [
        f"{results.table_rows:,} rows",
        f"ran for {results.seconds:,.0f} s from {results.started}",
        f"load average {results.load:.1f} at the start",
        *(f"{package} {version}" for package, version in own.items()),
    ]
    if results.hardware != setting.hardware:
        facts.append(results.hardware)
    if results.departures:
        facts.append(f"with `{' '.join(results.departures)}`")
    return "; ".join(facts) + "."


def _tables(rows: Sequence[Row]) -> list[str]:
    """The spread has a table of its own, since one table with every column is too wide to read."""
    outcomes = [_outcome_cells(row) for row in rows if isinstance(row, Outcome)]
    figures = [_figure_cells(row) for row in rows if isinstance(row, Figure)]
    spreads = [cells for row in rows if (cells := _spread_cells(row))]
    tables = [
        (["Work", "Pilum", "Peers", "Ratio", "Target", "Met"], outcomes),
        (["Work", "Pilum", "From", "Target", "Met"], figures),
        (["Work", "Repeats", "Quartiles, ms", "p99, ms", "Peer's p99", "Peak, MiB", "Peer's peak"], spreads),
    ]
    return [table(header, body) for header, body in tables if body]


def _outcome_cells(outcome: Outcome) -> list[str]:
    measurement = outcome.measurement
    ratios = [_judged_ratio(outcome)]
    if outcome.target.peer is None and outcome.rival != _REFERENCE_PEER and _REFERENCE_PEER in outcome.peers:
        ratios.append(f"{times(outcome.ratio(_REFERENCE_PEER))} {_REFERENCE_PEER}")
    variants = "".join(f" ({name} {number(measurement.figures[name])})" for name in outcome.variants)
    return [
        "; ".join(filter(None, [outcome.work, outcome.note])),
        f"{number(outcome.ours)} {measurement.unit}{variants}",
        "; ".join(f"{name} {number(figure)}" for name, figure in outcome.peers.items()),
        "; ".join(ratios),
        str(outcome.target),
        _VERDICTS[outcome.met],
    ]


def _judged_ratio(outcome: Outcome) -> str:
    within = f" ({span(*outcome.ratio_range)})" if outcome.ratio_range else ""
    return f"{times(outcome.ratio(outcome.rival))} {outcome.rival}{within}"


def _figure_cells(figure: Figure) -> list[str]:
    value = "not measured" if figure.value is None else f"{number(figure.value)}{figure.unit}"
    return [figure.work, value, figure.basis, figure.limit, _VERDICTS[figure.met]]


def _spread_cells(row: Row) -> list[str] | None:
    measurement = row.measurement
    if not measurement or not measurement.spreads:
        return None
    name, spread = next(iter(measurement.spreads.items()))
    rival = row.rival if isinstance(row, Outcome) else ""
    return [
        row.work,
        f"{measurement.repeats:,}",
        ("" if name == _OURS else f"{name}: ") + span(spread.lower, spread.upper),
        number(spread.p99),
        number(measurement.spreads[rival].p99) if rival else "",
        *(f"{measurement.peaks[each]:,.0f}" if each in measurement.peaks else "" for each in (name, rival)),
    ]


def _shortfall(row: Row) -> str:
    if isinstance(row, Outcome):
        return f"{_judged_ratio(row)}, for a target of {row.target}"
    return f"{number(row.value)}{row.unit}, for a target of {row.limit}"
