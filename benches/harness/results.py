"""What a run of a suite found, kept in the work folder as a JSON file for each suite."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benches.harness.measurement import Measurement, Spread
from benches.harness.rows import Figure, Outcome, Row, Target


class ResultsError(Exception):
    """The stored results cannot serve. The message says what to run."""


@dataclass(frozen=True)
class Results:
    suite: str
    title: str
    table_rows: int
    # The options that made this other than the suite's whole run at its default size.
    departures: Sequence[str]
    versions: Mapping[str, str]
    hardware: str
    # The system's load average at the start.
    load: float
    started: str
    seconds: float
    rows: Sequence[Row]


def path(root: Path, suite: str) -> Path:
    return root.expanduser() / "results" / f"{suite}.json"


def save(root: Path, results: Results) -> None:
    file = path(root, results.suite)
    file.parent.mkdir(parents=True, exist_ok=True)
    # `float` takes NumPy's scalars.
    file.write_text(json.dumps(asdict(results), indent=1, default=float) + "\n", encoding="utf-8")


def load(root: Path, suites: Sequence[str]) -> list[Results]:
    if missing := " ".join(suite for suite in suites if not path(root, suite).exists()):
        raise ResultsError(f"{root} lacks some results; run `python -m benches {missing}`")
    return [_read(root, suite) for suite in suites]


def _read(root: Path, suite: str) -> Results:
    file = path(root, suite)
    try:
        fields = json.loads(file.read_text(encoding="utf-8"))
        return Results(**fields | {"rows": [_row(row) for row in fields["rows"]]})
    except (KeyError, TypeError, ValueError) as error:
        raise ResultsError(f"{file} cannot be read ({error!r}); run `python -m benches {suite}`") from None


def _row(fields: dict[str, Any]) -> Row:
    if stored := fields["measurement"]:
        spreads = {name: Spread(**spread) for name, spread in stored["spreads"].items()}
        fields = fields | {"measurement": Measurement(**stored | {"spreads": spreads})}
    if "target" in fields:
        fields = fields | {"target": Target(**fields["target"]), "variants": tuple(fields["variants"])}
        return Outcome(**fields)
    return Figure(**fields)
