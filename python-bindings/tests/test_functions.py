"""The order of floats and exact numbers hold inside functions too, and arithmetic never wraps."""

import math
from datetime import datetime, timezone

import pilum
import pyarrow as pa
import pytest
from support import ids


@pytest.fixture
def ds(uri):
    columns = {
        "id": [0, 1, 2],
        "f": [-0.0, 0.0, -math.nan],
        "big": [2**53, 2**53 + 1, None],
        "small": pa.array([100, 1, 1], pa.int8()),
        "l": pa.array([[0.1], [0.2], []], pa.list_(pa.float32())),
        "at": pa.array([datetime(2024, 1, 1, 5, tzinfo=timezone.utc)] * 3, pa.timestamp("us", "America/New_York")),
    }
    return pilum.write_dataset(columns, uri)


@pytest.mark.parametrize(
    ("where", "want"),
    [
        ("CASE f WHEN 0 THEN true END", [0, 1]),
        ("nullif(f, 0) IS NULL", [0, 1]),
        ("greatest(f, 5) > 6", [2]),
        ("least(f, 5) = 5", [2]),
        ("array_has(l, 0.1)", [0]),
        ("coalesce(big, 0.5) = 9007199254740993", [1]),
        ("coalesce(big, 0.5) = 0.5", [2]),
        ("at = TIMESTAMPTZ '2024-01-01 00:00:00' AND at = TIMESTAMP '2024-01-01 00:00:00'", [0, 1, 2]),
    ],
)
def test_a_function_means_what_the_operators_do(ds, where, want):
    assert ids(ds, where) == want


def test_an_integer_overflow_is_an_error(ds):
    with pytest.raises(pilum.InvalidInputError, match="verflow"):
        ids(ds, "small + small < 0")
    assert ids(ds, "id > 0 AND small + small = 2") == [1, 2]


@pytest.mark.parametrize("time", [datetime(2024, 3, 10, 2, 30), datetime(2024, 11, 3, 1, 30)], ids=["skipped", "twice"])
def test_a_wall_clock_time_that_is_not_one_instant_is_refused(ds, time):
    for value in (time, str(time)):
        with pytest.raises(pilum.InvalidInputError, match=r"2024-.*offset"):
            ids(ds, "at < $t", params={"t": value})


def test_nesting_that_would_take_exponential_time_is_refused(ds):
    def nest(depth):
        return "coalesce(" * depth + "big" + ", id)" * depth + " = 2"

    assert ids(ds, nest(6)) == [2]
    with pytest.raises(pilum.InvalidInputError, match="COALESCE"):
        ids(ds, nest(40))
