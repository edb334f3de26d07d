"""Files of a lake table that are adopted as plain ones bring no row that the table does not have.

`test_sync_storage.py` checks the same on S3.
"""

import json
import re
import shutil
from urllib.parse import quote

import iceberg_tables
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import HandMade, append, read_by_deltalake
from deltalake import DeltaTable
from iceberg_tables import ID, HandTable
from pilum import InvalidInputError, NotFoundError, SourceWarning
from support import ids

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


def put(path, *keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": keys}), path)
    return path


def keys(ds):
    return sorted(ids(ds, None))


def link_to(target, link):
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(target)
    return link


def assert_refused(source, uri, root):
    """Asserts that no mode adopts `source`, and that the error names the `root` to adopt."""
    for mode in ("create", "sync"):
        with pytest.raises(InvalidInputError, match=f"table at {re.escape(str(root))}.*root"):
            pilum.adopt(source, uri, mode)
    assert not list(uri.glob("_versions/*"))


# Delta


@pytest.fixture
def delta(tmp_path):
    """A table with the ids 0 and 1 in `day=1`, and 2 and 3 in `day=2`."""
    append(root := tmp_path / "lake/table", {"id": range(4), "day": [1, 1, 2, 2]}, partition_by=["day"])
    return root


def live_files(root):
    return sorted(DeltaTable(root).file_uris())


WAYS_IN = {
    "partition": lambda root: root / "day=1",
    "glob of files": lambda root: root / "*/*.parquet",
    "deep glob": lambda root: root / "**/*.parquet",
    "glob of folders": lambda root: root / "day=*",
    "list of folders": lambda root: [root / "day=2", root / "day=1"],
    "folder above": lambda root: root.parent,
    "glob of roots": lambda root: root.parent / "t*",
    "roundabout path": lambda root: root / "day=2/../day=1",
    "link to a partition": lambda root: link_to(root / "day=1", root.parent.with_name("link")),
    "through a link to the root": lambda root: link_to(root, root.parent.with_name("link")) / "day=1",
    "folder with a link": lambda root: link_to(root / "day=1", root.parent.with_name("links") / "a").parent,
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_dead_file_of_a_delta_table_is_refused(delta, uri, way):
    DeltaTable(delta).delete("id = 0")
    with pytest.raises(InvalidInputError, match=r"is dead or uncommitted in the Delta table at .*adopt that root"):
        pilum.adopt(WAYS_IN[way](delta), uri)


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_delta_table_with_no_dead_file_can_be_adopted_as_plain_files(delta, uri, way):
    ds = pilum.adopt(WAYS_IN[way](delta), uri)
    assert keys(ds) in ([0, 1], [0, 1, 2, 3])
    assert ds.source.format == "parquet"


def test_an_uncommitted_file_of_a_delta_table_is_refused(delta, uri):
    put(delta / "day=1/part-crashed.parquet", 9)
    assert_refused(delta / "day=1", uri, delta)


def test_a_partition_with_no_dead_file_works_beside_one_that_has(delta, uri):
    DeltaTable(delta).delete("id = 0")
    assert keys(pilum.adopt(delta / "day=2", uri)) == [2, 3]


def test_a_synced_partition_is_refused_from_its_first_dead_file_until_a_vacuum(delta, uri):
    ds = pilum.adopt(delta / "day=1", uri)
    append(delta, {"id": [4], "day": [1]})
    ds.sync()
    assert keys(ds) == [0, 1, 4]

    DeltaTable(delta).delete("id = 0")
    for attempt in (ds.sync, lambda: pilum.dataset(uri, fresh=True), lambda: ds.sync(discard_edits=True)):
        with pytest.raises(InvalidInputError, match="dead"):
            attempt()
    DeltaTable(delta).vacuum(0, dry_run=False, enforce_retention_duration=False)
    ds.sync()
    assert keys(ds) == [1, 4]


def test_a_dataset_of_a_tables_files_follows_its_root_after_an_overwrite(delta, uri):
    ds = pilum.adopt(delta / "*/*.parquet", uri)
    DeltaTable(delta).delete("id = 0")
    with pytest.raises(InvalidInputError, match="overwrite"):
        ds.sync(delta)
    pilum.adopt(delta, ds, "overwrite")
    assert (ds.source.format, keys(ds)) == ("delta", [1, 2, 3])


def test_a_link_to_a_root_is_that_table(delta, uri, tmp_path):
    DeltaTable(delta).delete("id = 0")
    assert keys(pilum.adopt(link_to(delta, tmp_path / "link"), uri)) == [1, 2, 3]


def test_a_root_is_not_adopted_beside_other_sources(delta, uri, tmp_path):
    assert_refused([delta, put(tmp_path / "other.parquet", 9)], uri, delta)


@pytest.mark.parametrize(
    "sync", [pilum.Dataset.sync, lambda ds, at: pilum.adopt(at, ds, "sync")], ids=["sync", "adopt"]
)
def test_a_list_of_live_files_follows_the_table(delta, uri, sync):
    ds = pilum.adopt(live_files(delta), uri)
    changes = [
        lambda: append(delta, {"id": [4, 5], "day": [1, 2]}),
        lambda: DeltaTable(delta).optimize.compact(),
        lambda: DeltaTable(delta).update({"id": "id + 10"}),
        lambda: DeltaTable(delta).delete("day = 2"),
        lambda: DeltaTable(delta).restore(1),
    ]
    for change in changes:
        change()
        sync(ds, live_files(delta))
        assert keys(ds) == sorted(read_by_deltalake(delta)["id"].to_pylist())


def test_live_files_that_are_synced_one_by_one_add_up(delta, uri):
    for file in live_files(delta):
        ds = pilum.adopt(file, uri, "sync")
    assert keys(ds) == [0, 1, 2, 3]


def test_a_list_of_an_older_versions_files_works_with_a_warning(delta, uri):
    files = live_files(delta)
    DeltaTable(delta).delete("id = 0")
    with pytest.warns(SourceWarning, match="not a live file of the Delta table"):
        assert keys(pilum.adopt(files, uri)) == [0, 1, 2, 3]


def test_a_log_that_cannot_be_read_refuses_a_folder_and_warns_of_a_list(tmp_path, uri):
    file = put(tmp_path / "table/day=1/a.parquet", 1)
    (tmp_path / "table/_delta_log").mkdir()
    (tmp_path / "table/_delta_log/00000000000000000000.json").write_text("{}")
    with pytest.raises(InvalidInputError, match=r"some may be dead.*list"):
        pilum.adopt(file.parent, uri)
    with pytest.warns(SourceWarning, match="may have deleted rows"):
        assert keys(pilum.adopt([file], uri)) == [1]


@pytest.fixture
def vectored(tmp_path):
    """A Delta table in which a deletion vector hides the id 0 of `a b/0.parquet`."""
    table = HandMade(tmp_path / "table", {"id": pa.int64()})
    first = table.append({"id": [0, 1]}, name="a b/0.parquet")
    table.append({"id": [2, 3]}, name="a b/1.parquet")
    table.set_deleted({first: [0]})
    return table


@pytest.mark.parametrize(
    "source", ["a b", "a b/*.parquet", "a b/0.parquet", ["a b/1.parquet", "a b/0.parquet"]], ids=str
)
def test_a_file_with_a_deletion_vector_is_refused(vectored, uri, source):
    root = vectored.root
    assert_refused(root / source if isinstance(source, str) else [root / name for name in source], uri, root)


def test_a_link_to_a_file_with_a_deletion_vector_is_refused(vectored, uri, tmp_path):
    assert_refused([link_to(vectored.root / "a b/0.parquet", tmp_path / "link.parquet")], uri, vectored.root)


def test_a_listed_file_is_refused_from_when_it_gets_a_deletion_vector(vectored, uri):
    ds = pilum.adopt([vectored.root / "a b/1.parquet"], uri)
    assert keys(ds) == [2, 3]
    vectored.set_deleted({quote("a b/1.parquet"): [1]})
    with pytest.raises(InvalidInputError, match="deletion vectors"):
        ds.sync()


# Iceberg


@pytest.fixture
def iceberg(tmp_path):
    """A PyIceberg table with the ids 0 and 1 in one file, and 2 and 3 in another."""
    table = iceberg_tables.create(tmp_path / "warehouse", pa.table({"id": [0]}))
    for part in ([0, 1], [2, 3]):
        table.append(pa.table({"id": part}))
    return table


@pytest.mark.parametrize("source", ["data", "data/*.parquet", "**/*.parquet", "../*/data"])
def test_an_iceberg_tables_data_works_until_a_file_is_dead(iceberg, uri, source):
    root = iceberg_tables.root_of(iceberg)
    assert keys(pilum.adopt(root / source, uri.with_name("before"))) == [0, 1, 2, 3]
    iceberg.delete("id = 0")
    assert_refused(root / source, uri, root)


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree, link_to], ids=["moved", "copied", "linked"])
def test_an_iceberg_table_is_guarded_wherever_it_is(iceberg, uri, tmp_path, carry):
    carry(iceberg_tables.root_of(iceberg), root := tmp_path / "elsewhere")
    assert keys(pilum.adopt(root / "data", uri.with_name("before"))) == [0, 1, 2, 3]
    put(root / "data/crashed.parquet", 9)
    with pytest.raises(InvalidInputError, match=r"crashed\.parquet is dead or uncommitted"):
        pilum.adopt(root / "data", uri)


