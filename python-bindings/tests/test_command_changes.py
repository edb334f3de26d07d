"""The verbs of the command that change and maintain a dataset."""

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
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


def test_a_merge_updates_and_inserts_only_under_its_conditions(ds, uri, tmp_path):
    (tmp_path / "new.csv").write_text("id,n\n1,5\n2,25\n4,40\n5,0\n")
    run("merge", tmp_path / "new.csv", uri, "--on", "id", "--update-if", "source.n > target.n", "--insert-if", "n > 0")
    assert latest(ds) == {"id": [1, 3, 2, 4], "n": [10, 30, 25, 40]}


@pytest.mark.parametrize("verb", ["import", "adopt", "update", "merge"])
def test_upkeep_can_be_turned_off(uri, tmp_path, verb):
    pilum.write_dataset({"id": range(40)}, uri, max_rows_per_file=1)
    (source := tmp_path / "new.csv").write_text("id\n39\n")
    pq.write_table(pa.table({"id": [40]}), tmp_path / "first.parquet")
    arguments = {
        "import": [source, uri, "--mode", "append"],
        "adopt": [tmp_path / "*.parquet", uri, "--mode", "sync"],
        "update": [uri, "--set", "id=id", "--where", "id = 39"],
        "merge": [source, uri, "--on", "id"],
    }[verb]
    run(verb, *arguments, "--no-auto-optimize")
    assert len(pilum.dataset(uri).get_fragments()) >= 40
    pq.write_table(pa.table({"id": [41]}), tmp_path / "second.parquet")
    run(verb, *arguments)
    assert len(pilum.dataset(uri).get_fragments()) < 40


def test_a_tag_is_moved_and_deleted(ds, uri):
    ds.tags.create("best")
    ds.delete("id = 1")
    assert run("tag", uri, "best", "--move") == "best: version 2\n"
    run("tag", uri, "best", "--delete")
    assert ds.tags.list() == {}


def test_a_compaction_aims_for_the_target_rows(uri):
    pilum.write_dataset({"id": range(6)}, uri, max_rows_per_file=1)
    run("compact", uri, "--target-rows", 3)
    assert [fragment.physical_rows for fragment in pilum.dataset(uri).get_fragments()] == [3, 3]


def test_retraining_builds_an_index_again(ds, uri):
    ds.create_scalar_index("id", "BTREE")
    run("optimize-indices", uri, "--retrain")
    assert len(list((uri / "_indices").iterdir())) == 2


def test_a_cleanup_retains_versions_and_removes_unverified_files_when_told(ds, uri):
    for key in (1, 2):
        ds.delete(f"id = {key}")
    (stray := uri / "data" / f"{'a' * 32}.parquet").touch()
    run("cleanup", uri, "--retain-versions", 2)
    assert ([version["version"] for version in ds.versions()], stray.exists()) == ([2, 3], True)
    run("cleanup", uri, "--delete-unverified")
    assert not stray.exists()


def test_a_tag_of_digits_is_told_from_a_version(ds, uri):
    ds.delete("id = 1")
    ds.tags.create("1")
    assert [run("query", uri, "--version", name, "--format", "csv").count("\n") for name in ("1", "tag:1")] == [4, 3]
    assert "copy: version 2" in run("tag", uri, "copy", "--version", "tag:1")


@pytest.mark.parametrize("options", [[], ["--type", "a=int64"]])
def test_arrow_files_are_matched_by_column_name(uri, tmp_path, options):
    int32 = pa.int32()
    tables = [
        {"a": pa.array([1], int32), "b": pa.array([100], int32)},
        {"b": pa.array([200], int32), "a": pa.array([2], int32)},
    ]
    for number, table in enumerate(map(pa.table, tables)):
        with pa.ipc.new_file(tmp_path / f"{number}.arrow", table.schema) as out:
            out.write_table(table)
    run("import", tmp_path / "0.arrow", tmp_path / "1.arrow", uri, *options)
    assert pilum.dataset(uri).to_table().to_pydict() == {"a": [1, 2], "b": [100, 200]}
