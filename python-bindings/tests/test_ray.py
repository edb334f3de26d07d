"""Reads, writes and index builds on a local Ray cluster, which talks only to loopback."""

import os
import re
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support import BY_INDEX, ids, orders, pages, searched

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On every system, this keeps Ray on loopback, and from finding its own address by a route to a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture(scope="module")
def ray():
    # The paths of Ray's sockets must be short.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        import pilum.ray  # noqa: F401
        import ray

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        # Even with no dashboard and no usage reports, this process would ask the clouds' metadata addresses.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *args, **options: None)
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100 << 20,
            include_dashboard=False,
            _temp_dir=folder,
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray
        ray.shutdown()


def test_a_read_is_filtered_and_stays_on_its_version(ray, uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=100)
    dataset.delete("id = 3")
    whole = pilum.ray.read_pilum(uri)
    some = pilum.ray.read_pilum(dataset, ["id"], pc.field("id").isin([2, 3, 399]), override_num_blocks=2)
    dataset.delete("true")
    assert sorted(some.take_all(), key=str) == [{"id": 2}, {"id": 399}]
    assert whole.count() == len(whole.take_all()) == 399
    assert pilum.ray.read_pilum(uri).take_all() == []
    with pytest.raises(pilum.InvalidInputError, match="amount"):
        pilum.ray.read_pilum(uri, filter="amont > 1")


def test_a_read_takes_a_version_and_parameters(ray, uri):
    pilum.write_dataset(orders(10), uri).delete("true")
    rows = pilum.ray.read_pilum(uri, ["id"], "id = $key", params={"key": 7}, version=1)
    assert rows.take_all() == [{"id": 7}]


def test_a_write_is_laid_out_as_a_local_one_with_the_same_options(ray, uri, tmp_path):
    table = orders(4000)
    options = {
        "schema": table.schema.set(0, pa.field("id", pa.int32())),
        "max_rows_per_file": 3000,
        "page_size": 1 << 16,
    }
    spread = pilum.ray.write_pilum(ray.data.from_arrow(table), uri, **options)
    local = pilum.write_dataset(table, tmp_path / "local", **options)
    assert spread.to_table() == local.to_table()
    assert (spread.get_fragments(), pages(spread)) == (local.get_fragments(), pages(local))


def test_a_write_keeps_the_python_values_of_a_frame(ray, uri):
    fine = pd.Timestamp("2024-07-01 12:00:00.000000001")
    sink = pilum.ray._Sink(partial(pilum.write_fragments, uri=uri))
    _, part = sink.write([pd.DataFrame({"at": [[fine]]})], SimpleNamespace(task_idx=0))
    assert pilum.commit_fragments([part], uri).to_table()["at"].to_pylist() == [[fine]]


def test_a_write_is_one_commit_though_a_task_dies_after_writing_its_files(ray, uri, tmp_path, monkeypatch):
    died = str(tmp_path / "died")

    def write_and_die_once(*args, **options):
        part = pilum.write_fragments(*args, **options)
        try:
            Path(died).touch(exist_ok=False)
        except FileExistsError:
            return part
        os._exit(1)

    monkeypatch.setattr(pilum.ray, "write_fragments", write_and_die_once)
    dataset = pilum.ray.write_pilum(ray.data.from_arrow([orders(100), orders(100, 100)]), uri)
    assert len(list((uri / "data").iterdir())) > len(dataset.data_files())
    assert (dataset.version, sorted(ids(dataset, None))) == (1, list(range(200)))


def test_a_write_that_fails_commits_nothing(ray, uri):
    dataset = pilum.write_dataset(pa.table({"id": [1]}), uri)
    rows = ray.data.from_arrow([pa.table({"id": [2]}), pa.table({"other": [3]})])
    with pytest.raises(Exception, match="other"):
        pilum.ray.write_pilum(rows, dataset, mode="append")
    assert dataset.latest_version == 1


def test_a_write_of_no_rows_makes_an_empty_dataset(ray, uri):
    dataset = pilum.ray.write_pilum(ray.data.from_arrow(orders(0)), uri)
    assert (dataset.count_rows(), dataset.schema) == (0, orders(0).schema)


def test_workers_build_an_index_in_one_commit(ray, uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=100, auto_optimize=False)
    pilum.ray.create_index(dataset, "id", "BTREE", num_tasks=2)
    [index] = dataset.describe_indices()
    assert (dataset.version, index.num_segments, index.num_unindexed_rows) == (2, 2, 0)
    assert ids(dataset, "id IN (5, 395)", **BY_INDEX) == [5, 395]
    assert searched(dataset, "id = 5", **BY_INDEX) == ["id_idx"]


def test_workers_build_a_vector_index_with_its_name_and_metric(ray, uri):
    dataset = pilum.write_dataset({"v": pa.array([[row, 1] for row in range(50)], pa.list_(pa.float32(), 2))}, uri)
    pilum.ray.create_index(dataset, "v", "IVF_SQ", metric="dot", name="near", ray_remote_args={"max_retries": 0})
    [index] = dataset.describe_indices()
    assert (index.name, index.details["metric"], index.num_unindexed_rows) == ("near", "dot", 0)


def test_a_lookup_is_one_task(ray, uri):
    dataset = pilum.write_dataset(orders(20_000), uri, max_rows_per_file=2000)
    dataset.create_scalar_index("code", "BTREE")
    assert len(pilum.ray._Source(dataset, None, "code = 77", None).get_read_tasks(8)) == 1
    assert pilum.ray.read_pilum(dataset, ["code"], "code = 77").take_all() == [{"code": 77}]


def test_counts_and_limits_leave_out_deleted_rows(ray, uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=100)
    dataset.create_scalar_index("code", "BTREE")
    dataset.delete("code < 50")
    rows = pilum.ray.read_pilum(dataset, ["code"], "code < 60")
    assert (rows.count(), len(rows.limit(7).take_all())) == (10, 7)


def test_workers_compact_in_one_commit_that_keeps_the_index(ray, uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=50, auto_optimize=False)
    dataset.create_scalar_index("id", "BTREE")
    dataset.delete("id = 6")
    before = dataset.to_table()
    metrics = pilum.ray.compact_files(dataset, target_rows_per_fragment=200)
    assert (dataset.version, metrics.fragments_removed, metrics.fragments_added) == (4, 8, 2)
    assert (dataset.to_table(), dataset.describe_indices()[0].num_unindexed_rows) == (before, 0)
    assert ids(dataset, "id IN (5, 6, 395)", **BY_INDEX) == [5, 395]


def test_the_example_of_the_manual_runs(ray, tmp_path, monkeypatch):
    page = Path(__file__).resolve().parents[2] / "docs" / "integrations.md"
    [example] = re.findall(r"^```py\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    monkeypatch.chdir(tmp_path)
    pilum.write_dataset({"id": [1, 2], "amount": [100, 300]}, "orders")
    exec(example, {})
    copy = pilum.dataset("large-orders")
    assert (ids(copy, None), searched(copy, "id = 2", **BY_INDEX)) == ([2], ["id_idx"])
