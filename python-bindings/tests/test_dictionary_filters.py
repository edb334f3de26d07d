"""A filter on a dictionary-encoded column is evaluated on the dictionary, with the same result."""

import duckdb
import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 12_000
RANDOM = np.random.default_rng(0)
TABLE = pa.table(
    {
        "id": np.arange(ROWS),
        "word": pa.array(RANDOM.choice(["ant", "bee", "cat", "", "7"], ROWS), mask=RANDOM.random(ROWS) < 0.1),
        "n": RANDOM.integers(0, 5, ROWS) * 1000,
    }
)


@pytest.fixture(scope="module", params=["written", "adopted"])
def dataset(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dictionaries")
    if request.param == "written":
        return pilum.write_dataset(TABLE, folder / "ds")
    pq.write_table(TABLE, folder / "file.parquet")
    return pilum.adopt(folder / "file.parquet", folder / "ds")


@pytest.mark.parametrize(
    "where",
    [
        "word = 'bee'",
        "word <> 'bee'",
        "word IS NULL OR word LIKE '%a%'",
        "coalesce(word, 'cat') = 'cat' AND n > 0",
        "id % 3 > 0 AND length(word) = 3 AND word < 'c'",
        "n + id % 2 = 1001",
    ],
)
def test_the_rows_are_those_of_duckdb(dataset, where):
    wanted = duckdb.from_arrow(TABLE).filter(where).order("id").fetchall()
    assert list(zip(*dataset.to_table(filter=where).to_pydict().values(), strict=True)) == wanted
    assert dataset.count_rows(where) == len(wanted)


def test_a_value_in_no_remaining_row_raises_no_error(uri):
    ds = pilum.write_dataset(TABLE, uri)
    ds.delete("n = 0")
    assert ds.count_rows("4000 / n = 2") == TABLE["n"].to_pylist().count(2000)


def test_a_volatile_filter_is_evaluated_for_each_row(dataset):
    kept = dataset.to_table(["n"], filter="n * 0 + random() < 0.5")["n"].to_pylist()
    assert 0 < kept.count(1000) < TABLE["n"].to_pylist().count(1000)


def test_a_deleted_value_need_not_fit_the_datasets_type(tmp_path):
    (tmp_path / "files").mkdir()
    far = pa.array([253_402_214_400_000] + [0] * (ROWS - 1), pa.timestamp("ms"))
    pq.write_table(pa.table({"id": np.arange(ROWS), "ts": far}), tmp_path / "files" / "a.parquet")
    pq.write_table(pa.table({"id": [ROWS], "ts": pa.array([1], pa.timestamp("ns"))}), tmp_path / "files" / "b.parquet")
    ds = pilum.adopt(tmp_path / "files", tmp_path / "ds")
    ds.delete("id = 0")
    assert ds.count_rows("ts < TIMESTAMP '2000-01-01'") == ROWS
