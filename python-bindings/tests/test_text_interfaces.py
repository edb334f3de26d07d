"""Text and hybrid search from SQL, the service and the command."""

import json

import pilum
import pyarrow as pa
import pytest
from pilum.errors import InvalidInputError
from pilum.query import BoostQuery, MatchQuery, PhraseQuery
from service import ARROW, serving
from test_command import run

ITEMS = {
    "id": range(5),
    "shop": [1, 2, 1, 2, 1],
    "name": ["brass hinge", "hinge", "brass door hinges", "steel lock", None],
    "note": ["lock", None, None, None, "brass"],
    "v": pa.array([[n, 0] for n in range(5)], pa.list_(pa.float32(), 2)),
}
SHOPS = pa.table({"shop": [1, 2], "town": ["Ely", "Rye"]})


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    ds = pilum.write_dataset(ITEMS, tmp_path_factory.mktemp("searched") / "items")
    ds.create_scalar_index("name", "INVERTED", with_position=True)
    ds.create_scalar_index("note", "INVERTED")
    return ds


@pytest.fixture(scope="module")
def server(ds):
    with serving(ds.uri, "--max-rows", "20") as server:
        yield server


def select(ds, query, **params):
    table = pilum.sql(query, {"items": ds, "shops": SHOPS}, params=params).to_table()
    return [tuple(row.values()) for row in table.to_pylist()]


def test_a_text_search_is_joined_with_its_scores(ds):
    query = """SELECT id, town, _score FROM text_search('items', 'name', 'brass hinge', 2) JOIN shops USING (shop)
        ORDER BY _score DESC"""
    scores = ds.to_table(full_text_query=MatchQuery("brass hinge", "name"))["_score"].to_pylist()
    assert select(ds, query) == [(0, "Ely", scores[0]), (2, "Ely", scores[1])]


def test_a_text_search_is_joined_with_a_vector_search(ds):
    query = """SELECT id, _distance FROM text_search('items', NULL, 'brass') t
        JOIN vector_search('items', 'v', [4, 0], 3) v USING (id) ORDER BY id"""
    assert select(ds, query) == [(2, 4), (4, 0)]


def test_a_filter_argument_comes_before_the_best_are_chosen_and_where_comes_after(ds):
    assert select(ds, "SELECT id FROM text_search('items', 'name', 'hinge', 1, 'shop = 1')") == [(0,)]
    assert select(ds, "SELECT id FROM text_search('items', 'name', 'hinge', 1) WHERE shop = 1") == []
    assert select(ds, "SELECT id FROM vector_search('items', 'v', [0, 0], 1, 'shop = 2')") == [(1,)]


def test_table_functions_take_parameters(ds):
    query = "SELECT id FROM text_search('items', 'name', $words, $k, 'shop = $shop')"
    assert select(ds, query, words="it's a hinge", k=1, shop=1) == [(0,)]
    assert select(ds, "SELECT id FROM vector_search('items', 'v', $q, 1)", q=[2.9, 0.0]) == [(3,)]


@pytest.mark.parametrize(("words", "count"), [("hinge", 3), ("zebra", 0)])
def test_a_search_is_counted_without_its_columns(ds, words, count):
    assert select(ds, f"SELECT count(*) FROM text_search('items', 'name', '{words}')") == [(count,)]
    assert len(select(ds, f"SELECT * FROM text_search('items', 'name', '{words}')")) == count


def test_a_search_gives_columns_whatever_their_names_and_types(uri):
    columns = {"a.b": [1], "Two Words": pa.array(["oak"]).dictionary_encode(), "s": [{"t": [2]}]}
    ds = pilum.write_dataset(columns, uri)
    ds.create_scalar_index("Two Words", "INVERTED")
    ((*values, _),) = select(ds, "SELECT * FROM text_search('items', 'Two Words', 'oak')")
    assert values == [1, "oak", {"t": [2]}]


