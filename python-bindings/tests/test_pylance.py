"""Calls as pylance's users type them."""

import pilum
import pyarrow as pa
import pytest
from pilum import query
from pilum.indices import IndexConfig


@pytest.fixture
def ds():
    vectors = pa.array([[i, 0] for i in range(40)], pa.list_(pa.float32(), 2))
    return pilum.write_dataset(pa.table({"id": range(40), "v": vectors}), "memory://rows", max_rows_per_group=8)


def ids(table):
    return table["id"].to_pylist()


def test_a_limit_sets_the_default_k(ds):
    nearest = {"column": "v", "q": [0, 0]}
    assert ids(ds.to_table(nearest=nearest, limit=20, offset=5)) == list(range(5, 25))
    assert ids(ds.to_table(nearest={**nearest, "k": 2}, limit=20)) == [0, 1]


def test_indexes_are_listed_and_outlive_a_truncation(ds):
    assert not ds.has_index
    assert ds.create_index("v", "IVF_FLAT", num_partitions=1, shuffle_partition_batches=2) is ds
    assert ds.list_indices() == [{"name": "v_idx", "type": "IVF_FLAT", "fields": ["v"]}]
    assert ds.index_statistics("v_idx")["num_indexed_rows"] == 40

    ds.set_primary_key("id")
    before = ds.schema, ds.list_indices()
    ds.truncate_table()
    assert (len(ds), ds.schema, ds.list_indices()) == (0, *before)
    with pytest.raises(pilum.InvalidInputError):
        ds.insert({"id": [1, 1]})


def test_reading(ds):
    assert isinstance(ds, pilum.LanceDataset)
    assert ids(ds.head()) == list(range(10))
    assert (ids(ds.slice(38, 50)), ids(ds.slice(3, 3))) == ([38, 39], [])
    assert "rows=3" in ds.scanner(filter="id < 3", scan_in_order=False, batch_readahead=2).analyze_plan()
    assert ds.head(1, ["id"], with_row_id=True, with_row_address=True).column_names == ["id", "_rowid", "_rowaddr"]
    assert ds.to_table(["_rowid", "id"], "id = 3").to_pylist() == [{"_rowid": 3, "id": 3}]


@pytest.mark.parametrize("placeholder, values", [("$id", {"id": 7}), ("$1", [7])])
def test_sql(ds, placeholder, values):
    built = ds.sql(f"SELECT id FROM t WHERE id = {placeholder}", parameters=values).table_name("t").build()
    assert ids(pa.Table.from_batches(built.to_batch_records())) == [7]


def test_a_dataset_is_opened_by_its_class(ds):
    ds.delete("id > 0")
    assert (len(pilum.LanceDataset(ds.uri)), len(pilum.LanceDataset(ds.uri, version=1))) == (1, 40)


@pytest.mark.parametrize("columns", [["id", "v"], []])
@pytest.mark.parametrize("size", [1, 7, 100])
def test_strict_batches_have_exactly_their_size(ds, columns, size):
    ds.update_schema_metadata({"owner": "me"})
    ds.insert({"id": range(40, 30_000)}, max_rows_per_file=9_999)
    scan = {"columns": columns, "filter": "id % 97 = 0", "batch_size": size}
    batches = list(ds.to_batches(**scan, strict_batch_size=True))
    assert [len(batch) for batch in batches] == [min(size, 310 - start) for start in range(0, 310, size)]
    assert pa.Table.from_batches(batches).equals(ds.to_table(**scan), check_metadata=True)


def test_strict_batches_need_a_size(ds):
    with pytest.raises(pilum.InvalidInputError, match="needs a batch_size"):
        ds.to_batches(strict_batch_size=True)


def test_a_scanner_has_a_head_and_a_frame(ds):
    scanner = ds.scanner(["id"], "id > 3", limit=5, batch_size=2)
    assert [ids(scanner.head(rows)) for rows in (0, 3, 99)] == [[], [4, 5, 6], [4, 5, 6, 7, 8]]
    assert (scanner.to_pandas().shape, scanner.dataset_schema) == ((5, 1), ds.schema)


def test_a_fragment_takes_by_its_own_positions():
    ds = pilum.write_dataset({"id": range(30)}, "memory://", max_rows_per_file=10, auto_optimize=False)
    ds.delete("id IN (3, 11)")
    fragment = ds.get_fragment(1)
    assert (ids(fragment.take([8, 1, 0])), ids(fragment.head(2))) == ([19, 12, 10], [10, 12])
    assert (fragment.schema, ds.get_fragment(3)) == (ds.schema, None)
    with pytest.raises(IndexError, match="the fragment has 9 rows"):
        fragment.take([9])


