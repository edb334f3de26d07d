"""Vector search, with NumPy as the judge."""

import numpy as np
import pilum
import pyarrow as pa
import pytest

DIMENSIONS = 16
METRICS = ["l2", "cosine", "dot"]
KINDS = ["IVF_SQ", "IVF_RQ", "IVF_PQ", "IVF_FLAT"]
CENTRES = np.random.default_rng(0).normal(size=(20, DIMENSIONS)) * 1.5


def clustered(rows, seed):
    """Vectors around `CENTRES`: that of row `n` is near centre `n % 20`."""
    noise = np.random.default_rng(seed).normal(size=(rows, DIMENSIONS))
    return (CENTRES[np.arange(rows) % len(CENTRES)] + noise).astype(np.float32)


VECTORS, QUERIES = clustered(4000, 1), clustered(20, 2)


def table_of(vectors, start=0):
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": np.arange(start, start + len(vectors)), "v": column})


def distances(vectors, query, metric="l2"):
    vectors, query = vectors.astype(np.float64), query.astype(np.float64)
    if metric == "l2":
        return ((vectors - query) ** 2).sum(axis=1)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query) if metric == "cosine" else 1
    return 1 - vectors @ query / lengths


def truth(vectors, query, k=10, metric="l2", among=None):
    among = np.arange(len(vectors)) if among is None else among
    return among[np.argsort(distances(vectors[among], query, metric), kind="stable")[:k]].tolist()


def search(dataset, q=QUERIES[0], where=None, scan=None, **nearest):
    options = {"columns": ["id"], **(scan or {})}
    return dataset.scanner(filter=where, nearest={"column": "v", "q": q, **nearest}, **options)


def found(*arguments, **options):
    return search(*arguments, **options).to_table()["id"].to_pylist()


def recall(dataset, vectors, queries=QUERIES, metric="l2", where=None, among=None):
    """Also asserts that each query gets ten different rows that pass, in order, with their true distances."""
    result = search(dataset, queries, where).to_table()
    ids, given = (result[name].to_numpy().reshape(len(queries), 10) for name in ["id", "_distance"])
    hits = 0
    for query, row_ids, row_distances in zip(queries, ids, given, strict=True):
        assert len(set(row_ids)) == 10
        assert among is None or np.isin(row_ids, among).all()
        assert (np.diff(row_distances) >= 0).all()
        np.testing.assert_allclose(row_distances, distances(vectors[row_ids], query, metric), rtol=1e-4, atol=1e-4)
        hits += np.isin(row_ids, truth(vectors, query, 10, metric, among)).sum()
    return hits / ids.size


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    dataset = pilum.write_dataset(table_of(VECTORS), tmp_path_factory.mktemp("indexed") / "d", max_rows_per_file=1500)
    dataset.create_index("v", "IVF_SQ")
    return dataset


@pytest.mark.parametrize("metric", METRICS)
def test_without_an_index_the_search_is_exact(make_dataset, metric):
    dataset = make_dataset(table_of(VECTORS[:600]), rows_per_file=250)
    result = search(dataset, metric=metric, k=7, scan={"columns": None}).to_table()
    wanted = truth(VECTORS[:600], QUERIES[0], 7, metric)
    assert result.column_names == ["id", "v", "_distance"]
    assert result["id"].to_pylist() == wanted
    assert result["v"].to_pylist() == VECTORS[wanted].tolist()
    np.testing.assert_allclose(result["_distance"], distances(VECTORS[wanted], QUERIES[0], metric), atol=1e-4)


