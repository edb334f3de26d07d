"""Few rows of several row groups are read into one array, however each of those groups stores them."""

import random

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

GROUP = 50
KINDS = {
    "number": (pa.float64(), float),
    "view": (pa.string_view(), lambda row: f"a text too long to be inlined, {row}"),
    "vector": (pa.list_(pa.float32(), 2), lambda row: [row, -row]),
    "list": (pa.list_(pa.int64()), lambda row: [row] * (row % 3)),
    "struct": (pa.struct({"a": pa.float64(), "b": pa.int64()}), lambda row: {"a": row, "b": row}),
}


@pytest.mark.parametrize("with_nulls", [{0}, {3}, {5}, {1, 2, 4}])
@pytest.mark.parametrize("kind", KINDS)
def test_groups_with_and_without_nulls_join_up(tmp_path, kind, with_nulls):
    """A plain group with no nulls is read by the places of its values, and any other by its levels."""
    data_type, value = KINDS[kind]
    values = [None if row // GROUP in with_nulls and row % 2 else value(row) for row in range(6 * GROUP)]
    table = pa.table({"x": pa.array(values, data_type)})
    pq.write_table(table, tmp_path / "plain.parquet", row_group_size=GROUP, compression="none", use_dictionary=False)
    dataset = pilum.adopt(tmp_path / "plain.parquet", tmp_path / "dataset")

    rng = random.Random(0)
    for count in (2, 9, 60, 300):
        rows = rng.sample(range(6 * GROUP), count)
        assert dataset.take(rows)["x"].to_pylist() == [values[row] for row in rows]


def test_a_filter_on_one_row_group_is_shared_among_threads_and_loses_no_row(uri):
    ids = pa.array(range(100_000))
    dataset = pilum.write_dataset({"id": ids, "digits": ids.cast(pa.string())}, uri)
    found = dataset.to_table(["id"], "digits LIKE '%7' OR id BETWEEN 32760 AND 32775")
    assert found["id"].to_pylist() == [row for row in range(100_000) if row % 10 == 7 or 32_760 <= row <= 32_775]
