"""The two tables, built when a workload first needs them. They are too large to keep after the run."""

from functools import cached_property, partial
from pathlib import Path

import pilum

from benches.growth import steps
from benches.growth.steps import Usage
from benches.growth.stream import write_pool
from benches.harness.workdir import CachedCopies, WorkDir

_GROWTH = 10


class Table:
    """Writing and indexing are measured once, whichever workload has them done."""

    def __init__(self, workdir: WorkDir, rows: int, pool: Path) -> None:
        self.rows = rows
        self._workdir = workdir
        self._pool = pool
        self.path = workdir.cached(f"pilum-{rows}", self._write, rebuild=True)

    @cached_property
    def indexing(self) -> Usage:
        return self.run("index", self.path)

    def indexed(self) -> pilum.Dataset:
        _ = self.indexing
        return pilum.dataset(self.path)

    def indexed_clone(self) -> Path:
        """Replaces the last clone of either table."""
        _ = self.indexing
        return self._workdir.clone(self.path, "clone")

    def run(self, step: str, path: Path) -> Usage:
        return steps.run(step, path, self.rows, self._pool)

    def _write(self, path: Path) -> None:
        self.writing = self.run("write", path)


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"growth-{rows}", reuse=reuse)
        self.rows = rows

    @cached_property
    def pool(self) -> Path:
        return self.workdir.cached("pool", partial(write_pool, self.rows), rebuild=True)

    @cached_property
    def small(self) -> Table:
        return Table(self.workdir, self.rows // _GROWTH, self.pool)

    @cached_property
    def large(self) -> Table:
        return Table(self.workdir, self.rows, self.pool)

    def close(self) -> None:
        self.workdir.remove()