@pytest.mark.parametrize("item", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", ["fixed", "plain", "large"])
def test_every_list_of_floats_is_searched_and_indexed(make_dataset, shape, item):
    vectors = VECTORS[:1200].astype(item)
    table, item = table_of(vectors), pa.from_numpy_dtype(item)
    lists = {"fixed": pa.list_(item, DIMENSIONS), "plain": pa.list_(item), "large": pa.large_list(item)}
    dataset = make_dataset(table.set_column(1, "v", table["v"].cast(lists[shape])), rows_per_file=700)
    assert found(dataset) == truth(vectors, QUERIES[0])
    dataset.create_index("v", "IVF_SQ", num_partitions=2)
    assert search(dataset).profile()["indexes_used"] == ["v_idx"]
    assert found(dataset, nprobes=2) == truth(vectors, QUERIES[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", METRICS)
def test_the_defaults_reach_their_recall_with_and_without_filters(uri, kind, metric):
    dataset = pilum.write_dataset(table_of(VECTORS), uri)
    dataset.create_index("v", kind, metric)
    rows = np.arange(len(VECTORS))
    # The last filter keeps whole clusters, so half of the queries are far from every row that passes.
    for where, passing in [(None, rows >= 0), ("id % 3 = 0", rows % 3 == 0), ("id % 20 < 10", rows % 20 < 10)]:
        assert search(dataset, where=where).profile()["indexes_used"] == ["v_idx"]
        assert recall(dataset, VECTORS, metric=metric, where=where, among=rows[passing]) >= 0.95, where


def test_the_defaults_reach_their_recall_for_queries_unlike_the_data(indexed):
    queries = (np.random.default_rng(4).normal(size=(50, DIMENSIONS)) * 1.8).astype(np.float32)
    assert recall(indexed, VECTORS, queries) >= 0.95


def test_a_batch_gives_each_query_what_it_would_get_alone(indexed):
    result = search(indexed, QUERIES[:3], k=4).to_table()
    assert result.column_names == ["query_index", "id", "_distance"]
    assert result["query_index"].to_pylist() == [0] * 4 + [1] * 4 + [2] * 4
    assert result["id"].to_pylist() == [row for query in QUERIES[:3] for row in found(indexed, query, k=4)]


def test_limit_and_offset_count_within_each_query(indexed):
    wanted = [row for query in QUERIES[:2] for row in found(indexed, query)[3:5]]
    assert found(indexed, QUERIES[:2], scan={"offset": 3, "limit": 2}) == wanted


@pytest.mark.parametrize("passing", [0, 3, 500])
def test_few_passing_rows_are_searched_exactly(indexed, passing):
    scanner = search(indexed, where=f"id < {passing}")
    assert scanner.to_table()["id"].to_pylist() == truth(VECTORS, QUERIES[0], among=np.arange(passing))
    assert scanner.count_rows() == min(passing, 10)
    assert scanner.profile()["indexes_used"] == []
    assert f"exact search of {passing} rows" in scanner.explain_plan()


def test_the_probe_widens_until_k_rows_pass(indexed):
    scanner = search(indexed, where="id % 20 >= 10", nprobes=1, k=100)
    assert "probe v_idx for 2000 rows" in scanner.explain_plan()
    assert [row % 20 >= 10 for row in scanner.to_table()["id"].to_pylist()] == [True] * 100


def test_without_prefilter_the_filter_thins_the_k_nearest(indexed):
    scanner = search(indexed, where="id % 3 = 0", scan={"prefilter": False})
    assert scanner.to_table()["id"].to_pylist() == [row for row in found(indexed) if row % 3 == 0]
    assert "filtered afterwards" in scanner.explain_plan()


@pytest.mark.parametrize(
    ("options", "reason"), [({"metric": "dot"}, "no index has this metric"), ({"use_index": False}, "turned off")]
)
def test_an_index_that_is_not_wanted_is_passed_over(indexed, options, reason):
    scanner = search(indexed, **options)
    assert scanner.to_table()["id"].to_pylist() == truth(VECTORS, QUERIES[0], metric=options.get("metric", "l2"))
    assert scanner.profile()["indexes_used"] == []
    assert reason in scanner.explain_plan()


def test_the_filter_uses_its_own_indexes(uri):
    dataset = pilum.write_dataset(table_of(VECTORS), uri)
    dataset.create_scalar_index("id", "BTREE")
    scanner = search(dataset, where="id IN (5, 900, 3000)", scan={"use_scalar_index": "always"})
    assert scanner.to_table()["id"].to_pylist() == truth(VECTORS, QUERIES[0], among=np.array([5, 900, 3000]))
    assert scanner.profile()["indexes_used"] == ["id_idx"]


@pytest.mark.parametrize("metric", METRICS)
def test_null_and_nan_vectors_are_never_neighbours(make_dataset, metric):
    rest = [1.0] * (DIMENSIONS - 1)
    bad = [None, [], [float("nan"), *rest], [float("inf"), *rest], [None, *rest]]
    bad += [[0.0] * DIMENSIONS] if metric == "cosine" else []
    rows = [bad[row // 3 % len(bad)] if row % 3 == 0 else VECTORS[row].tolist() for row in range(1500)]
    dataset = make_dataset(pa.table({"id": range(1500), "v": pa.array(rows, pa.list_(pa.float32()))}))
    good = np.flatnonzero(np.arange(1500) % 3)
    assert sorted(found(dataset, metric=metric, k=1500)) == good.tolist()
    dataset.create_index("v", "IVF_SQ", metric, 2)
    assert search(dataset).profile()["indexes_used"] == ["v_idx"]
    assert found(dataset, nprobes=2) == truth(VECTORS, QUERIES[0], metric=metric, among=good)
    dataset.validate()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [0, 1, 2, 40])
def test_a_tiny_table_gets_a_working_index(uri, kind, rows):
    dataset = pilum.write_dataset(table_of(VECTORS[:rows]), uri)
    dataset.create_index("v", kind, num_partitions=256)
    assert found(dataset) == truth(VECTORS[:rows], QUERIES[0])
    dataset.validate()


@pytest.mark.parametrize(("vector", "wanted"), [(None, 0), ([1.0] * DIMENSIONS, 10)], ids=["null", "equal"])
def test_a_column_of_one_value_gets_a_working_index(uri, vector, wanted):
    column = pa.array([vector] * 1500, pa.list_(pa.float32(), DIMENSIONS))
    dataset = pilum.write_dataset(pa.table({"id": range(1500), "v": column}), uri)
    dataset.create_index("v", "IVF_SQ")
    assert found(dataset) == list(range(wanted))


def test_the_search_stays_right_through_appends_deletes_and_compaction(make_dataset):
    dataset, rows = make_dataset(table_of(VECTORS[:3000]), rows_per_file=1000), np.arange(4000)
    dataset.create_index("v", "IVF_SQ", num_partitions=8)
    dataset = pilum.write_dataset(table_of(VECTORS[3000:], 3000), dataset.uri, mode="append")
    assert recall(dataset, VECTORS) >= 0.95
    dataset.delete("id < 1000 OR id % 7 = 0")
    live = rows[(rows >= 1000) & (rows % 7 != 0)]
    for step in [lambda: None, dataset.optimize.optimize_indices, dataset.optimize.compact_files]:
        step()
        assert search(dataset).profile()["indexes_used"] == ["v_idx"]
        assert recall(dataset, VECTORS, among=live) >= 0.95
    dataset.validate()


def test_an_updated_vector_is_found_at_its_new_place(uri):
    vectors = VECTORS[:1500].copy()
    dataset = pilum.write_dataset(table_of(vectors), uri)
    dataset.create_index("v", "IVF_SQ", num_partitions=2)
    vectors[7] = QUERIES[0]
    dataset.merge_insert("id").when_matched_update_all().execute(table_of(vectors[7:8], 7))
    for query in [QUERIES[0], VECTORS[7]]:
        assert found(dataset, query, nprobes=2) == truth(vectors, query)


@pytest.mark.parametrize("item", ["float16", "float32"])
def test_one_vector_costs_about_its_own_bytes(uri, item):
    vectors = np.random.default_rng(3).normal(size=(500, 768)).astype(item)
    dataset = pilum.write_dataset(table_of(vectors), uri)
    dataset.take([0])
    scanner = dataset.scanner(columns=["v"], filter="id = 321")
    assert scanner.to_table()["v"].to_pylist() == [vectors[321].tolist()]
    beside = dataset.scanner(columns=["id"], filter="id = 321").profile()["data_bytes_read"]
    profile = scanner.profile()
    assert profile["data_bytes_read"] - beside <= 2 * max(vectors[321].nbytes, 4096)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"q": [1.0, 2.0]}, "2 values.* 16"),
        ({"q": [[1.0] * 16, [1.0]]}, "1 values"),
        ({"q": []}, "empty"),
        ({"q": [float("nan")] * 16}, "NaN"),
        ({"q": [float("inf")] * 16}, "infinity"),
        ({"q": [0.0] * 16, "metric": "cosine"}, "zero"),
        ({"q": "text"}, "numbers"),
        ({"k": 0}, "k must be"),
        ({"k": 100_001}, "100000"),
        ({"nprobes": 0}, "nprobes"),
        ({"refine_factor": 0}, "refine_factor"),
        ({"metric": "hamming"}, "l2, cosine and dot"),
        ({"column": "id"}, "list of floats"),
        ({"column": "vv"}, "vv"),
        ({"probes": 3}, "nprobes"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause(indexed, options, cause):
    with pytest.raises(pilum.InvalidInputError, match=cause):
        found(indexed, **options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["id", "IVF_SQ"], "id"),
        (["v", "IVF_HNSW_PQ"], "nearest kind is IVF_PQ"),
        (["v", "ivf_hnsw_sq"], "nearest kind is IVF_SQ"),
        (["v", "IVF_SQ", "hamming"], "l2, cosine and dot"),
        (["v", "IVF_SQ", "l2", 0], "num_partitions"),
        (["v", "IVF_SQ"], "one length"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(uri, arguments, cause):
    dataset = pilum.write_dataset(pa.table({"id": [0, 1], "v": [[1.0, 2.0], [1.0]]}), uri)
    with pytest.raises(pilum.InvalidInputError, match=cause):
        dataset.create_index(*arguments)
    assert dataset.describe_indices() == []


def test_lists_of_two_lengths_are_not_searched(uri):
    dataset = pilum.write_dataset(pa.table({"id": [0, 1], "v": [[1.0, 2.0], [1.0]]}), uri)
    with pytest.raises(pilum.InvalidInputError, match="2 values"):
        found(dataset, [1.0, 2.0])
