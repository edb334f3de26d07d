"""Words and their analysis, `contains_tokens`, the limits of a query, and the upkeep of a text index."""

import functools
import operator
import random
import re

import pilum
import pyarrow as pa
import pytest
from pilum.errors import CorruptDataError, InvalidInputError
from pilum.query import BooleanQuery, BoostQuery, MatchQuery, MultiMatchQuery, Occur, PhraseQuery
from stores import opened, rounds, write
from support import BY_INDEX, BY_SCAN, ids, numbered, searched
from test_purge import SECRET, assert_purges
from text_oracle import WORDS, Oracle, found, indexed, notes


def shelf(uri, texts, **options):
    """Has `texts` as the column `x`, with a text index."""
    ds = pilum.write_dataset(numbered(texts), uri)
    ds.create_scalar_index("x", "INVERTED", **options)
    return ds


@pytest.mark.parametrize(
    ("options", "texts", "query", "wanted"),
    [
        ({}, ["The Running dogs", "he runs", "rung"], "RUN", [0, 1]),
        ({}, ["the cat", "a dog"], "the a", []),
        ({}, ["café", "cafe\u0301", "CAFE", "cave"], "Café", [0, 1, 2]),
        ({}, ["東京の図書館", "図", "京都"], "図書館", [0]),
        ({}, ["東京の図書館", "図"], "図", [1]),
        ({}, ["서울특별시", "부산"], "서울", [0]),
        ({}, ["x-ray", "x_ray", "xray", "x\0ray"], "ray", [0, 1, 3]),
        ({}, ["z" * 39, "z" * 40], f"{'z' * 39} {'z' * 40}", [0]),
        ({"max_token_length": None}, ["z" * 70_000, "z"], "z" * 70_000, [0]),
        ({"max_token_length": 4}, ["cat", "goat"], "cat goat", [0]),
        ({"stem": False}, ["running", "run"], "run", [1]),
        ({"lower_case": False}, ["Rust", "rust"], "Rust", [0]),
        ({"ascii_folding": False}, ["café", "cafe\u0301", "cafe"], "café", [0, 1]),
        ({"remove_stop_words": False}, ["the cat", "cat"], "the", [0]),
        ({"custom_stop_words": ["Cat"]}, ["the", "cat"], "the cat", [0]),
        ({"custom_stop_words": []}, ["the", "cat"], "the", [0]),
        ({"language": "German"}, ["die Häuser", "das Haus", "die Maus"], "die haus", [0, 1]),
        ({"language": "russian"}, ["книги", "книга", "и"], "и книгу", [0, 1]),
        ({"base_tokenizer": "whitespace"}, ["c++ code", "c code"], "C++", [0]),
        ({"base_tokenizer": "raw"}, ["New York", "York", ""], "new york", [0]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_settings_decide_which_words_match_in_indexed_rows_and_others(uri, options, texts, query, wanted):
    shelf(uri, texts, **options)
    ds = pilum.dataset(uri)
    assert found(ds, query) == found(ds, query, ignored_scalar_indices=["x_idx"]) == wanted

    ds.optimize.compact_files(rewrite_all=True)
    assert (found(ds, query), ds.validate()) == (wanted, [])


@pytest.mark.parametrize("query", ['"oak', "-oak", "oak*", "x:oak", "NOT oak", "(oak AND", "oak^", '{"match": "oak"}'])
def test_no_character_of_a_query_is_syntax(uri, query):
    assert found(shelf(uri, ["oak", "ash", "oaken"]), query) == [0]


@pytest.mark.parametrize("query", ["", " ", "?!", "the"])
def test_a_query_without_terms_matches_nothing(uri, query):
    ds = shelf(uri, ["the oak", "", None], with_position=True)
    for each in (query, MatchQuery(query, "x", operator="AND", fuzziness=1), PhraseQuery(query, "x")):
        assert found(ds, each) == []


@pytest.mark.parametrize("texts", [[], [None], [""]], ids=str)
def test_an_index_of_no_words_serves_later_rows(uri, texts):
    ds = shelf(uri, pa.array(texts, pa.string()))
    assert found(ds, "oak") == []
    ds.insert({"id": [9], "x": ["oak"]})
    ds.optimize.optimize_indices(retrain=True)
    assert (found(ds, "oak"), ds.validate()) == ([9], [])


def test_stop_words_add_no_length_but_keep_their_places(uri):
    ds = shelf(uri, ["king of the hill", "king hill", "hill king", "king on a big hill"], with_position=True)
    assert len(set(ds.to_table(full_text_query="king", limit=3)["_score"].to_pylist())) == 1
    assert found(ds, PhraseQuery("king of the hill", "x")) == [0]
    assert found(ds, PhraseQuery("the king hill", "x")) == [1]
    assert found(ds, PhraseQuery("king hill", "x", slop=2)) == [0, 1]


def test_no_slop_carries_a_phrase_across_the_items_of_a_list(uri):
    ds = shelf(uri, [["oak", "ash"], ["elm", "oak elm ash"]], with_position=True)
    assert found(ds, PhraseQuery("oak ash", "x", slop=1000)) == [1]


def test_an_edit_is_one_character_and_a_swap_is_two(uri):
    ds = shelf(uri, ["ключ", "клич", "клчю"], stem=False)
    assert found(ds, MatchQuery("ключ", "x", fuzziness=1)) == [0, 1]
    assert found(ds, MatchQuery("ключ", "x", fuzziness=2, prefix_length=3)) == [0]


def test_operators_join_queries_in_chains_of_any_length(uri):
    ds = shelf(uri, ["oak ash", "oak", "elm"])
    oak, ash, elm = (MatchQuery(word, "x") for word in ("oak", "ash", "elm"))
    assert (found(ds, oak & ash | elm), found(ds, (ash | elm) & oak)) == ([0, 2], [0])
    assert found(ds, functools.reduce(operator.or_, [ash] * 50 + [elm])) == [0, 2]


def test_a_search_follows_its_column_through_a_rename(uri):
    ds = shelf(uri, ["oak", "ash"])
    ds.alter_columns({"path": "x", "name": "tree"})
    assert found(ds, "ash") == found(ds, {"query": "ash", "columns": ["tree"]}) == [1]


def test_a_search_counts_and_filters_afterwards_if_asked(uri):
    ds = shelf(uri, ["oak", "oak ash", "oak ash elm", "fir"])
    assert ds.scanner(full_text_query="oak", filter="id > 0").count_rows() == 2
    assert found(ds, "oak", filter="id > 0", limit=2) == [1, 2]
    assert found(ds, "oak", filter="id > 0", limit=2, prefilter=False) == [1]


def test_a_search_reads_data_only_for_its_rows(uri):
    ds = indexed(pilum.write_dataset(notes(0, 3000), uri, max_rows_per_file=500), ["body"])
    profile = ds.scanner(["id"], full_text_query=WORDS[0], limit=1).profile()
    assert (profile["indexes_used"], profile["sparse_pages"] + profile["dense_pages"]) == (["body_idx"], 1)


TOKENS = ["run", "Running", "runs", "the", "THE", "café", "cafe", "z" * 45, "7", "οδος", "ΟΔΟΣ"]


@pytest.mark.parametrize("is_list", [False, True], ids=["strings", "lists"])
@pytest.mark.parametrize(
    ("options", "serves"),
    [
        ({}, True),
        ({"stem": False, "ascii_folding": False}, True),
        ({"language": "French", "max_token_length": 4}, True),
        ({"lower_case": False}, False),
        ({"base_tokenizer": "whitespace"}, False),
    ],
    ids=str,
)
def test_contains_tokens_means_the_same_under_any_index(uri, options, serves, is_list):
    rng = random.Random(0)
    rows = [rng.sample(TOKENS, rng.randrange(6)) if key % 9 else None for key in range(200)]
    table = numbered([row if is_list or row is None else rng.choice([" ", "-", ", "]).join(row) for row in rows])
    ds = shelf(uri, table["x"][:180], **options)
    ds.insert(table[180:])
    ds.delete("id = 4")

    tokens = {key: set(map(str.lower, row)) for key, row in enumerate(rows) if row is not None and key != 4}
    for query in [[], ["absent"], *([token] for token in TOKENS), *(rng.sample(TOKENS, 2) for _ in range(5))]:
        where = f"contains_tokens(x, '{' '.join(query)}')"
        wanted = [key for key, has in tokens.items() if has >= set(map(str.lower, query))]
        assert ids(ds, where, **BY_INDEX) == ids(ds, where, **BY_SCAN) == wanted, where
        assert ds.count_rows(where, **BY_INDEX) == len(wanted), where
        assert ids(ds, f"NOT {where}", **BY_INDEX) == [key for key in tokens if key not in wanted], where
    assert searched(ds, "contains_tokens(x, 'run')", **BY_INDEX) == ["x_idx"] * serves


def test_contains_tokens_needs_no_index_and_takes_a_parameter(uri):
    ds = pilum.write_dataset(numbered(["Oak, ash", "oaks", None]), uri)
    assert ids(ds, "contains_tokens(x, $words)", params={"words": "ash oak"}) == [0]
    assert ids(ds, "contains_tokens(x, 'oak') IS NULL") == [2]
    with pytest.raises(InvalidInputError, match="contains_tokens"):
        ids(ds, "contains_tokens(id, 'oak')")


def test_three_kinds_of_index_on_one_column_each_serve_their_own(uri):
    ds = pilum.write_dataset(numbered(["brass hinge", "brass", "unhinged", "steel hinge"]), uri)
    for kind in ("BTREE", "NGRAM", "FTS"):
        ds.create_scalar_index("x", kind, name=kind)

    for where, kind, wanted, with_brass in [
        ("x = 'brass'", "BTREE", [1], [1]),
        ("contains(x, 'hinge')", "NGRAM", [0, 2, 3], [0]),
        ("contains_tokens(x, 'hinge')", "FTS", [0, 3], [0]),
    ]:
        assert (ids(ds, where, **BY_INDEX), searched(ds, where, **BY_INDEX)) == (wanted, [kind])
        assert found(ds, "brass", filter=where, **BY_INDEX) == with_brass


def test_a_missing_index_or_position_names_the_call_to_make(uri):
    ds = pilum.write_dataset(numbered(["oak ash"]), uri)
    for query, call in [("oak", 'column, "INVERTED"'), (MatchQuery("oak", "x"), '"x", "INVERTED"')]:
        with pytest.raises(InvalidInputError, match=re.escape(f"create_scalar_index({call})")):
            found(ds, query)

    ds.create_scalar_index("x", "INVERTED")
    with pytest.raises(InvalidInputError, match="with_position=True"):
        found(ds, PhraseQuery("oak ash", "x"))
    ds.create_scalar_index("x", "INVERTED", name="z", with_position=True)
    assert found(ds, PhraseQuery("oak ash", "x")) == [0]


def distinct(count):
    return " ".join(f"w{number}" for number in range(count))


OAK = MatchQuery("oak", "x")
LIMITS = {
    "words": (1024, lambda n: distinct(n)),
    "fuzzy words": (64, lambda n: MatchQuery(distinct(n), "x", fuzziness=1)),
    "fuzziness": (2, lambda n: MatchQuery("oak", "x", fuzziness=n)),
    "max_expansions": (1024, lambda n: MatchQuery("oak", "x", fuzziness=1, max_expansions=n)),
    "slop": (1000, lambda n: PhraseQuery("oak ash", "x", slop=n)),
    "parts": (1024, lambda n: BooleanQuery([(Occur.SHOULD, OAK)] * (n - 1))),
    "levels": (16, lambda n: functools.reduce(BoostQuery, [OAK] * (n + 1))),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_query_may_reach_each_limit_but_not_pass_it(uri, name):
    ds, (most, query) = shelf(uri, ["oak ash w1"], with_position=True), LIMITS[name]
    assert found(ds, query(most)) == [0]
    with pytest.raises(InvalidInputError, match=name):
        found(ds, query(most + 1))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda: 7, "a text query is"),
        (lambda: MatchQuery("oak", "y"), "no column"),
        (lambda: MatchQuery("oak", "id"), "needs strings"),
        (lambda: MatchQuery("oak", "x", boost=-1), "boost"),
        (lambda: MatchQuery("oak", "x", boost=float("nan")), "boost"),
        (lambda: MatchQuery("oak", "x", operator="XOR"), "none of"),
        (lambda: MatchQuery("oak", "x", max_expansions=0), "max_expansions"),
        (lambda: MultiMatchQuery("oak", ["x"], boosts=[1, 2]), "2 boosts"),
        (lambda: BooleanQuery([(Occur.MUST_NOT, OAK)]), "MUST or a SHOULD"),
        (lambda: BoostQuery(OAK, OAK, negative_boost=-1), "negative_boost"),
    ],
)
def test_a_wrong_query_is_refused(uri, query, message):
    with pytest.raises(InvalidInputError, match=message):
        found(shelf(uri, ["oak"]), query())


@pytest.mark.parametrize(
    "options",
    [
        {"language": "Klingon"},
        {"base_tokenizer": "jieba"},
        {"stem": "perhaps"},
        {"max_token_length": 0},
        {"with_positions": True},
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused_by_name(uri, options):
    with pytest.raises(InvalidInputError, match=next(iter(options))):
        shelf(uri, ["oak"], **options)
    assert pilum.dataset(uri).describe_indices() == []


def test_only_text_takes_a_text_index(uri):
    with pytest.raises(InvalidInputError, match="INVERTED"):
        shelf(uri, [b"oak"])


def test_staged_segments_must_share_their_settings(uri):
    ds = pilum.write_dataset(numbered(["runs", "running"]), uri, max_rows_per_file=1)
    parts = [ds.build_index_segment("x", "INVERTED", [number], stem=bool(number)) for number in range(2)]
    with pytest.raises(InvalidInputError):
        ds.commit_index_segments(parts)


def test_validate_finds_a_flipped_bit_anywhere_in_a_text_index(uri):
    indexed(pilum.write_dataset(notes(0, 500), uri), ["body"])
    (file,) = (file for file in (uri / "_indices").rglob("*") if file.is_file())
    intact = file.read_bytes()
    for place in range(0, len(intact), len(intact) // 12):
        file.write_bytes(intact[:place] + bytes([intact[place] ^ 1]) + intact[place + 1 :])
        with pytest.raises(CorruptDataError):
            pilum.dataset(uri).validate()


@pytest.mark.parametrize("rows_per_file", [1, 4], ids=["its own fragment", "a shared fragment"])
def test_a_purge_erases_a_deleted_word_from_the_index(uri, rows_per_file):
    table = numbered(["oak", f"oak {SECRET.lower()}", "ash", "oak ash"])
    ds = indexed(pilum.write_dataset(table, uri, max_rows_per_file=rows_per_file), ["x"])
    ds.delete("id = 1")
    assert_purges(ds, SECRET.lower().encode(), held_in=("data", "_indices"))
    oracle = Oracle(ds.to_table().to_pylist(), ["x"])
    oracle.assert_answers(ds, oracle.plain("oak ash"))


def test_with_cached_dictionaries_a_search_on_s3_takes_one_round_before_its_rows(proxy, s3, path):
    ds = write(notes(0, 6000), path, s3, max_rows_per_file=3000)
    for column in ("title", "body"):
        parts = [ds.build_index_segment(column, "INVERTED", [number], with_position=True) for number in range(2)]
        ds.commit_index_segments(parts)

    ds = opened(path, proxy)
    ds.to_table([], full_text_query="absent", limit=5)
    # Long enough that requests which are sent together overlap on a busy machine.
    proxy.delay = 0.3
    fuzzy = MatchQuery(WORDS[20], "body", fuzziness=1, max_expansions=3)
    for query in (" ".join(WORDS[:3]), PhraseQuery(" ".join(WORDS[3:5]), "body") | fuzzy):
        for wanted in (1, 0):
            proxy.drain()
            assert ds.to_table([], full_text_query=query, limit=5).num_rows == 5
            assert rounds(proxy.drain()) == wanted
