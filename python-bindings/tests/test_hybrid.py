"""Hybrid search fuses the best rows by text and by vector, and a vector search keeps to a range of distances."""

import random

import numpy as np
import pilum
import pyarrow as pa
import pytest
from pilum.errors import InvalidInputError
from text_oracle import FILTERS, Oracle, indexed, notes, words

ROWS, INDEXED_ROWS = 900, 800
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 8)).astype(np.float32)
QUERY = np.linspace(-1, 1, 8, dtype=np.float32)
NEAREST = {"column": "v", "q": QUERY, "k": 10}
DISTANCES = {
    "l2": ((VECTORS - QUERY) ** 2).sum(axis=1),
    "cosine": 1 - VECTORS @ QUERY / np.linalg.norm(VECTORS, axis=1) / np.linalg.norm(QUERY),
    "dot": 1 - VECTORS @ QUERY,
}
TABLE = notes(0, ROWS).append_column("v", pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 8))


def build(uri, kind, metric="l2"):
    """The last rows are in no index."""
    ds = indexed(pilum.write_dataset(TABLE[:INDEXED_ROWS], uri, max_rows_per_file=400))
    if kind:
        ds.create_index("v", kind, metric, 4)
    ds.insert(TABLE[INDEXED_ROWS:])
    return ds


@pytest.fixture(scope="module", params=[None, "IVF_FLAT"])
def ds(request, tmp_path_factory):
    return build(tmp_path_factory.mktemp("hybrid") / "ds", request.param)


def test_each_row_has_the_scores_of_both_sides_and_their_fusion(ds):
    rng, oracle = random.Random(0), Oracle(TABLE.to_pylist())
    for _ in range(25):
        scored, where, k = oracle.random_query(rng), rng.choice(list(FILTERS)), rng.choice([1, 10, 200])
        fusion = rng.choice([{}, {"weights": [3, 0.5]}, {"k": 0}, {"weights": [0, 1], "k": 2.5}])
        passing = list(filter(FILTERS[where], range(ROWS)))
        matching = [key for key in passing if key in scored.scores]
        by_text = sorted(matching, key=lambda key: -np.float32(scored.scores[key]))[:k]
        by_vector = sorted(passing, key=lambda key: DISTANCES["l2"][key])[:k]

        fused = dict.fromkeys(sorted(by_text + by_vector), 0)
        for weight, keys in zip(fusion.get("weights", [1, 1]), [by_text, by_vector], strict=True):
            for rank, key in enumerate(keys, 1):
                fused[key] += weight / (fusion.get("k", 60) + rank)
        best = sorted(fused, key=lambda key: -np.float32(fused[key]))

        search = {"full_text_query": scored.query, "nearest": NEAREST | {"k": k, "nprobes": 4}, "fusion": fusion}
        assert ds.to_table(["id"], where, **search).to_pydict() == {
            "id": best,
            "_score": [pytest.approx(scored.scores[key], 1e-5) if key in by_text else None for key in best],
            "_distance": [pytest.approx(DISTANCES["l2"][key], 1e-5) if key in by_vector else None for key in best],
            "_relevance_score": pytest.approx([fused[key] for key in best]),
        }
        assert ds.to_table(["id"], where, **search, limit=4, offset=2)["id"].to_pylist() == best[2:6]


def test_the_filter_runs_once_for_both_sides(uri):
    ds = build(uri, "IVF_FLAT")
    ds.optimize.optimize_indices()
    text, vector = {"full_text_query": words(random.Random(0), 3)}, {"nearest": NEAREST}

    def pages(**search):
        profile = ds.scanner([], "id % 3 = 1", **search).profile()
        return profile["sparse_pages"] + profile["dense_pages"]

    # The text side decodes only the filter's pages. The vector side decodes those, and some of its own.
    assert pages(**text, **vector) == pages(**vector) >= pages(**text) > 0


