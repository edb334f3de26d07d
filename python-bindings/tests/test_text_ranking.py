"""A text search gives exactly the best rows by BM25, however they are stored, indexed and changed."""

import random
import subprocess
import sys

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import HandMade, append, files_in, unindexed_rows
from deltalake import DeltaTable
from pilum.query import MatchQuery
from text_oracle import NOTES, PLAIN, WORDS, Fragments, Oracle, found, indexed, notes, text


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """The two indexes are cut at other rows and leave out other fragments. The segments differ in mean length."""
    ds = pilum.write_dataset(notes(0, 7000, longest=4), tmp_path_factory.mktemp("uneven") / "ds")
    for start, stop, longest in [(7000, 7300, 60), (7300, 12_000, 12), (12_000, 12_200, 3), (12_200, 12_500, 8)]:
        ds.insert(notes(start, stop, longest))

    ids = [fragment.fragment_id for fragment in ds.get_fragments()]
    for column, segments in {"title": [[0, 2], [3, 4]], "body": [[0], [1, 4], [2]]}.items():
        parts = [ds.build_index_segment(column, "INVERTED", [ids[n] for n in each], **PLAIN) for each in segments]
        ds.commit_index_segments(parts)
    assert sorted(index.num_unindexed_rows for index in ds.describe_indices()) == [200, 300]

    fragments = Fragments()
    fragments.oracle(ds)
    ds.delete("id % 11 = 0 OR id BETWEEN 3000 AND 3400")
    return ds, fragments.oracle(ds)


@pytest.mark.parametrize("seed", range(2))
def test_random_queries_give_the_best_rows_of_unlike_segments(uneven, seed):
    ds, oracle = uneven
    oracle.assert_random_answers(ds, seed, 30)


@pytest.mark.parametrize("ignored", [["body_idx"], ["title_idx", "body_idx"]])
def test_an_ignored_index_changes_no_score(uneven, ignored):
    ds, oracle = uneven
    oracle.assert_random_answers(ds, 9, 3, ignored_scalar_indices=ignored)


def test_plain_words_search_every_indexed_column(uneven):
    ds, oracle = uneven
    oracle.assert_answers(ds, oracle.plain(" ".join(WORDS[1:40:9])), limit=20)


def test_pages_of_a_search_join_up(uneven):
    ds, _ = uneven
    pages = [ds.to_table(["id"], full_text_query=WORDS[0], limit=50, offset=start) for start in range(0, 200, 50)]
    assert pa.concat_tables(pages) == ds.to_table(["id"], full_text_query=WORDS[0])[:200]
    assert found(ds, WORDS[0], limit=0) == found(ds, WORDS[0], offset=20_000) == []


@pytest.mark.parametrize("place", [0, 127, 128, 2047, 2048, 4096, 4999])
def test_pruning_keeps_the_one_better_row_wherever_it_lies(uri, place):
    body = ["oak oak ash" if row == place else "oak ash elm" for row in range(5000)]
    ds = indexed(pilum.write_dataset({"id": range(5000), "body": body}, uri), ["body"])
    best = ds.to_table(["id"], full_text_query="oak ash", limit=2)
    assert best["id"].to_pylist() == [place, 0 if place else 1]


def test_scores_are_exact_across_a_page_of_lengths(uri):
    """A page has the lengths of 262,144 rows."""
    near_the_end = range(262_000, 262_300)
    rows = [
        {"id": n, "body": "oak " + "ash " * (n % 7) if n in near_the_end else None} for n in range(near_the_end.stop)
    ]
    ds, oracle = indexed(pilum.write_dataset(rows, uri), ["body"]), Oracle(rows[near_the_end.start :], ["body"])
    oracle.assert_answers(ds, oracle.match("oak ash", "body"))


@pytest.mark.parametrize("step", [2, 63, 700])
def test_a_scattered_filter_keeps_the_order_and_scores_of_its_rows(uneven, step):
    ds, _ = uneven
    search = {"columns": ["id"], "full_text_query": " ".join(WORDS[:4])}
    passing = [row for row in ds.to_table(**search).to_pylist() if row["id"] % step == 1]
    assert ds.to_table(**search, filter=f"id % {step} = 1").to_pylist() == passing
    assert ds.to_table(**search, filter=f"id % {step} = 1", limit=5).to_pylist() == passing[:5]


def test_counts_and_lengths_are_exact_in_very_long_rows(uri):
    rows = [{"id": n, "body": "oak " * n + "ash " * 3} for n in (1, 255, 256, 257, 65_535, 65_537)]
    ds, oracle = indexed(pilum.write_dataset(rows, uri), ["body"]), Oracle(rows, ["body"])
    for word in ("oak", "ash"):
        oracle.assert_answers(ds, oracle.match(word, "body"))


