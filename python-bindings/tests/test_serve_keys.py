"""The service's ordered queries, lookups by primary key and change feed."""

from datetime import date, timedelta

import pilum
import pyarrow as pa
import pytest
from service import ARROW, serving, wait_until

MAX_ROWS = 20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`items` has a key of two columns and three versions. `days` has a key of one, and `plain` has none."""
    root = tmp_path_factory.mktemp("served")
    rows = [{"id": n, "shop": n % 2, "sku": f"s{n // 2}", "price": n * 7 % 10 if n else None} for n in range(30)]
    items = pilum.write_dataset(rows, root / "items", primary_key=["shop", "sku"])
    items.upsert([{"id": 2, "shop": 0, "sku": "s1", "price": 50}, {"id": 30, "shop": 9, "sku": "new", "price": 40}])
    items.delete("id = 3")

    pilum.write_dataset({"day": [date(2024, 2, 29)], "id": [1]}, root / "days", primary_key="day")
    plain = pilum.write_dataset({"id": [1]}, root / "plain")
    plain.insert({"id": [2]})
    plain.insert({"id": [3]})
    plain.cleanup_old_versions(timedelta(0))
    with serving(items.uri, f"days={root / 'days'}", f"plain={plain.uri}", "--max-rows", str(MAX_ROWS)) as server:
        yield server


def test_a_query_takes_names_and_directions_to_order_by(server):
    dearest = {"column_name": "price", "ascending": False}
    assert server.ids("query", order_by=[dearest], limit=4) == [2, 30, 7, 17]
    assert server.ids("query", order_by=[dearest | {"nulls_first": True}], limit=2) == [0, 2]
    assert server.ids("query", order_by=["price", {"column_name": "id", "ascending": False}], limit=2) == [20, 10]
    assert server.ids("query", order_by=["price"], filter="id < $n", params={"n": 5}, offset=1) == [4, 2, 0]


def test_get_gives_a_row_for_each_key_in_order(server):
    reply = server.ask("get", {"keys": [[9, "new"], [1, "s1"], [0, "s1"], [9, "new"]], "columns": ["price"]})
    assert reply == {"version": 3, "rows": [{"price": price} for price in (40, None, 50, 40)]}
    assert server.ask("get", {"keys": []})["rows"] == []
    assert server.ids("get", keys=[[None, "s1"], [0.5, "s1"], [0, "s2"]]) == [None, None, 4]


def test_a_key_of_one_column_is_a_plain_value_that_is_read_as_its_type(server):
    assert server.ids("/v1/datasets/days/get", keys=["2024-02-29", "2024-03-01"]) == [1, None]


def test_changes_gives_the_rows_of_the_commits_in_a_range(server):
    def feed(**body):
        return [tuple(row.values()) for row in server.ask("changes", {"columns": ["price"], **body})["rows"]]

    upserted = [(4, 2, "update_preimage"), (40, 2, "insert"), (50, 2, "update_postimage")]
    assert sorted(feed(since=1, until=2)) == upserted
    assert feed(since=1)[3:] == feed(since=2) == [(1, 3, "delete")]
    assert server.ask("changes", {"since": 3}) == {"version": 3, "rows": []}


@pytest.mark.parametrize(
    ("verb", "body"),
    [
        ("get", {"keys": [[0, "s1"], [7, "none"]]}),
        ("get", {"keys": []}),
        ("changes", {"since": 1}),
        ("changes", {"since": 3}),
    ],
)
def test_arrow_has_the_same_rows(server, verb, body):
    table = pa.ipc.open_stream(server.send(verb, body, Accept=ARROW).body).read_all()
    table.validate(full=True)
    assert table.column_names[:4] == ["id", "shop", "sku", "price"]
    assert table.to_pylist() == server.ask(verb, body)["rows"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("query", {"order_by": ["prise"]}, 'did you mean "price"'),
        ("query", {"order_by": [{"column_name": "id", "descending": True}]}, "ascending"),
        ("query", {"order_by": ["id"]}, str(MAX_ROWS)),
        ("get", {}, "keys"),
        ("get", {"keys": [1]}, "shop"),
        ("get", {"keys": [[1, "s1", 2]]}, "shop"),
        ("get", {"keys": [["one", "s1"]]}, "one"),
        ("get", {"keys": [[1, "s1"]], "columns": ["prise"]}, "price"),
        ("get", {"keys": [[1, "s1"]] * (MAX_ROWS + 1)}, str(MAX_ROWS)),
        ("/v1/datasets/plain/get", {"keys": [1]}, "primary key"),
        ("changes", {}, "since"),
        ("changes", {"since": -1}, "-1"),
        ("changes", {"since": 3, "until": 2}, "version"),
        ("changes", {"since": 0}, str(MAX_ROWS)),
        ("changes", {"since": 1, "columns": ["prise"]}, "price"),
    ],
)
def test_a_bad_request_is_told_why(server, path, body, cause):
    assert cause in server.ask(path, body, 400)


@pytest.mark.parametrize(
    ("path", "body"),
    [("changes", {"since": 9}), ("changes", {"since": 1, "until": 9}), ("/v1/datasets/plain/changes", {"since": 1})],
)
def test_versions_that_are_not_there_are_the_client_s_error_and_show_no_path(server, path, body):
    response = server.send(path, body)
    assert response.status in (400, 404), response.body
    assert b"version" in response.body
    assert b"served" not in response.body


def test_a_server_sees_new_commits_and_guards_the_routes_with_its_token(uri):
    ds = pilum.write_dataset({"id": [1]}, uri, primary_key="id")
    with serving(uri, "--refresh", "10ms", PILUM_TOKEN="dummy") as server:
        ds.insert({"id": [2]})
        wait_until(lambda: server.ask("count", {}, Authorization="Bearer dummy")["count"] == 2)
        for verb, body in [("get", {"keys": [2]}), ("changes", {"since": 1})]:
            server.ask(verb, body, 401)
            reply = server.ask(verb, body, Authorization="Bearer dummy")
            assert (reply["version"], reply["rows"][0]["id"]) == (2, 2)
