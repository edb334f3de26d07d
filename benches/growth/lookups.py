"""Times `trace = ?` on several tables, and checks that it finds the one right row."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pilum

from benches.growth.stream import traces_of
from benches.harness.agreement import expect, unchecked
from benches.harness.measurement import Measurement
from benches.harness.timing import LOOKUP, Call, race

# Enough to touch each file of the largest table, which a full scan would take far longer to do.
_WARM_UPS = 1_000


def lookup(dataset: pilum.Dataset, row_id: int) -> Call:
    where = f"trace = '{traces_of(np.array([row_id]))[0].as_py()}'"
    return Call(lambda: dataset.to_table(filter=where), lambda found: expect(where, found["id"].to_pylist(), [row_id]))


def race_lookups(tables: Mapping[str, tuple[pilum.Dataset, range]], budget: float) -> Measurement:
    """Each table is asked for keys from all over its range of ids."""
    rng = np.random.default_rng(0)

    def prepare(dataset: pilum.Dataset, ids: range, place: float) -> Call:
        return lookup(dataset, ids[int(place * len(ids))])

    engines = {name: partial(prepare, *table) for name, table in tables.items()}
    for engine in engines.values():
        for place in rng.random(_WARM_UPS):
            engine(place).run()
    return race(engines, rng.random, LOOKUP, budget, unchecked)
