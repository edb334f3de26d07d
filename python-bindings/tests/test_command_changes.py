"""The verbs of the command that change and maintain a dataset."""

import pilum
import pyarrow as pa
import pytest
from test_command import run


@pytest.fixture
def ds(uri):
    return pilum.write_dataset({"id": [1, 2, 3], "n": pa.array([10, 20, 30], pa.int32())}, uri)


def latest(ds):
    return pilum.dataset(ds.uri).to_table().to_pydict()


def test_rows_and_columns_change(ds, uri, tmp_path):
    assert "Deleted 1 rows" in run("delete", uri, "--where", "id = $id", "--param", "id=1")
    assert "Updated 1 rows" in run("update", uri, "--set", "n=n + 1", "--where", "id = 2")
    (tmp_path / "new.csv").write_text("id,n\n2,5\n4,40\n")
    merged = run("merge", tmp_path / "new.csv", uri, "--on", "id", "--delete-missing-if", "true")
    assert "Inserted 1 rows, updated 1 and deleted 1" in merged
    run("alter", uri, "--add", "big=n > 9")
    run("alter", uri, "--rename", "n=m", "--widen", "n=int64")
    run("alter", uri, "--drop", "id")
    assert 'did you mean "big"' in run("update", uri, "--set", "bigg=true", status=1)
    assert latest(ds) == {"m": [5, 40], "big": [False, True]}


def test_history_and_maintenance(ds, uri):
    ds.create_scalar_index("id", "BTREE")
    assert run("tag", uri, "first", "--version", 1) == "first: version 1\n"
    ds.update({"n": "0"}, "id = 2")
    run("optimize-indices", uri)
    assert pilum.dataset(uri).describe_indices()[0].num_unindexed_rows == 0
    assert "Rewrote 2 fragments as 1" in run("compact", uri, "--cluster-by", "n")
    assert latest(ds)["id"] == [2, 1, 3]
    assert "Would remove 3 versions" in run("cleanup", uri, "--older-than", "0s", "--dry-run")
    assert "Removed 3 versions" in run("cleanup", uri, "--older-than", "0s")
    assert "Restored version 1" in run("restore", uri, "--version", "first")
    assert "Found no damage" in run("validate", uri)
    assert latest(ds)["n"] == [10, 20, 30]