def test_a_list_of_an_iceberg_tables_live_files_follows_it(iceberg, uri):
    def files():
        return [task.file.file_path for task in iceberg.scan().plan_files()]

    pilum.adopt(files(), uri)
    iceberg.delete("id = 0 OR id = 2")
    assert keys(pilum.adopt(files(), uri, "sync")) == [1, 3]


DELETES = {
    "positions": lambda table, file: [table.positions({file: [0]})],
    "equalities": lambda table, file: [table.equalities([1], {"id": [0]})],
    "vectors": lambda table, file: table.vectors({file: [0]}),
}


@pytest.mark.parametrize("kind", DELETES)
def test_an_iceberg_file_with_deleted_rows_is_refused_and_one_without_is_not(tmp_path, uri, kind):
    table = HandTable(tmp_path / "table", ID, version=3 if kind == "vectors" else 2)
    first, second = table.append({"id": [0, 1]}), table.append({"id": [2, 3]})
    table.commit(*DELETES[kind](table, first))
    for source in ([first.path.removeprefix("file:")], table.root / "data", table.root / "data/*.parquet"):
        assert_refused(source, uri, table.root)
    assert keys(pilum.adopt([second.path.removeprefix("file:")], uri)) == [2, 3]


def test_a_folder_named_metadata_makes_no_table(tmp_path, uri):
    put(tmp_path / "lake/metadata/a.parquet", 0)
    put(tmp_path / "lake/data/a.parquet", 1)
    assert keys(pilum.adopt(tmp_path / "lake", uri)) == [0, 1]