def test_contains_tokens_is_a_filter_and_a_value_in_sql(ds):
    assert select(ds, "SELECT id FROM items WHERE contains_tokens(name, 'Hinge') ORDER BY id") == [(0,), (1,)]
    assert select(ds, "SELECT contains_tokens(town, 'ely') FROM shops") == [(True,), (False,)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("text_search('items', 'name')", "not 2 arguments"),
        ("text_search('shops', 'town', 'ely')", "'shops' is not one of"),
        ("text_search('items', 'name', 7)", "must be text"),
        ("text_search('items', 'name', 'hinge', -1)", "number of rows"),
        ("text_search('items', 'shop', 'hinge')", "needs strings"),
        ("vector_search('items', 'v', 'hinge')", "list of numbers"),
        ("vector_search('items', 'v', [1, NULL])", "list of numbers"),
    ],
)
def test_a_wrong_table_function_is_refused(ds, call, message):
    with pytest.raises(InvalidInputError, match=message):
        select(ds, f"SELECT * FROM {call}")


def served(server, verb, **body):
    return pa.ipc.open_stream(server.send(verb, body | {"columns": ["id"]}, Accept=ARROW).body).read_all()


@pytest.mark.parametrize(
    ("sent", "query"),
    [
        ("brass", "brass"),
        ({"match": {"query": "stel", "columns": ["name"], "fuzziness": 1}}, MatchQuery("stel", "name", fuzziness=1)),
        ({"phrase": {"query": "brass hinge", "columns": ["name"]}}, PhraseQuery("brass hinge", "name")),
        ({"boost": {"positive": "hinge", "negative": "brass"}}, BoostQuery("hinge", "brass")),
    ],
)
def test_the_service_ranks_as_python_does(ds, server, sent, query):
    wanted = ds.to_table(["id"], full_text_query=query)
    assert wanted.num_rows > 0
    assert served(server, "search", query=sent) == wanted


def test_a_served_search_takes_a_filter_a_limit_and_an_offset(server):
    assert server.ids("search", query="hinge", filter="shop = $shop", params={"shop": 1}, limit=1, offset=1) == [2]


def test_the_service_fuses_and_keeps_to_a_distance_range(ds, server):
    nearest, fusion = {"column": "v", "q": [4, 0], "k": 3, "distance_range": [1, None]}, {"weights": [2, 1], "k": 5}
    assert server.ids("nearest", **nearest) == [3, 2, 1]
    wanted = ds.to_table(["id"], full_text_query="hinge", nearest=nearest, fusion=fusion, limit=3)
    assert served(server, "nearest", **nearest, full_text_query="hinge", fusion=fusion) == wanted


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"query": 7},
        {"query": {"match": {"query": "hinge", "fuzzy": 1}}},
        {"query": {"phrase": {"query": "brass hinge", "columns": ["note"]}}},
        {"query": "hinge " * 2000},
        {"query": "hinge", "limit": 21},
    ],
    ids=lambda body: str(body)[:40],
)
def test_the_service_refuses_a_wrong_search(server, body):
    server.ask("search", body, status=400)


def printed(uri, *options):
    return [json.loads(line)["id"] for line in run("query", uri, "--format", "jsonl", *options).splitlines()]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (["--search", "-hinge", "--limit", 2], [1, 0]),
        (["--search", "brass", "--in", "note"], [4]),
        (["--search", "hinge brass", "--all-words"], [0, 2]),
        (["--search", "brass hinge", "--in", "name", "--phrase"], [0]),
        (["--search", "brass hinge", "--in", "name", "--phrase", "--slop", 1], [0, 2]),
        (["--search", "stel", "--fuzziness", 1], [3]),
        (["--search", "door", "--nearest", "v", "--vector", "3,0", "--limit", 2], [2, 3]),
    ],
)
def test_the_command_searches(ds, options, wanted):
    assert printed(ds.uri, *options) == wanted


def test_the_command_gives_an_index_its_settings(uri):
    pilum.write_dataset(ITEMS, uri)
    assert "INVERTED" in run("query", uri, "--search", "hinges", status=1)
    run("index", uri, "name", "--kind", "inverted", "--option", "stem=false")
    assert printed(uri, "--search", "hinges") == [2]
