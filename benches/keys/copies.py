"""Each engine's copy of the events with their accounts, built and opened when a workload first asks for it."""

from functools import cached_property, partial
from pathlib import Path

import pilum
import pyarrow as pa
import pyarrow.parquet as pq

from benches.events import stored
from benches.events.table import REVISION
from benches.harness.machine import version
from benches.harness.workdir import CachedCopies, WorkDir
from benches.keys.stores import DuckDb, Lance, Pilum, Sqlite, Store, create_covering_index

ROWS_PER_ACCOUNT = 5_000


class Copies(CachedCopies):
    def __init__(self, root: Path, rows: int, *, reuse: bool) -> None:
        super().__init__(root / f"keys-r{REVISION}-{rows}", reuse=reuse)
        self.rows = rows
        self.accounts = rows // ROWS_PER_ACCOUNT
        self._events_workdir = WorkDir(stored.folder(root, rows))

    @cached_property
    def table(self) -> pa.Table:
        events = stored.read(self._events_workdir, self.rows)
        accounts = [users.to_numpy() % self.accounts for users in events["user_id"].chunks]
        return events.append_column("account", pa.chunked_array(accounts))

    def rows_with(self, ids: list[int]) -> pa.Table:
        """The true rows. Slices, since `take` would first join the chunks of the whole table."""
        return pa.concat_tables([self.table.slice(0, 0), *(self.table.slice(each, 1) for each in ids)]).combine_chunks()

    @cached_property
    def pilum_path(self) -> Path:
        return self._ours("pilum", partial(Pilum.write, self.table))

    @cached_property
    def pilum(self) -> Pilum:
        return Pilum(self.pilum_path)

    @cached_property
    def adopted(self) -> Pilum:
        """Pilum over PyArrow's file, with the covering index alone."""
        source = self._peer("pyarrow", partial(pq.write_table, self.table))
        name = f"pilum-adopted-{version('pyarrow')}"
        return Pilum(self._ours(name, lambda path: create_covering_index(pilum.adopt(source, path))))

    @cached_property
    def peers(self) -> list[Store]:
        kinds = {"pylance": Lance, "duckdb": DuckDb, "sqlite": Sqlite}
        return [kind(self._peer(package, partial(kind.write, self.table))) for package, kind in kinds.items()]
