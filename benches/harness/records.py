"""The published figures, kept in the repository as a JSON file for each suite.

Numbers have the three digits that the report shows. Ratios and verdicts are stored too, since they come from the
numbers before rounding.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from benches.harness.markdown import number
from benches.harness.measurement import Measurement
from benches.harness.results import Results, ResultsError
from benches.harness.rows import Figure, Outcome


@dataclass(frozen=True)
class Reading:
    """One engine on one piece of work. Of repeated times, the value is the median, between two quartiles."""

    name: str
    value: float | None = None
    unit: str = ""
    lower: float | None = None
    upper: float | None = None
    p99: float | None = None
    peak_mib: float | None = None
    # A peer's value over Pilum's.
    ratio: float | None = None
    # Another setting of Pilum, and so no peer.
    variant: bool = False


@dataclass(frozen=True)
class Entry:
    """One row of the report."""

    work: str
    note: str = ""
    # Pilum's.
    value: float | None = None
    unit: str = ""
    basis: str = ""
    # The peer that the target is judged against.
    peer: str = ""
    ratio_range: Sequence[float] = ()
    target: str = ""
    met: bool | None = None
    minor: bool = False
    repeats: int | None = None
    # Ours first.
    readings: Sequence[Reading] = ()
    # Lines of Markdown.
    details: Sequence[str] = ()

    @property
    def peers(self) -> list[Reading]:
        """The best first."""
        return sorted((each for each in self.readings[1:] if not each.variant), key=lambda each: each.value)

    def reading(self, name: str) -> Reading:
        return next(reading for reading in self.readings if reading.name == name)


@dataclass(frozen=True)
class Record:
    suite: str
    title: str
    table_rows: int
    hardware: str
    versions: Mapping[str, str]
    started: str
    seconds: float
    load: float
    entries: Sequence[Entry]

    @classmethod
    def of(cls, results: Results) -> "Record":
        return cls(
            suite=results.suite,
            title=results.title,
            table_rows=results.table_rows,
            hardware=results.hardware,
            versions=results.versions,
            started=results.started,
            seconds=round(results.seconds),
            load=round(results.load, 1),
            entries=tuple(_compared(row) if isinstance(row, Outcome) else _alone(row) for row in results.rows),
        )


def path(folder: Path, suite: str) -> Path:
    return folder / f"{suite}.json"


def dumps(record: Record) -> str:
    return _laid_out(asdict(record, dict_factory=_without_blanks)) + "\n"


def read(file: Path) -> Record:
    try:
        fields = json.loads(file.read_text(encoding="utf-8"))
        return Record(**fields | {"entries": tuple(map(_read_entry, fields["entries"]))})
    except (KeyError, TypeError, ValueError) as error:
        raise ResultsError(f"{file} cannot be read ({error!r}); restore it, or publish {file.stem} again") from None


def _compared(outcome: Outcome) -> Entry:
    def beside_ours(reading: Reading) -> Reading:
        return replace(reading, ratio=_rounded(outcome.ratio(reading.name)), variant=reading.name in outcome.variants)

    ours, *others = _readings(outcome.measurement)
    return Entry(
        work=outcome.work,
        note=outcome.note,
        value=_rounded(outcome.ours),
        unit=outcome.measurement.unit,
        peer=outcome.rival,
        ratio_range=tuple(map(_rounded, outcome.ratio_range or ())),
        target=str(outcome.target),
        met=bool(outcome.met),
        repeats=outcome.measurement.repeats,
        readings=(ours, *map(beside_ours, others)),
        details=tuple(outcome.details.splitlines()),
    )


def _alone(figure: Figure) -> Entry:
    return Entry(
        work=figure.work,
        value=None if figure.value is None else _rounded(figure.value),
        unit=figure.unit.strip(),
        basis=figure.basis,
        target=figure.limit,
        met=None if figure.met is None else bool(figure.met),
        minor=figure.minor,
        repeats=figure.measurement.repeats if figure.measurement else None,
        readings=_readings(figure.measurement) if figure.measurement else (),
        details=tuple(figure.details.splitlines()),
    )


def _readings(measurement: Measurement) -> tuple[Reading, ...]:
    def reading(name: str, figure: float) -> Reading:
        spread = asdict(measurement.spreads[name]) if name in measurement.spreads else {}
        return Reading(
            name,
            _rounded(figure),
            measurement.unit,
            **{field: _rounded(time) for field, time in spread.items()},
            peak_mib=round(measurement.peaks[name]) if name in measurement.peaks else None,
        )

    return tuple(reading(name, figure) for name, figure in measurement.figures.items())


def _rounded(value: float) -> float:
    return json.loads(number(value).replace(",", ""))


def _without_blanks(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leaves out each field that has its default. A verdict has none but `None`."""
    return {
        name: value for name, value in fields if value not in (None, "", ()) and (value is not False or name == "met")
    }


def _laid_out(value: Any, indent: str = "") -> str:
    """As JSON in which a reading or a range is one line, so that a diff sets the old one above the new."""
    inner = f"{indent}  "
    if isinstance(value, dict) and any(isinstance(each, dict | tuple) for each in value.values()):
        lines = [f'{inner}"{name}": {_laid_out(each, inner)}' for name, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, tuple) and isinstance(value[0], dict | str):
        lines = [inner + _laid_out(each, inner) for each in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)


def _read_entry(fields: dict[str, Any]) -> Entry:
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    return Entry(**fields | {"readings": tuple(Reading(**reading) for reading in fields.get("readings", ()))})
