"""Every later write obeys a dataset's config. `test_transactions.py` has the edits of metadata."""

from datetime import timedelta

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BY_INDEX, ids, pages
from test_command import run

ROWS = 1000


def rows(start=0, count=ROWS):
    """Rows whose `key` falls as their `id` rises."""
    numbers = range(start, start + count)
    return pa.table({"id": numbers, "key": [-n for n in numbers], "note": [f"the note of row {n}" for n in numbers]})


def upsert(ds, table):
    ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(table)


def commit_parts(ds):
    pilum.commit_fragments([pilum.write_fragments(rows(ROWS), ds.uri)], ds.uri)


# Each writes a file with all the columns.
WRITES = {
    "append": lambda ds: ds.insert(rows(ROWS)),
    "append by path": lambda ds: pilum.write_dataset(rows(ROWS), ds.uri, mode="append"),
    "overwrite": lambda ds: pilum.write_dataset(rows(ROWS), ds.uri, mode="overwrite"),
    "parts": commit_parts,
    "update": lambda ds: ds.update({"id": "id + 1"}),
    "merge": lambda ds: upsert(ds, rows(ROWS // 2)),
    "compaction": lambda ds: ds.optimize.compact_files(rewrite_all=True),
}
ALL_WRITES = {**WRITES, "new column": lambda ds: ds.add_columns({"remark": "note"})}


def written_by(write, uri, config):
    """The files that `write` adds to a dataset after that has got `config`."""
    pilum.write_dataset(rows(), uri).update_config(config)
    before = set(uri.glob("data/*"))
    write(pilum.dataset(uri))
    new = set(uri.glob("data/*")) - before
    assert new
    return sorted(new)


def codecs(files):
    groups = [footer.row_group(n) for footer in map(pq.read_metadata, files) for n in range(footer.num_row_groups)]
    return {group.column(n).compression for group in groups for n in range(group.num_columns)}


def versions(ds):
    return [version["version"] for version in ds.versions()]


@pytest.mark.parametrize("write", ALL_WRITES)
@pytest.mark.parametrize(("value", "codec"), [("zstd", "ZSTD"), ("snappy", "SNAPPY"), ("none", "UNCOMPRESSED")])
def test_every_write_obeys_the_compression(uri, write, value, codec):
    assert codecs(written_by(ALL_WRITES[write], uri, {"compression": value})) == {codec}


@pytest.mark.parametrize("write", ALL_WRITES)
def test_every_write_obeys_the_page_size(tmp_path, write):
    def pages_at(size):
        files = written_by(ALL_WRITES[write], tmp_path / size, {"page_size": size})
        return pages(pilum.adopt(files, tmp_path / f"new at {size}"))

    assert pages_at("256") > 4 * pages_at("64KiB")


@pytest.mark.parametrize("write", WRITES)
def test_every_write_obeys_the_clustering(uri, write):
    for file in written_by(WRITES[write], uri, {"cluster_by": "key"}):
        keys = pq.read_table(file)["key"].to_pylist()
        assert keys == sorted(keys)


def test_upkeep_obeys_the_config(uri):
    ds = pilum.write_dataset(rows(0, 1), uri, config={"compression": "snappy", "cluster_by": "key"})
    for start in range(1, 34):
        ds.insert(rows(start, 1))
    merged = pq.read_table(ds.data_files()[0])["key"].to_pylist()
    assert (len(merged) > 1, merged, codecs(ds.data_files())) == (True, sorted(merged), {"SNAPPY"})


def test_a_stale_handle_obeys_the_latest_config(uri):
    stale = pilum.write_dataset(rows(), uri)
    pilum.dataset(uri).update_config({"compression": "snappy"})
    stale.insert(rows(ROWS))
    assert (codecs(stale.data_files()[1:]), stale.config()) == ({"SNAPPY"}, {"compression": "snappy"})


@pytest.mark.parametrize("value", [["group", "key"], "group,key", "group, key"], ids=str)
def test_clustering_takes_several_columns(uri, value):
    table = rows(0, 4).append_column("group", pa.array([0, 1, 0, 1]))
    assert ids(pilum.write_dataset(table, uri, config={"cluster_by": value}), None) == [2, 0, 3, 1]


def test_clustering_follows_a_rename_and_passes_over_a_dropped_column(uri):
    ds = pilum.write_dataset(rows(0, 2), uri, config={"cluster_by": "key"})
    ds.alter_columns({"path": "key", "name": "rank"})
    ds.insert(rows(2, 2).rename_columns({"key": "rank"}))
    assert ds.config() == {"cluster_by": "rank"}
    ds.drop_columns(["rank"])
    ds.insert(rows(4, 2).drop_columns("key"))
    assert ids(ds, None) == [1, 0, 3, 2, 4, 5]


def test_an_index_stays_true_when_a_compaction_reorders_rows(uri):
    ds = pilum.write_dataset(rows(), uri, max_rows_per_file=300)
    ds.create_scalar_index("id", "BTREE")
    ds.delete("id = 1")
    ds.update_config({"cluster_by": "key"})
    ds.optimize.compact_files()
    assert ids(ds, "id < 4", **BY_INDEX) == [3, 2, 0]


def test_the_arguments_of_a_call_win_for_that_call_alone(uri):
    config = {"cluster_by": "key", "page_size": "256"}
    ds = pilum.write_dataset(rows(), uri, config=config, cluster_by="id", page_size=1 << 16)
    few = pages(ds)
    assert (ids(ds, None)[0], ds.config()) == (0, config)
    ds.optimize.compact_files(rewrite_all=True)
    assert (ids(ds, None)[0], pages(ds) > 4 * few) == (ROWS - 1, True)


def test_no_writer_does_upkeep_while_it_is_off(uri):
    ds = pilum.write_dataset(rows(0, 1), uri, config={"auto_optimize": False, "retention": "0s"})
    ds.create_scalar_index("id", "BTREE")
    for start in range(1, 34):
        ds = pilum.write_dataset(rows(start, 1), uri, mode="append", auto_optimize=True)
    ds.update({"key": "0"}, "id = 0")
    upsert(ds, rows(1, 1))
    assert (len(ds.get_fragments()), ds.describe_indices()[0].num_unindexed_rows, len(versions(ds))) == (34, 34, 37)

    ds.delete_config_keys(["auto_optimize"])
    ds.insert(rows(34, 1))
    assert len(ds.get_fragments()) < 8


@pytest.mark.parametrize("write", ALL_WRITES)
def test_every_write_removes_expired_versions_but_not_tagged_ones(uri, write):
    ds = pilum.write_dataset(rows(), uri)
    ds.tags.create("first", 1)
    ds.update_config({"retention": "0s"})
    ALL_WRITES[write](ds)
    assert versions(pilum.dataset(uri)) == [1, 3]
    assert pilum.dataset(uri, "first").to_table() == rows()


def test_retention_keeps_young_versions(uri):
    ds = pilum.write_dataset(rows(0, 1), uri, config={"retention": timedelta(hours=1)})
    for start in range(1, 4):
        ds.insert(rows(start, 1))
    assert versions(ds) == [1, 2, 3, 4]


def test_retention_removes_replaced_files_but_no_adopted_one(uri, tmp_path):
    pq.write_table(rows(), tmp_path / "source.parquet")
    ds = pilum.adopt(tmp_path / "source.parquet", uri, config={"retention": "0s"})
    for _ in range(3):
        ds.update({"id": "id + 1"})
    assert (len(list(uri.glob("data/*"))), pq.read_table(tmp_path / "source.parquet")) == (1, rows())


def test_a_writer_with_upkeep_off_removes_no_version(uri):
    ds = pilum.write_dataset(rows(), uri, config={"retention": "0s"}, auto_optimize=False)
    ds.insert(rows(ROWS))
    assert versions(ds) == [1, 2]


def test_keys_are_set_removed_and_replaced_in_a_version_each_and_rewrite_no_file(uri):
    ds = pilum.write_dataset(rows(), uri)
    files = ds.data_files()
    first = {"page_size": "512", "auto_optimize": "false", "team.owner": "é😀", "team.note": ""}
    assert ds.update_config(first | {"page_size": 512, "auto_optimize": False}) == first
    ds.update_config({"page_size": None, "never.set": None})
    ds.delete_config_keys(["auto_optimize", "team.note"])
    ds.update_config({"compression": "zstd"}, replace=True)
    assert [pilum.dataset(uri, version).config() for version in (1, 2, 4, 5)] == [
        {},
        first,
        {"team.owner": "é😀"},
        {"compression": "zstd"},
    ]
    assert ds.data_files() == files


def test_rivals_that_set_other_keys_keep_both(uri):
    ds = pilum.write_dataset(rows(), uri)
    pilum.dataset(uri).update_config({"a.b": "1"})
    assert ds.update_config({"c.d": "2"}) == {"a.b": "1", "c.d": "2"}


def test_a_write_an_adoption_and_a_commit_of_parts_add_keys_with_their_rows(uri, tmp_path):
    pq.write_table(rows(ROWS), tmp_path / "source.parquet")
    pilum.write_dataset(rows(), uri, config={"by.write": "1"})
    pilum.adopt(tmp_path / "source.parquet", uri, "append", config={"by.adoption": "2"})
    part = pilum.write_fragments(rows(2 * ROWS), uri, config={"compression": "snappy"})
    ds = pilum.commit_fragments([part], uri, config={"by.commit": "3"})
    assert (ds.version, ds.config()) == (3, {"by.write": "1", "by.adoption": "2", "by.commit": "3"})
    assert codecs(ds.data_files()[2:]) == {"SNAPPY"}


def test_the_config_stays_through_an_overwrite_and_a_restore(uri, tmp_path):
    pq.write_table(pa.table({"other": [1]}), tmp_path / "source.parquet")
    ds = pilum.write_dataset(rows(), uri, config={"old.key": "1"})
    config = ds.update_config({"compression": "snappy", "cluster_by": "key"}, replace=True)
    assert pilum.write_dataset({"other": [1]}, uri, mode="overwrite").config() == config
    assert pilum.adopt(tmp_path / "source.parquet", uri, "overwrite").config() == config
    pilum.dataset(uri, 1).restore()
    assert pilum.dataset(uri).config() == config


def test_an_overwrite_keeps_the_datasets_metadata_and_takes_the_rest_from_its_data(uri):
    ds = pilum.write_dataset(rows(), uri)
    ds.update_metadata({"of": "dataset"})
    ds.update_schema_metadata({"of": "schema"})
    ds.update_field_metadata({"id": {"of": "field"}})
    ds.insert(rows().replace_schema_metadata({"from": "data"}), mode="overwrite")
    assert (ds.metadata, ds.schema_metadata) == ({"of": "dataset"}, {"from": "data"})
    assert not ds.schema.field("id").metadata


def test_other_engines_see_edited_metadata_in_later_files_alone(uri):
    ds = pilum.write_dataset(rows(), uri)
    ds.update_schema_metadata({"of": "schema"})
    ds.update_field_metadata({"id": {"of": "field"}})
    ds.insert(rows(ROWS))
    earlier, later = map(pq.read_schema, ds.data_files())
    assert (later.metadata[b"of"], later.field("id").metadata[b"of"]) == (b"schema", b"field")
    assert b"of" not in (earlier.metadata or {})


def test_edited_metadata_outlives_a_sync(uri, tmp_path):
    (lake := tmp_path / "lake").mkdir()
    pq.write_table(rows(), lake / "a.parquet")
    ds = pilum.adopt(lake, uri)
    ds.update_schema_metadata({"of": "schema"})
    ds.update_field_metadata({"id": {"of": "field"}})
    pq.write_table(pa.table({"id": [ROWS], "new": [1]}), lake / "b.parquet")
    ds.sync()
    assert (ds.schema_metadata, ds.schema.field("id").metadata) == ({"of": "schema"}, {b"of": b"field"})


BAD = [
    ("page_sise", "512"),
    ("", "1"),
    ("page_size", 63),
    ("page_size", "257MiB"),
    ("page_size", -1),
    ("page_size", "large"),
    ("compression", "gzip"),
    ("geoparquet", "3.0"),
    ("cluster_by", "kye"),
    ("auto_optimize", "maybe"),
    ("retention", "7"),
    ("retention", "-1d"),
    ("retention", "1y"),
    ("retention", timedelta(days=-1)),
    ("retention", f"{10**30}w"),
    ("team.owner", b"bytes"),
]


@pytest.mark.parametrize(("key", "value"), BAD, ids=str)
def test_a_bad_key_or_value_commits_nothing(uri, tmp_path, key, value):
    ds = pilum.write_dataset(rows(0, 1), uri)
    config = {"good.key": "1", key: value}
    for attempt in (
        lambda: ds.update_config(config),
        lambda: ds.insert(rows(1, 1), config=config),
        lambda: pilum.write_fragments(rows(1, 1), uri, config=config),
        lambda: pilum.adopt(ds.data_files(), tmp_path / "other", config=config),
    ):
        with pytest.raises(pilum.InvalidInputError):
            attempt()
    assert (ds.latest_version, len(list(uri.glob("data/*"))), list(tmp_path.glob("other/_versions/*"))) == (1, 1, [])


def test_the_command_edits_and_lists_the_config(uri):
    pilum.write_dataset(rows(), uri, config={"retention": "7d"})
    listed = run("config", uri, "--set", "compression=zstd", "--set", "team.rule=a=b", "--unset", "retention")
    assert pilum.dataset(uri, 2).config() == {"compression": "zstd", "team.rule": "a=b"}
    assert ("zstd" in listed, "7d" in listed, run("config", uri)) == (True, False, listed)
    assert "compression" in run("config", uri, "--set", "compresion=zstd", status=1)
    assert pilum.dataset(uri).version == 2


def test_zstd_gives_longer_pages_only_to_the_columns_that_they_shrink(tmp_path):
    random = np.random.default_rng(0)
    words = [random.bytes(6).hex() for _ in range(300)]
    table = pa.table({"text": [" ".join(random.choice(words, 5)) for _ in range(4000)], "noise": random.random(4000)})

    def pages(name, **options):
        ds = pilum.write_dataset(table, tmp_path / name, config={"compression": "zstd"}, **options)
        assert ds.to_table() == table
        return [ds.scanner([column]).profile()["dense_pages"] for column in table.column_names]

    (text, noise), (short_text, short_noise) = pages("chosen"), pages("given", page_size=4096)
    assert (text * 3 < short_text, noise) == (True, short_noise)
