"""The quantizers of vector indexes, and the model that their segments share."""

import numpy as np
import pilum
import pytest
from test_nearest import KINDS, QUERIES, VECTORS, clustered, distances, found, recall, search, table_of, truth


def index_files(uri):
    return set((uri / "_indices").iterdir())


def model_of(file):
    """The first centroid's bytes. They follow the footer's metric, and the tag and the length of all the centroids."""
    footer = file.read_bytes().rpartition(b"\x12\x02l2")[2]
    return footer[8:64]


@pytest.mark.parametrize("dimensions", [1, 3, 65, 200])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("IVF_RQ", {}), ("IVF_PQ", {"num_bits": 4}), ("IVF_PQ", {"num_bits": 4, "num_sub_vectors": 1})],
)
def test_vectors_of_any_length_reach_their_recall(uri, dimensions, kind, options):
    random = np.random.default_rng(dimensions)
    basis = random.normal(size=(6, dimensions))
    vectors, queries = ((random.normal(size=(rows, 6)) @ basis).astype(np.float32) for rows in (1500, 20))
    dataset = pilum.write_dataset(table_of(vectors), uri)
    dataset.create_index("v", kind, num_partitions=4, **options)

    assert search(dataset, queries[0]).profile()["indexes_used"] == ["v_idx"]
    assert recall(dataset, vectors, queries) >= 0.95


def test_points_closer_together_than_the_steps_of_their_bytes_reach_their_recall(uri):
    random = np.random.default_rng(0)
    vectors, queries = (random.random((rows, 2), np.float32) for rows in (60_000, 20))
    dataset = pilum.write_dataset(table_of(vectors), uri)
    dataset.create_index("v", "IVF_SQ", num_partitions=2)

    assert search(dataset, queries[0]).profile()["indexes_used"] == ["v_idx"]
    assert recall(dataset, vectors, queries) >= 0.95


@pytest.mark.parametrize("kind", ["IVF_SQ", "IVF_RQ", "IVF_PQ"])
def test_vectors_far_from_the_origin_and_from_each_other_reach_their_recall(uri, kind):
    shifts = 1000 + 300 * (np.arange(len(VECTORS)) % 2)[:, None]
    vectors, queries = (VECTORS + shifts).astype(np.float32), (QUERIES + shifts[:20]).astype(np.float32)
    dataset = pilum.write_dataset(table_of(vectors), uri)
    dataset.create_index("v", kind, num_partitions=16)
    assert recall(dataset, vectors, queries) >= 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_equal_vectors_are_all_found(uri, kind):
    dataset = pilum.write_dataset(table_of(np.ones((1500, 5), np.float32)), uri)
    dataset.create_index("v", kind)
    assert search(dataset, [1.0] * 5).to_table()["_distance"].to_pylist() == [0] * 10


def test_a_bit_for_each_value_takes_far_less_room_than_a_byte(tmp_path):
    table, sizes = table_of(np.random.default_rng(0).normal(size=(1200, 256)).astype(np.float32)), {}
    for kind in ["IVF_SQ", "IVF_RQ"]:
        pilum.write_dataset(table, tmp_path / kind).create_index("v", kind, num_partitions=2)
        sizes[kind] = index_files(tmp_path / kind).pop().stat().st_size
    assert sizes["IVF_RQ"] * 5 < sizes["IVF_SQ"]


