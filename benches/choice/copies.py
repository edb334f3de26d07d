"""The table of keys as Pilum writes it and as it adopts it, with a btree on each key."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pilum

from benches.choice.table import COLUMNS, REVISION, Keys
from benches.engines import Pilum, PyArrow
from benches.harness.machine import version
from benches.harness.workdir import CachedCopies

ORIGINS = ("written", "adopted")


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"choice-r{REVISION}-{rows}", reuse=reuse)
        self.keys = Keys(rows)

    def dataset(self, origin: str) -> pilum.Dataset:
        return self._written if origin == "written" else self._adopted

    @cached_property
    def _written(self) -> pilum.Dataset:
        return self._indexed("pilum", lambda path: Pilum.write(self.keys.table(), path))

    @cached_property
    def _adopted(self) -> pilum.Dataset:
        source = self._peer("pyarrow", lambda path: PyArrow.write(self.keys.table(), path))
        return self._indexed(f"pilum-adopted-{version('pyarrow')}", lambda path: Pilum.adopt(source, path))

    def _indexed(self, name: str, create: Callable[[Path], None]) -> pilum.Dataset:
        def build(path: Path) -> None:
            create(path)
            Pilum(path).create_indexes({column.name: "BTREE" for column in COLUMNS})

        engine = Pilum(self._ours(name, build))
        engine.warm()
        return engine.dataset