def change(ds, rng, start):
    """Makes one random change. Any new rows have ids from `start`."""
    some = f"id % {rng.randint(5, 9)} = 2 AND id > {rng.randrange(start)}"
    fragments = ds.get_fragments()
    match rng.choice(["append", "append", "delete", "drop", "update", "fill", "compact", "optimize", "stage"]):
        case "append":
            ds.insert(notes(start, start + rng.choice([5, 60, 300]), rng.choice([3, 25])))
        case "delete":
            ds.delete(some)
        case "drop" if len(fragments) > 2:
            ds.delete(f"id IN ({str(rng.choice(fragments).to_table()['id'].to_pylist())[1:-1]})")
        case "update":
            ds.update({"body": "title"}, some)
        case "fill":
            whole = [each for each in fragments if each.count_rows() == each.physical_rows]
            keys = rng.choice(whole).to_table()["id"].to_pylist()[::3] if whole else []
            if keys:
                ds.merge({"id": keys, "body": pa.array([text(rng, 20) for _ in keys], pa.string())}, "id")
        case "compact":
            ds.optimize.compact_files(target_rows_per_fragment=200, materialize_deletions_threshold=0.15)
        case "optimize":
            ds.optimize.optimize_indices(
                index_names=[rng.choice(["title_idx", "body_idx"])], retrain=rng.random() < 0.5
            )
        case "stage":
            ids = [each.fragment_id for each in fragments]
            groups = [rng.sample(ids, (len(ids) + 1) // 2) for _ in range(2)]
            ds.commit_index_segments(ds.build_index_segment("body", "INVERTED", each, **PLAIN) for each in groups)


@pytest.mark.parametrize("seed", [0, 6])
def test_answers_stay_exact_through_a_random_history(make_dataset, seed):
    rng, ds, fragments = random.Random(seed), indexed(make_dataset(notes(0, 1000), 200)), Fragments()
    first = ds.version, fragments.oracle(ds)
    for step in range(14):
        change(ds, rng, 1000 + 300 * step)
        fragments.oracle(ds).assert_random_answers(ds, rng.random(), 4)

    assert ds.validate() == []
    first[1].assert_random_answers(pilum.dataset(ds.uri, first[0]), seed, 4)


def test_merged_segments_leave_out_the_fragments_that_have_left(uri):
    ds, fragments = indexed(pilum.write_dataset(notes(0, 3000), uri, max_rows_per_file=1000)), Fragments()
    ds.insert(notes(3000, 3500, longest=30))
    ds.optimize.optimize_indices()
    fragments.oracle(ds)
    ds.delete("id BETWEEN 1000 AND 1999 OR id % 5 = 0")
    fragments.oracle(ds).assert_random_answers(ds, 0, 10)

    ds.optimize.optimize_indices(retrain=True)
    fragments.oracle(ds).assert_random_answers(ds, 0, 10)


def test_a_word_that_left_with_its_fragment_is_no_expansion(uri):
    rows = {"id": range(4), "body": ["cart", "cart", "card", "dog"]}
    ds = indexed(pilum.write_dataset(rows, uri, max_rows_per_file=2), ["body"])
    ds.delete("id < 2")
    query = MatchQuery("carx", "body", fuzziness=1, max_expansions=1)
    assert found(ds, query, ignored_scalar_indices=["body_idx"]) == [2]
    assert found(ds, query) == [2]


def test_a_filled_fragment_with_deleted_rows_scores_alike_with_and_without_its_index(uri):
    ds = indexed(pilum.write_dataset(notes(0, 300), uri, max_rows_per_file=100))
    ds.delete("id % 4 = 0")
    ds.merge({"id": [1, 150], "body": ["oak", "oak ash"]}, "id")
    search = {"columns": ["id"], "full_text_query": f"oak {WORDS[0]}"}
    before = ds.to_table(**search)
    assert sorted(before["id"].to_pylist()[:2]) == [1, 150]

    ds.optimize.optimize_indices()
    assert ds.to_table(**search) == ds.to_table(**search, ignored_scalar_indices=["body_idx"]) == before


TYPES = {
    "string": pa.string(),
    "large": pa.large_string(),
    "view": pa.string_view(),
    "dictionary": pa.dictionary(pa.int32(), pa.string()),
    "list": pa.list_(pa.string()),
    "large list": pa.large_list(pa.large_string()),
    "fixed list": pa.list_(pa.string(), 2),
}


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_of_text_is_ranked_alike(make_dataset, kind):
    rng = random.Random(kind)

    def value():
        if "list" not in kind:
            return text(rng, 8)
        items = [text(rng, 4) for _ in range(2 if kind == "fixed list" else rng.randrange(4))]
        return items if kind == "fixed list" or rng.random() < 0.9 else None

    table = pa.table({"id": range(400), "body": pa.array([value() for _ in range(400)], TYPES[kind])})
    ds = indexed(make_dataset(table[:350], 200), ["body"])
    ds.insert(table[350:])
    Oracle(table.to_pylist(), ["body"]).assert_random_answers(ds, kind, 12)
    assert ds.validate() == []


def test_a_field_of_a_null_struct_is_null(make_dataset):
    table = notes(0, 400)
    is_null = pa.array([key % 4 == 0 for key in range(400)])
    page = pa.StructArray.from_arrays([table["body"].combine_chunks()], ["body"], mask=is_null)
    table = pa.table({"id": table["id"], "page": page})
    ds = indexed(make_dataset(table[:350], 200), ["page.body"])
    ds.insert(table[350:])

    rows = [{"id": row["id"], "page.body": row["page"] and row["page"]["body"]} for row in table.to_pylist()]
    Oracle(rows, ["page.body"]).assert_random_answers(ds, 0, 15)


def test_a_column_that_older_fragments_lack_is_null_in_them(uri):
    ds = pilum.write_dataset(notes(0, 200).drop_columns("body"), uri)
    ds.add_columns(pa.field("body", pa.string()))
    indexed(ds).insert(notes(200, 400))
    Oracle(ds.to_table().to_pylist()).assert_random_answers(ds, 0, 15)


def test_a_followed_delta_table_is_searched_fresh_and_after_a_sync(lake, uri):
    for start in (0, 300):
        append(lake, notes(start, start + 300))
    ds = indexed(pilum.adopt(lake, uri))
    append(lake, notes(600, 700))
    DeltaTable(lake).delete("id < 100")

    before = files_in(uri)
    fresh = pilum.dataset(uri, fresh=True)
    assert (fresh.count_rows(), unindexed_rows(fresh)) == (600, 2 * 300)
    Oracle(fresh.to_table().to_pylist()).assert_random_answers(fresh, 0, 15)
    assert files_in(uri) == before

    ds.sync()
    Oracle(ds.to_table().to_pylist()).assert_random_answers(ds, 1, 15)


def test_rows_under_a_deletion_vector_are_never_found(lake, uri):
    table = HandMade(lake, NOTES)
    file = table.append(notes(0, 300))
    ds = indexed(pilum.adopt(lake, uri))
    table.set_deleted({file: range(0, 300, 4)})

    oracle = Oracle(notes(0, 300).to_pylist(), deleted=range(0, 300, 4))
    oracle.assert_random_answers(pilum.dataset(uri, fresh=True), 0, 10)
    ds.sync()
    oracle.assert_random_answers(ds, 1, 10)


def test_a_partition_column_is_searched_like_any_other(lake, uri):
    append(lake, {"id": [0, 1, 2], "body": ["oak ash", "elm", None]}, partition_by=["body"])
    ds = indexed(pilum.adopt(lake, uri), ["body"])
    oracle = Oracle(ds.to_table().to_pylist(), ["body"])
    oracle.assert_answers(ds, oracle.plain("ash elm"))


BUILDS_IN_A_MEBIBYTE = """
import sys, pilum
pilum.configure(memory_limit=1 << 20)
try:
    ds = pilum.adopt(sys.argv[1], sys.argv[2])
    ds.create_scalar_index("body", "INVERTED", stem=False, remove_stop_words=False, with_position=True)
except pilum.PilumError as error:
    print(error)
"""


def test_a_build_past_the_memory_limit_spills_and_gives_the_same_answers(tmp_path, monkeypatch):
    rows = notes(0, 6000).to_pylist()
    for row in rows[::2]:
        row["body"] = " ".join([row["body"] or "", *(f"only{row['id']}x{n:020}" for n in range(12))])
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "notes.parquet")

    def build(name):
        command = [sys.executable, "-c", BUILDS_IN_A_MEBIBYTE, tmp_path / "notes.parquet", tmp_path / name]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    monkeypatch.setenv("TMPDIR", str(spills := tmp_path / "spills"))
    assert "spills" in build("without a folder")
    spills.mkdir()
    assert (build("built"), list(spills.iterdir())) == ("", [])

    ds, oracle = pilum.dataset(tmp_path / "built"), Oracle(rows, ["body"])
    rare = [row["body"].split()[-1] for row in rows[::500]]
    oracle.assert_answers(ds, oracle.plain(" ".join(rare + WORDS[:3])))
    assert found(ds, MatchQuery(rare[-1][:-1] + "z", "body", fuzziness=1)) == [5500]
    assert ds.validate() == []


@pytest.mark.parametrize("kept", [1, 50, 99, 100])
def test_the_best_of_many_rows_are_found_under_a_filter_of_any_density(uri, kept):
    rng = random.Random(kept)
    rows = [{"id": n, "share": rng.randrange(100), "body": text(rng, 12)} for n in range(9000)]
    ds = indexed(pilum.write_dataset(rows, uri, max_rows_per_file=5000), ["body"])
    query = " ".join(WORDS[:8])
    scored = ds.to_table(["id", "share"], full_text_query=query).to_pylist()
    want = [row for row in scored if row["share"] < kept][:10]
    found = ds.to_table(["id", "share"], f"share < {kept}", full_text_query=query, limit=10).to_pylist()
    assert len(want) == 10
    assert [row["_score"] for row in found] == pytest.approx([row["_score"] for row in want])
    assert all(row["share"] < kept for row in found)
