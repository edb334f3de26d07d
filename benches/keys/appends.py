"""Appends under a primary key, beside the same appends under a plain btree on the same column."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pilum
import pyarrow as pa

from benches.harness.agreement import DisagreementError, difference, expect, unchecked
from benches.harness.rows import Figure, growth
from benches.harness.suite import Workload
from benches.harness.timing import Call, Pace, race
from benches.keys.copies import Copies

_ROWS = 1_000
_MOST = 2
# A fixed number, so that the same upkeep falls due in every run.
_PACE = Pace(max_warm_ups=0, queries_per_turn=10, min_turns=6, alternate=True)
_KEYED, _PLAIN = "primary key", "plain btree"
_SEED = 23


@dataclass(frozen=True)
class Appends(Workload[Copies]):
    # How the column's values fall: new ones come after all that are stored, or among them.
    arrival: str
    key: str

    @property
    def name(self) -> str:
        return f"an append of {_ROWS:,} rows with {self.arrival} keys"

    def run(self, copies: Copies, budget: float) -> Figure:
        paths = self._datasets(copies)
        rng = np.random.default_rng(_SEED)
        appended: list[pa.Table] = []

        def draw() -> pa.Table:
            appended.append(_new_rows(copies, rng, first_id=copies.rows + len(appended) * _ROWS))
            return appended[-1]

        timed = race({name: partial(_append, path) for name, path in paths.items()}, draw, _PACE, 0, unchecked)
        for path in paths.values():
            _expect_appended(path, copies.rows, pa.concat_tables(appended))
        _expect_refusal(paths[_KEYED], copies.rows_with([copies.rows // 2]))
        return growth(f"{self.name}: under a primary key over a plain btree", timed, _MOST)

    def _datasets(self, copies: Copies) -> dict[str, Path]:
        """They have no other index, since its upkeep would hide the cost of the key."""
        keyed = copies.workdir.clone(copies.pilum_path, "keyed")
        dataset = pilum.dataset(keyed)
        dataset.set_primary_key(None)
        for index in dataset.describe_indices():
            if index.field_names != [self.key]:
                dataset.drop_index(index.name)
        dataset.set_primary_key(self.key)

        plain = copies.workdir.clone(keyed, "plain")
        pilum.dataset(plain).set_primary_key(None)
        expect("plain indexes", [index.field_names for index in pilum.dataset(plain).describe_indices()], [[self.key]])
        os.sync()
        return {_KEYED: keyed, _PLAIN: plain}


def _new_rows(copies: Copies, rng: np.random.Generator, first_id: int) -> pa.Table:
    """Stored rows, with the next ids and new sessions."""
    rows = copies.table.slice(int(rng.integers(copies.rows - _ROWS)), _ROWS)
    keys = {"id": np.arange(first_id, first_id + _ROWS), "session": rng.integers(0, 1 << 62, _ROWS)}
    return pa.table({name: rows[name] for name in rows.column_names} | keys, schema=rows.schema).combine_chunks()


def _append(path: Path, rows: pa.Table) -> Call:
    """By path, so that finding the latest version counts."""
    return Call(lambda: pilum.write_dataset(rows, path, mode="append").version)


def _expect_appended(path: Path, stored: int, appended: pa.Table) -> None:
    found = pilum.dataset(path).to_table(filter=f"id >= {stored}")
    expect("the difference from the appended rows", difference(found, appended), None)


def _expect_refusal(path: Path, stored_row: pa.Table) -> None:
    try:
        _append(path, stored_row).run()
    except pilum.InvalidInputError:
        return
    raise DisagreementError("a repeated primary key was appended")


APPENDS = (Appends("ascending", "id"), Appends("random", "session"))
