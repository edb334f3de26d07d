"""Random queries on the events table. Each call draws new keys."""

import numpy as np
import pyarrow as pa

from benches.engines import Select
from benches.events.table import ROWS_PER_USER, START, TRACE_BYTES, traces

TWO_COLUMNS = ["id", "amount"]


class Queries:
    def __init__(self, table: pa.Table, seed: int) -> None:
        self._table = table
        self._users = table.num_rows // ROWS_PER_USER
        self._rng = np.random.default_rng(seed)

    def trace(self) -> Select:
        return Select(f"trace = '{self._stored('trace')}'")

    def session(self) -> Select:
        return Select(f"session = {self._stored('session')}")

    def user(self) -> Select:
        return Select(f"user_id = {self._rng.integers(self._users)}")

    def user_list(self, keys: int) -> Select:
        users = self._rng.choice(self._users, keys, replace=False)
        return Select(f"user_id IN ({', '.join(map(str, users))})")

    def user_range(self, rows: int) -> Select:
        return Select(self._user_between(rows // ROWS_PER_USER))

    def tenth_of_users(self) -> str:
        return self._user_between(self._users // 10)

    def half_of_users(self) -> Select:
        return Select(f"user_id > {int(self._users * self._rng.uniform(0.495, 0.505))}", TWO_COLUMNS)

    def one_second(self) -> Select:
        # Rows are a millisecond apart.
        start = START + np.timedelta64(self._rng.integers(self._table.num_rows - 1000), "ms")
        low, high = (str(ts).replace("T", " ") for ts in (start, start + np.timedelta64(1, "s")))
        return Select(f"ts >= TIMESTAMP '{low}' AND ts < TIMESTAMP '{high}'")

    def large_amounts(self) -> Select:
        return Select("amount > 900", TWO_COLUMNS)

    def everything(self) -> Select:
        return Select()

    def one_per_index(self) -> list[Select]:
        return [self.user(), self.trace(), self.one_second(), self.session()]

    def positions(self, rows: int) -> list[int]:
        """Distinct, and in no order."""
        return self._rng.choice(self._table.num_rows, rows, replace=False).tolist()

    def changes(self, rows: int) -> pa.Table:
        """Rows to upsert on `trace`: the first half have a stored one, and the others a new one."""
        # Slices, since `take` would first join the chunks of the whole table.
        stored = pa.concat_tables(self._table.slice(position, 1) for position in self.positions(rows))
        kept = rows // 2
        new = traces(self._rng.bytes((rows - kept) * TRACE_BYTES))
        columns = {name: stored[name] for name in stored.column_names} | {
            "trace": pa.chunked_array([*stored["trace"][:kept].chunks, new]),
            "amount": self._rng.permutation(stored["amount"].to_numpy()),
        }
        return pa.table(columns, schema=stored.schema).combine_chunks()

    def _stored(self, column: str) -> object:
        return self._table[column][int(self._rng.integers(self._table.num_rows))].as_py()

    def _user_between(self, users: int) -> str:
        low = self._rng.integers(self._users - users + 1)
        return f"user_id BETWEEN {low} AND {low + users - 1}"
