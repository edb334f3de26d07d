"""Writes stored results into the repository: each suite's data file, and from all of those the page and the chart."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from benches.harness import page, records
from benches.harness.records import Entry, Record
from benches.harness.results import Results, ResultsError

DATA = Path("benches/results")
PAGE = Path("docs/performance.md")
CHART = Path("docs/speed.svg")

# What the chart shows: the suite, the work, and its label. The last two are work at which a peer is ahead.
HEADLINES = (
    ("events", "`trace = ?`, 1 row", "One row by an\nindexed string"),
    ("events", "`trace = ?`, adopted PyArrow file", "The same, in a file\nthat PyArrow wrote"),
    ("events", "`take` 100 rows", "100 rows\nby position"),
    ("joins", "`lineitem` join `part`, 4 parts", "TPC-H lineitems\nof 4 parts"),
    ("vectors", "10% pass the filter", "Nearest vectors\nunder a filter"),
    ("events", "full scan", "Full scan"),
)


def publish(suites: Sequence[Results], order: Sequence[str], repository: Path) -> list[Path]:
    """The other suites of `order` keep their figures. Returns the files that it wrote. A refusal writes none."""
    _refuse_partial(suites)
    new = {results.suite: Record.of(results) for results in suites}
    files = {suite: records.path(repository / DATA, suite) for suite in order}
    published = [new.get(suite) or records.read(file) for suite, file in files.items() if suite in new or file.exists()]

    texts = {files[suite]: records.dumps(record) for suite, record in new.items()}
    texts[repository / PAGE] = page.with_results((repository / PAGE).read_text(encoding="utf-8"), published)
    if any(suite in new for suite, _, _ in HEADLINES):
        shown = headlines(published)
        # Imported here, so that nothing but drawing needs Matplotlib.
        from benches.harness import chart

        texts[repository / CHART] = chart.svg(shown)

    for file, text in texts.items():
        file.write_text(text, encoding="utf-8")
    return list(texts)


def headlines(published: Sequence[Record]) -> Mapping[str, Entry]:
    """By their labels."""
    entries = {(record.suite, entry.work): entry for record in published for entry in record.entries}
    for suite, work, _ in HEADLINES:
        if (suite, work) not in entries:
            raise ResultsError(f"the chart shows {work!r}, which {suite} lacks; run it again, or mend HEADLINES")
    return {label: entries[suite, work] for suite, work, label in HEADLINES}


def _refuse_partial(suites: Sequence[Results]) -> None:
    if partial := [results for results in suites if results.departures]:
        reasons = "".join(f"\n  {results.suite} ran with {' '.join(results.departures)}" for results in partial)
        command = f"python -m benches {' '.join(results.suite for results in partial)}"
        raise ResultsError(f"only whole runs at the default sizes are published, but{reasons}\nrun `{command}` first")