def test_a_row_with_no_text_or_no_vector_is_found_by_the_other_side(uri):
    vectors = pa.array([None, [0, 0], None, [0, 0]], pa.list_(pa.float32(), 2))
    ds = indexed(pilum.write_dataset({"id": range(4), "body": ["oak", None, None, "oak"], "v": vectors}, uri), ["body"])
    ds.delete("id = 3")
    search = {"full_text_query": "oak", "nearest": {"column": "v", "q": [0, 0]}}
    got = ds.to_table(["id"], **search)
    assert got["id"].to_pylist() == [0, 1]
    assert (got["_score"].is_null().to_pylist(), got["_distance"].to_pylist()) == ([False, True], [None, 0])
    assert ds.to_table(["id"], "id > 9", **search) == got[:0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fusion": {"weights": [1]}}, "two numbers"),
        ({"fusion": {"weights": [1, -1]}}, "from 0"),
        ({"fusion": {"k": float("nan")}}, "finite"),
        ({"fusion": {"method": "rrf"}}, "weights, k or both"),
        ({"fusion": {"k": 1}, "nearest": None}, "fusion"),
        ({"nearest": NEAREST | {"q": [QUERY, QUERY]}}, "not a batch"),
        ({"nearest": NEAREST | {"distance_range": [1]}}, "distance_range"),
        ({"nearest": NEAREST | {"distance_range": [float("nan"), 1]}}, "distance_range"),
    ],
)
def test_a_wrong_hybrid_search_is_refused(ds, options, message):
    with pytest.raises(InvalidInputError, match=message):
        ds.to_table(**{"full_text_query": "oak", "nearest": NEAREST} | options)


@pytest.mark.parametrize("metric", DISTANCES)
@pytest.mark.parametrize("kind", [None, "IVF_FLAT", "IVF_SQ"])
def test_a_distance_range_gives_the_nearest_rows_within_it(uri, kind, metric):
    ds, order = build(uri, kind, metric), np.argsort(DISTANCES[metric])
    distances = DISTANCES[metric][order]

    def just_before(rank):
        return None if rank is None else float(distances[rank - 1] + distances[rank]) / 2

    for first, end, k in [(None, 4, 10), (30, None, 10), (400, 405, 10), (100, 300, ROWS), (890, None, 50), (9, 9, 5)]:
        within = {"k": k, "metric": metric, "nprobes": 4, "distance_range": (just_before(first), just_before(end))}
        for where in (None, "id % 3 = 1"):
            got = ds.to_table(["id"], where, nearest=NEAREST | within)["id"].to_pylist()
            assert got == list(filter(FILTERS[where], order[first:end].tolist()))[:k], (first, end, where)


@pytest.mark.parametrize("kind", [None, "IVF_FLAT", "IVF_SQ"])
def test_a_distance_range_has_its_lower_end_and_not_its_upper(uri, kind):
    vectors = pa.array([[n, 0] for n in range(5)], pa.list_(pa.float32(), 2))
    ds = indexed(pilum.write_dataset({"id": range(5), "body": ["ash"] * 4 + ["oak"], "v": vectors}, uri), ["body"])
    if kind:
        ds.create_index("v", kind)

    nearest = {"column": "v", "q": [0, 0], "distance_range": (1, 9)}
    assert ds.to_table(nearest=nearest)["id"].to_pylist() == [1, 2]
    assert ds.to_table(nearest=nearest | {"q": [[0, 0], [4, 0]]})["id"].to_pylist() == [1, 2, 3, 2]
    assert ds.to_table(nearest=nearest, full_text_query="oak")["id"].to_pylist() == [1, 4, 2]


def test_by_default_a_search_probes_on_until_it_reaches_a_far_range(uri):
    ds = pilum.write_dataset(TABLE, uri)
    ds.create_index("v", "IVF_FLAT", num_partitions=30)
    lower = float(np.sort(DISTANCES["l2"])[-30])
    distances = ds.to_table([], nearest=NEAREST | {"distance_range": (lower, None)})["_distance"].to_pylist()
    assert len(distances) == 10
    assert min(distances) >= lower
