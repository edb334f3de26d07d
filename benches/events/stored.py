"""The events as an Arrow file in the work folder, which suites share. It imports no engine."""

from pathlib import Path

import pyarrow as pa

from benches.events.table import REVISION, generate
from benches.harness.workdir import WorkDir


def folder(root: Path, rows: int) -> Path:
    return root / f"events-r{REVISION}-{rows}"


def read(workdir: WorkDir, rows: int) -> pa.Table:
    def build(path: Path) -> None:
        table = generate(rows)
        with pa.ipc.new_file(str(path), table.schema) as writer:
            writer.write_table(table)

    # Read rather than mapped, or the first writer to be timed would pay for the page faults.
    with pa.OSFile(str(workdir.cached("table", build))) as file:
        return pa.ipc.open_file(file).read_all()