# Spark's structured streaming


def commit(root, batch, *files, action="add"):
    entries = [json.dumps({"path": file.as_uri(), "size": file.stat().st_size, "action": action}) for file in files]
    (root / "_spark_metadata").mkdir(exist_ok=True)
    (root / "_spark_metadata" / str(batch)).write_text("\n".join(["v1", *entries]))


@pytest.fixture
def stream(tmp_path):
    """The ids 0 and 1 are committed, in `day=1` and `day=2`. A failed task has left the id 9 in `day=1`."""
    root = tmp_path / "lake/stream"
    for key in range(2):
        commit(root, key, put(root / f"day={key + 1}/part {key}.parquet", key))
    put(root / "day=1/failed.parquet", 9)
    return root


def test_the_root_of_a_stream_gives_the_files_that_are_committed(stream, uri):
    ds = pilum.adopt(stream, uri)
    assert ds.to_table().to_pydict() == {"id": [0, 1], "day": [1, 2]}
    file = put(stream / "day=2/part 2.parquet", 2)
    (stream / "day=2/being written.parquet").write_bytes(b"PAR1")
    ds.sync()
    assert ds.version == 1
    commit(stream, 2, file)
    assert keys(pilum.dataset(uri, fresh=True)) == [0, 1, 2]
    ds.sync()
    assert keys(ds) == [0, 1, 2]


