"""The results on the performance page: a row for each target, and for what else matters to a user."""

from collections.abc import Sequence
from string import ascii_uppercase

from benches.harness.markdown import TIMES, number, table, times
from benches.harness.records import Entry, Record
from benches.harness.results import ResultsError

_METHOD = "\n## Method\n"
_HEAD = """# Performance

<!-- `python -m benches --publish` writes everything above "Method". -->

`make bench` measures these by the [method](#method) below. A time is a median. A ratio is the peer's figure over
Pilum's, so under 1 Pilum loses. A row shows the peer that decides a target, or else the best one if it beats Pilum.
Each suite's data file has every engine's times, spreads, memory and version."""


def with_results(page: str, records: Sequence[Record]) -> str:
    """Keeps the method, and replaces all that is above it."""
    _, heading, method = page.partition(_METHOD)
    if not heading:
        raise ResultsError(f"the page has no heading {_METHOD.strip()!r} to mark where the results end")

    machines = dict(zip(dict.fromkeys(record.hardware for record in records), ascii_uppercase, strict=False))
    verdicts = [entry.met for record in records for entry in record.entries if entry.met is not None]
    parts = [
        _HEAD,
        f"{sum(verdicts)} of {len(verdicts)} targets are met. The others are marked **missed**.",
        "\n".join(f"- Machine {letter}: {hardware}" for hardware, letter in machines.items()),
        *(_section(record, machines[record.hardware]) for record in records),
    ]
    return "\n\n".join(parts) + f"\n{_METHOD}{method}"


def _section(record: Record, machine: str) -> str:
    compared = _by_runs([entry for entry in record.entries if entry.peer])
    alone = [entry for entry in record.entries if not entry.peer and (entry.target or not entry.minor)]
    tables = [
        (["Work", "Pilum", "Peer", "Ratio", "Target"], [row for each in compared for row in _compared_rows(each)]),
        (["Work", "Pilum", "Target"], list(map(_alone_cells, alone))),
    ]
    parts = [
        f"## {record.title}",
        f"{record.table_rows:,} rows, on machine {machine}. [Data](../benches/results/{record.suite}.json).",
        *(table(header, body) for header, body in tables if body),
    ]
    return "\n\n".join(parts)


def _by_runs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Neighbours that hold the same runs of Pilum to different targets go together."""
    groups: list[list[Entry]] = []
    for entry in entries:
        first = groups[-1][0] if groups else None
        if first and entry.work.startswith(first.work) and entry.readings[0] == first.readings[0]:
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def _compared_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """A row for each target, and one for the best peer if it beats Pilum and no target shows that."""
    first = entries[0]
    targets = [(entry.reading(entry.peer), _least_ratio(entry)) for entry in entries]
    if first.peers and first.peers[0].ratio < 1 and all(entry.peer != first.peers[0].name for entry in entries):
        targets.append((first.peers[0], ""))

    rows = [["", "", f"{peer.name} {number(peer.value)}", times(peer.ratio), target] for peer, target in targets]
    rows[0][:2] = "; ".join(filter(None, [first.work, first.note])), _value(first)
    return rows


def _least_ratio(entry: Entry) -> str:
    """Without the peer, which the row has named already."""
    return _judged(entry.target.removesuffix(f" {entry.peer}").removesuffix(" the best"), entry.met)


def _alone_cells(entry: Entry) -> list[str]:
    value = _value(entry)
    if entry.unit == TIMES and len(entry.readings) == 2:
        first, second = entry.readings
        value += f" ({number(first.value)}/{number(second.value)} {first.unit})"
    return [entry.work, value, _judged(entry.target.replace("at most ", "\N{LESS-THAN OR EQUAL TO}"), entry.met)]


def _value(entry: Entry) -> str:
    if entry.value is None:
        return "not measured"
    gap = " " if entry.unit[:1].isalpha() else ""
    return f"{number(entry.value)}{gap}{entry.unit}"


def _judged(target: str, met: bool | None) -> str:
    return f"{target} **missed**" if met is False else target
