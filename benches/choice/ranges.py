"""Times ways of reading a range of keys, and checks each answer against the known one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pilum
import pyarrow as pa
import pyarrow.compute as pc

from benches.choice.table import Range
from benches.harness.agreement import expect, unchecked
from benches.harness.measurement import Measurement
from benches.harness.timing import Call, Pace, race


def race_ranges(
    dataset: pilum.Dataset, modes: Mapping[str, dict[str, Any]], draw: Callable[[], Range], pace: Pace, budget: float
) -> Measurement:
    """Each mode draws its own ranges. They share caches, so on the same ones the first would load pages for all."""

    def read(options: dict[str, Any], _query: None) -> Call:
        keys = draw()

        def check(found: pa.Table) -> int:
            expect(f"rows of {keys.where} with {options}", found.num_rows, keys.rows)
            expect(f"sum of `id` of {keys.where} with {options}", pc.sum(found["id"]).as_py(), keys.id_sum)
            return found.num_rows

        return Call(lambda: dataset.to_table(columns=["id"], filter=keys.where, **options), check)

    def settled(options: dict[str, Any], _query: None) -> Call:
        """An untimed read goes first. Otherwise the mode that follows the scan would alone find the caches cold."""
        read(options, None).run()
        return read(options, None)

    engines = {name: partial(settled, options) for name, options in modes.items()}
    return race(engines, lambda: None, pace, budget, unchecked)
