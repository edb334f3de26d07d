"""Calls as pylance's users type them."""

import pilum
import pyarrow as pa
import pytest
from pilum import query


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


def test_arguments_that_could_change_a_result_are_refused(ds):
    ds.optimize.compact_files(num_threads=2)
    with pytest.raises(TypeError, match="enable_stable_row_ids"):
        ds.insert({"id": [1]}, enable_stable_row_ids=True)
    with pytest.raises(pilum.InvalidInputError, match="fast_search"):
        ds.to_table(fast_search=True)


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