def test_a_compacted_batch_stands_for_those_before_it(stream, uri):
    commit(stream, "9.compact", stream / "day=2/part 1.parquet")
    commit(stream, 10, put(stream / "day=2/part 2.parquet", 2))
    (stream / "_spark_metadata/.11.4f2a.tmp").write_text("v")
    (stream / "_spark_metadata/.10.crc").write_bytes(b"crc\xff")
    assert keys(pilum.adopt(stream, uri)) == [1, 2]


@pytest.mark.parametrize(
    "retire",
    [
        lambda root: commit(root, 2, root / "day=1/part 0.parquet", action="delete"),
        lambda root: commit(root, "9.compact", root / "day=2/part 1.parquet"),
    ],
    ids=["deleted", "expired"],
)
def test_a_file_that_left_a_streams_log_leaves_though_it_is_still_there(stream, uri, retire):
    ds = pilum.adopt(stream, uri)
    retire(stream)
    ds.sync()
    assert keys(ds) == [1]


@pytest.mark.parametrize("carry", [shutil.move, link_to], ids=["moved", "linked"])
def test_a_stream_is_read_wherever_it_is(stream, uri, tmp_path, carry):
    carry(stream, tmp_path / "elsewhere")
    assert keys(pilum.adopt(tmp_path / "elsewhere", uri)) == [0, 1]


@pytest.mark.parametrize("source", ["day=1", "*/*.parquet", ".."])
def test_an_uncommitted_file_of_a_stream_is_refused(stream, uri, source):
    assert_refused(stream / source, uri, stream)


def test_a_part_of_a_stream_that_is_all_committed_works(stream, uri):
    assert keys(pilum.adopt(stream / "day=2", uri)) == [1]


def test_a_listed_file_that_a_stream_has_not_committed_gets_a_warning(stream, uri):
    with pytest.warns(SourceWarning, match="not a live file of the Spark streaming table"):
        assert keys(pilum.adopt([stream / "day=1/failed.parquet"], uri)) == [9]


def test_a_stream_that_has_committed_nothing_has_no_rows_to_adopt(tmp_path, uri):
    put(tmp_path / "stream/a.parquet", 9)
    commit(tmp_path / "stream", 0)
    with pytest.raises(NotFoundError, match="committed"):
        pilum.adopt(tmp_path / "stream", uri)


def test_a_stream_whose_first_batch_is_not_committed_yet_gives_no_rows(tmp_path, uri):
    put(tmp_path / "stream/a.parquet", 9)
    (tmp_path / "stream/_spark_metadata").mkdir()
    with pytest.raises(NotFoundError, match="committed"):
        pilum.adopt(tmp_path / "stream", uri)


@pytest.mark.parametrize("text", ["v2\n", "v1\n{", ""])
def test_a_batch_that_cannot_be_read_is_named(stream, uri, text):
    (stream / "_spark_metadata/2").write_text(text)
    with pytest.raises(pilum.PilumError, match="_spark_metadata/2"):
        pilum.adopt(stream, uri)


# Hudi


@pytest.fixture
def hudi(tmp_path):
    root = put(tmp_path / "lake/table/day=1/a.parquet", 0).parents[1]
    (root / ".hoodie").mkdir()
    (root / ".hoodie/hoodie.properties").write_text("hoodie.table.name=table")
    (root / "day=1/.hoodie_partition_metadata").write_text("partitionDepth=1")
    return root


@pytest.mark.parametrize("source", ["day=1", "*/*.parquet", ".."])
def test_files_inside_a_hudi_table_get_a_warning(hudi, uri, source):
    with pytest.warns(SourceWarning, match="Hudi"):
        assert keys(pilum.adopt(hudi / source, uri)) == [0]


def test_the_root_of_a_hudi_table_is_refused_but_a_list_of_its_files_is_not(hudi, uri):
    with pytest.raises(InvalidInputError, match=r"Hudi.*list"):
        pilum.adopt(hudi, uri)
    assert keys(pilum.adopt([hudi / "day=1/a.parquet"], uri)) == [0]