def test_a_refine_factor_reads_just_that_many_vectors_and_the_default_those_in_doubt(uri):
    dataset = pilum.write_dataset(table_of(VECTORS), uri, page_size=128)
    dataset.create_index("v", "IVF_PQ", num_sub_vectors=8, num_bits=4)

    pages = {
        factor: search(dataset, refine_factor=factor, scan={"columns": []}).profile()["sparse_pages"]
        for factor in (2, None)
    }
    assert pages[2] <= 20 < pages[None] < len(VECTORS) / 8
    assert recall(dataset, VECTORS) >= 0.95


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("IVF_PQ", {"num_sub_vectors": 17}, "17, but its vectors have 16"),
        ("IVF_PQ", {"num_sub_vectors": 0}, "num_sub_vectors must be from 1"),
        ("IVF_PQ", {"num_bits": 6}, "4 or 8"),
        ("IVF_RQ", {"num_bits": 4}, "one bit"),
        ("IVF_SQ", {"num_sub_vectors": 4}, "takes no num_sub_vectors"),
        ("IVF_RQ", {"num_partition": 4}, "takes no num_partition$"),
    ],
)
def test_a_bad_setting_is_refused(uri, kind, options, cause):
    with pytest.raises(pilum.InvalidInputError, match=cause):
        pilum.write_dataset(table_of(VECTORS[:100]), uri).create_index("v", kind, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_later_segments_take_over_the_model(uri, kind):
    dataset = pilum.write_dataset(table_of(VECTORS[:2000]), uri, max_rows_per_file=500)
    dataset.create_index("v", kind, num_partitions=12)
    dataset.insert(table_of(VECTORS[2000:], 2000))
    dataset.optimize.optimize_indices()
    dataset.optimize.compact_files()

    assert len(index_files(uri)) >= 3
    assert len(set(map(model_of, index_files(uri)))) == 1
    assert recall(dataset, VECTORS) >= 0.95
    assert dataset.validate() == []


@pytest.mark.parametrize("cause", ["growth", "drift", "retrain", "purge"])
def test_a_model_is_trained_anew_when_it_must_be(uri, cause):
    dataset = pilum.write_dataset(table_of(VECTORS[:900]), uri)
    dataset.create_index("v", "IVF_RQ")
    [first] = map(model_of, index_files(uri))

    more = {"growth": VECTORS[900:], "drift": VECTORS[900:1800] + 50}.get(cause, VECTORS[900:1800])
    dataset.insert(table_of(more, 900))
    dataset.optimize.optimize_indices(retrain=cause == "retrain")
    if cause == "purge":
        dataset.delete("id = 1799")
        dataset.optimize.purge()

    assert model_of(max(index_files(uri), key=lambda file: file.stat().st_mtime_ns)) != first
    assert found(dataset, more[0])[0] == 900


def test_segments_with_one_model_and_with_another_are_searched_together(uri):
    parts = [clustered(10_000, 5), clustered(10_000, 6), clustered(10_000, 7) + 30]
    dataset = pilum.write_dataset(table_of(parts[0]), uri, auto_optimize=False)
    dataset.create_index("v", "IVF_RQ", num_partitions=16)
    for number, part in enumerate(parts[1:], start=1):
        dataset.insert(table_of(part, 10_000 * number))

    assert (len(index_files(uri)), len(set(map(model_of, index_files(uri))))) == (3, 2)
    vectors, queries = np.concatenate(parts), np.concatenate([QUERIES, QUERIES + 30])
    assert recall(dataset, vectors, queries) >= 0.95
    assert recall(dataset, vectors, queries, where="id % 3 = 1", among=np.arange(1, 30_000, 3)) >= 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_queries_that_share_partitions_get_what_they_would_alone(uri, kind):
    """Vectors with no clusters leave many rows in doubt."""
    random = np.random.default_rng(0)
    vectors, queries = (random.normal(size=(rows, 40)).astype(np.float32) for rows in (4000, 60))
    dataset = pilum.write_dataset(table_of(vectors), uri).create_index("v", kind, num_partitions=32)
    for where, k in [(None, 10), (None, 1), ("id % 3 = 0", 1)]:
        alone = [row for query in queries for row in found(dataset, query, where, k=k)]
        assert found(dataset, queries, where, k=k) == alone


def test_a_batch_reads_each_partition_once(uri):
    pilum.write_dataset(table_of(VECTORS), uri).create_index("v", "IVF_SQ", num_partitions=8)
    batch = search(pilum.dataset(uri), clustered(100, 3), nprobes=8)

    assert batch.profile()["index_bytes_read"] <= index_files(uri).pop().stat().st_size
    assert batch.to_table()["id"].to_pylist()[:10] == truth(VECTORS, clustered(100, 3)[0])


@pytest.mark.parametrize("kind", ["IVF_RQ", "IVF_PQ"])
def test_rows_that_are_too_near_do_not_crowd_out_the_others(uri, kind):
    dataset = pilum.write_dataset(table_of(VECTORS), uri).create_index("v", kind, num_partitions=4)
    hits = 0
    for query in QUERIES[:5]:
        ranked = truth(VECTORS, query, 1210)
        lower = distances(VECTORS[ranked[1199:1201]], query).mean()
        hits += len(set(found(dataset, query, distance_range=(lower, None))) & set(ranked[1200:]))
    assert hits >= 45


def test_a_stray_vector_costs_no_recall(uri):
    vectors = VECTORS.copy()
    vectors[:3] *= 1e7
    assert recall(pilum.write_dataset(table_of(vectors), uri).create_index("v", "IVF_RQ"), vectors) >= 0.97