def test_tuning_changes_no_row(ds):
    before = ds.to_table()
    ds.create_scalar_index("id", IndexConfig("btree", {"zone_size": 4}), train=True)
    ds.update({"id": "id"}, data_storage_version="2.1")
    ds.optimize.compact_files(num_threads=2, compaction_mode="reencode", materialize_deletions=True)
    ds.cleanup_old_versions(delete_concurrency=2, error_if_tagged_old_versions=False)
    assert ds.to_table(fast_search=False, include_deleted_rows=None) == before
    assert ds.take(range(40), io_parallelism=2) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda ds: ds.insert({"id": [1]}, enable_stable_row_ids=True),
        lambda ds: ds.to_table(fast_search=True),
        lambda ds: ds.create_scalar_index("id", "BTREE", train=False),
        lambda ds: ds.optimize.compact_files(materialize_deletions=False),
        lambda ds: ds.cleanup_old_versions(error_if_tagged_old_versions=True),
    ],
)
def test_a_switch_that_would_change_a_result_is_refused(ds, call):
    with pytest.raises(pilum.UnsupportedError, match="works only as"):
        call(ds)
    assert ds.latest_version == 1


def test_other_arguments_are_refused(ds):
    with pytest.raises(TypeError, match="max_bytes_per_file"):
        ds.insert({"id": [1]}, max_bytes_per_file=1)
    with pytest.raises(TypeError, match="conflict_retries"):
        ds.update({"id": "1"}, conflict_retries=0)


def test_a_later_clause_replaces_one_with_no_condition(ds):
    merge = ds.merge_insert("id").use_index(False).when_matched_delete().when_matched_update_all()
    assert (merge.execute(ds.head(1))["num_updated_rows"], len(ds)) == (1, 40)
    with pytest.raises(pilum.InvalidInputError, match="matched"):
        merge.when_matched_fail().execute(ds.head(1))


def test_a_merge_defaults_to_the_key_that_lance_marked(ds):
    ds.update_field_metadata({"id": {"lance-schema:unenforced-primary-key": "true"}})
    assert ds.merge_insert().when_not_matched_insert_all().execute({"id": [0, 50]})["num_inserted_rows"] == 1


def test_a_merge_can_fail_on_a_match(ds):
    merge = ds.merge_insert("id").when_matched_fail().when_not_matched_insert_all()
    with pytest.raises(pilum.PilumError):
        merge.execute({"id": [50, 1]})
    assert (merge.execute({"id": [50]})["num_inserted_rows"], len(ds)) == (1, 41)


def test_a_udf_resumes_from_its_checkpoint(ds, tmp_path):
    starts = []

    @pilum.batch_udf(pa.schema({"copy": pa.int8()}), checkpoint_file=tmp_path / "checkpoint")
    def copy(batch):
        starts.append(batch["id"][0].as_py())
        if starts == [0, 20]:
            raise RuntimeError("interrupted")
        return pa.table({"copy": batch["id"]})

    with pytest.raises(Exception, match="interrupted"):
        ds.add_columns(copy, batch_size=20)
    ds.add_columns(copy, batch_size=20)
    assert starts == [0, 20, 20]
    assert ds.to_table()["copy"].combine_chunks() == pa.array(range(40), pa.int8())


def test_each_write_to_memory_has_its_own_store(ds):
    other = pilum.write_dataset({"id": [1]}, "memory://rows")
    pilum.write_dataset({"id": [2]}, other.uri, mode="append")
    assert (len(pilum.dataset(ds.uri)), len(pilum.dataset(other.uri)), len(other.checkout_version(1))) == (40, 2, 1)


def test_query_types():
    assert query.MultiMatchQuery("a", ["text"]).query_type() is query.FullTextQueryType.MULTI_MATCH
    assert (query.MatchQuery("a", "text") & query.PhraseQuery("a", "text")).query_type().value == "boolean"


@pytest.mark.parametrize(
    "condition",
    [
        "json_array_contains(doc, '$.tags', 'a')",
        "json_array_contains(doc, '$.tags', 1)",
        "json_array_length(doc, '$.tags') = 2",
        "json_extract(doc, '$.user.age') = '35'",
        "json_get_int(json_get(doc, 'user'), 'age') = 35",
        "regexp_match(doc, 'a.e')",
    ],
)
def test_conditions(condition):
    docs = ['{"tags": ["a", 1], "user": {"age": 35}}', '{"tags": []}', None]
    assert ids(pilum.write_dataset({"id": [0, 1, 2], "doc": docs}, "memory://").to_table(filter=condition)) == [0]
