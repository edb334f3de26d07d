"""Arrow data that is cast with `schema`, where a value may change its kind."""

from datetime import date, time
from decimal import Decimal

import pilum
import pyarrow as pa
import pytest

FITS = [
    ([2.0**63, 0.1], pa.decimal128(30, 2), [Decimal(2**63), Decimal("0.1")]),
    (["1.50", "15e-1"], pa.decimal128(3, 1), [Decimal("1.5")] * 2),
    (["2024-01-02", "2024-01-02 00:00:00"], pa.date32(), [date(2024, 1, 2)] * 2),
    (["12:30:00.000"], pa.time32("s"), [time(12, 30)]),
    (pa.array([1.0]).dictionary_encode(), pa.string(), ["1"]),
    ([[{"a": 1.0}]], pa.list_(pa.struct({"a": pa.string()})), [[{"a": "1"}]]),
]
MISFITS = [
    (["1.55"], pa.decimal128(3, 1)),
    (["2024-01-01T19:00:00-05:00"], pa.date32()),
    (["2024-01-01 12:00:00"], pa.date32()),
    (["2024-01-01 12:00:00.5"], pa.timestamp("s")),
    (["1230"], pa.time64("us")),
    (["23:59:60"], pa.time32("s")),
    (["1e300"], pa.float32()),
    ([Decimal(10**30)], pa.float32()),
    (pa.array([[(0.1, 1), (0.1 + 1e-12, 2)]], pa.map_(pa.float64(), pa.int8())), pa.map_(pa.float32(), pa.int8())),
]


@pytest.mark.parametrize(("values", "kind", "wanted"), FITS, ids=str)
def test_a_value_that_fits_is_converted(uri, values, kind, wanted):
    ds = pilum.write_dataset(pa.table({"x": values}), uri, pa.schema({"x": kind}))
    assert ds.to_table()["x"].to_pylist() == wanted


@pytest.mark.parametrize(("values", "kind"), MISFITS, ids=str)
def test_a_value_that_would_change_is_refused(uri, values, kind):
    with pytest.raises(pilum.InvalidInputError, match="does not fit"):
        pilum.write_dataset(pa.table({"x": values}), uri, pa.schema({"x": kind}))
