"""The engines' copies of each table, with a btree on `key`."""

from functools import partial
from pathlib import Path

from benches.engines import Engine, Lance, Pilum, warmed
from benches.harness.workdir import CachedCopies
from benches.shapes import tables

_ROWS_PER_HEAVY_ROW = 50
_CATEGORICAL_ROWS_PER_ROW = 40
_TABLES = {"wide": tables.wide, "heavy": tables.heavy, "categorical": tables.categorical}


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"shapes-r{tables.REVISION}-{rows}", reuse=reuse)
        self.rows = {
            "wide": rows,
            "heavy": rows // _ROWS_PER_HEAVY_ROW,
            "categorical": rows * _CATEGORICAL_ROWS_PER_ROW,
        }
        self._open: dict[str, tuple[Engine, Engine]] = {}

    def engines(self, shape: str) -> tuple[Engine, Engine]:
        if shape not in self._open:
            ours = self._ours(f"pilum-{shape}", partial(self._write, Pilum, shape))
            theirs = self._peer("pylance", partial(self._write, Lance, shape), f"-{shape}")
            self._open[shape] = warmed(Pilum(ours)), warmed(Lance(theirs))
        return self._open[shape]

    def _write(self, engine: type[Engine], shape: str, path: Path) -> None:
        engine.write(_TABLES[shape](self.rows[shape]), path)
        engine(path).create_indexes({"key": "BTREE"})
