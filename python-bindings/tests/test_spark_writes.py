"""Writes, streams and maintenance in Spark."""

import os
from pathlib import Path

import pilum
import pytest
from spark_session import load, session
from support import BY_INDEX, ids, orders, searched


def save(frame, uri, mode="append", **options):
    frame.write.format("pilum").mode(mode).options(**options).save(str(uri))
    return pilum.dataset(uri)


def append(uri, *numbers):
    return pilum.write_dataset({"id": numbers}, uri, mode="append", auto_optimize=False)


def copy_stream(source, target, checkpoint, **options):
    """Runs a stream from one dataset to another until it has caught up."""
    rows = session().readStream.format("pilum").options(**options).load(str(source))
    writer = rows.writeStream.format("pilum").option("checkpointLocation", str(checkpoint))
    query = writer.start(str(target))
    try:
        query.processAllAvailable()
    finally:
        query.stop()
    return pilum.dataset(target)


def test_each_write_is_one_version(uri):
    dataset = save(session().range(0, 100, numPartitions=2), uri, max_rows_per_file=30)
    assert (dataset.version, ids(dataset, None), len(dataset.get_fragments())) == (1, list(range(100)), 4)
    dataset = save(load(uri).filter("id < 2").selectExpr("id", "'a' AS tag"), uri, "overwrite")
    assert (dataset.version, dataset.to_table().to_pydict()) == (2, {"id": [0, 1], "tag": ["a", "a"]})
    dataset = save(session().range(0), uri, "overwrite")
    assert (dataset.version, dataset.count_rows(), dataset.schema.names) == (3, 0, ["id"])


def test_sparks_types_come_back_as_they_were_written(uri):
    values = [
        *("1Y", "0.1F", "1.25BD", "X'00FF'", "DATE '1500-01-01'", "INTERVAL 1 DAY", "array(1, NULL)", "map('a', 1)"),
        *("TIMESTAMP '2024-01-01 01:00:00'", "TIMESTAMP_NTZ '2024-01-01 01:00:00'", "array(named_struct('a', 1))"),
    ]
    columns = [f"if(id = 0, NULL, {value}) AS c{number}" for number, value in enumerate(values)]
    frame = session().range(0, 2, numPartitions=1).selectExpr(*columns)
    save(frame, uri)
    assert load(uri).toArrow().to_pylist() == frame.toArrow().to_pylist()


def test_a_job_that_fails_commits_nothing(uri):
    dataset = append(uri, 1)
    failing = session().range(0, 10, numPartitions=2).selectExpr("if(id = 9, raise_error('stop here'), id) AS id")
    with pytest.raises(Exception, match="stop here"):
        save(failing, uri, "overwrite")
    with pytest.raises(Exception, match="other"):
        save(session().range(1).toDF("other"), uri)
    assert dataset.latest_version == 1


def test_a_task_that_is_retried_adds_no_row_twice(uri, tmp_path):
    failed = str(tmp_path / "failed")

    def fail_once_at_the_end(batches):
        yield from batches
        if not os.path.exists(failed):
            Path(failed).touch()
            raise RuntimeError("try again")

    dataset = save(session().range(0, 30_000, numPartitions=1).mapInArrow(fail_once_at_the_end, "id long"), uri)
    assert os.path.exists(failed)
    assert (dataset.version, ids(dataset, None)) == (1, list(range(30_000)))


def test_a_stream_writes_each_row_once_across_a_restart_and_a_replay(uri, tmp_path):
    target, checkpoint = tmp_path / "target", tmp_path / "checkpoint"
    append(uri, 1, 2, 3).delete("id = 2")
    assert ids(copy_stream(uri, target, checkpoint), None) == [1, 3]

    # As if the driver had died between Pilum's commit and Spark's record of it.
    for record in (checkpoint / "commits").iterdir():
        record.unlink()
    append(uri, 4).optimize.compact_files()
    append(uri, 5)
    assert ids(copy_stream(uri, target, checkpoint), None) == [1, 3, 4, 5]

    since = pilum.dataset(uri).version
    append(uri, 6)
    assert ids(copy_stream(uri, target, tmp_path / "another", since=since), None) == [1, 3, 4, 5, 6]


def test_a_stream_of_new_rows_fails_at_a_delete(uri, tmp_path):
    append(uri, 1, 2).delete("id = 1")
    with pytest.raises(Exception, match="version 2 deleted or updated rows"):
        copy_stream(uri, tmp_path / "target", tmp_path / "checkpoint", since=1)


def test_a_stream_of_the_feed_gives_each_change_once_across_a_restart(uri, tmp_path):
    places = uri, tmp_path / "target", tmp_path / "checkpoint"
    dataset = append(uri, 1, 2)
    copy_stream(*places, readChangeFeed=True)
    dataset.delete("id = 1")
    dataset.update({"id": "20"}, "id = 2")
    append(uri, 3)
    rows = copy_stream(*places, readChangeFeed=True).to_table().to_pylist()
    assert rows[:2] == [{"id": each, "_commit_version": 1, "_change_type": "insert"} for each in (1, 2)]
    assert rows[2:] == [
        row for batch in pilum.dataset(uri).changes(1) for row in batch.select(list(rows[0])).to_pylist()
    ]


def test_a_stream_refuses_a_stored_column_with_a_name_of_the_feed(uri, tmp_path):
    pilum.write_dataset({"id": [1], "_change_type": ["delete"]}, uri)
    with pytest.raises(Exception, match="cannot read a column named '_change_type'"):
        copy_stream(uri, tmp_path / "target", tmp_path / "checkpoint")


def test_a_stream_of_totals_replaces_its_target_and_can_stop_when_it_has_caught_up(uri, tmp_path):
    totals = session().readStream.format("pilum").load(append(uri, 1, 2).uri).selectExpr("sum(id) AS id")
    writer = totals.writeStream.format("pilum").outputMode("complete").trigger(availableNow=True)
    writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
    for wanted in (3, 13):
        writer.start(str(tmp_path / "target")).awaitTermination()
        assert ids(pilum.dataset(tmp_path / "target"), None) == [wanted]
        append(uri, 10)


def test_tasks_build_an_index_and_compact_in_a_commit_each(uri):
    pilum.write_dataset(orders(400), uri, max_rows_per_file=50, auto_optimize=False).delete("id = 6")
    dataset = pilum.spark.create_index(session(), uri, "id", "BTREE", name="by_id")
    assert (dataset.version, dataset.describe_indices()[0].num_segments) == (3, 2)
    metrics = pilum.spark.compact_files(session(), dataset, target_rows_per_fragment=200)
    assert (dataset.version, metrics.fragments_removed, len(dataset.get_fragments())) == (4, 8, 2)
    assert ids(dataset, "id IN (5, 6, 395)", **BY_INDEX) == [5, 395]
    assert searched(dataset, "id = 5", **BY_INDEX) == ["by_id"]
