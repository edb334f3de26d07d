"""`pilum serve`, on a loopback port that it picks."""

import json
import signal
import subprocess

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from service import ARROW, COMMAND, ENVIRONMENT, PATIENCE, serving, wait_until

ROWS = 100


def items(start, stop):
    rows = range(start, stop)
    return pa.table(
        {
            "id": pa.array(rows, pa.int64()),
            "name": [f"item '{row}'" if row else None for row in rows],
            "box": [{"xmin": row + 0.0, "ymin": 0.0, "xmax": row + 0.5, "ymax": 1.0} for row in rows],
            "v": pa.array([[row, 1] for row in rows], pa.list_(pa.float32(), 2)),
        }
    )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return pilum.write_dataset(items(0, ROWS), tmp_path_factory.mktemp("secret") / "items").uri


@pytest.fixture(scope="module")
def server(stored):
    with serving(stored) as server:
        yield server


@pytest.fixture(scope="module")
def limited(stored):
    with serving(stored, "--max-body", "200", "--max-rows", "20", "--max-reply", "1000") as server:
        yield server


def test_query_gives_rows_and_their_version(server):
    assert server.ask("query", {"limit": 2}) == {"version": 1, "rows": items(0, 2).to_pylist()}
    assert server.ids("query", filter="id >= 10", offset=2, limit=3, columns=["id"]) == [12, 13, 14]
    assert server.ask("query", {"filter": "id < 0"})["rows"] == []


def test_take_keeps_order_and_repeats(server):
    assert server.ids("take", positions=[7, 2, 7]) == [7, 2, 7]
    assert server.ids("take", positions=[]) == []


def test_count_counts_the_rows_that_pass(server):
    assert server.ask("count", {}) == {"version": 1, "count": ROWS}
    assert server.ask("count", {"filter": "id < $n", "params": {"n": 7}})["count"] == 7


def test_nearest_searches_under_the_filter(server):
    near = {"column": "v", "q": [10.25, 1], "k": 3, "columns": ["id"]}
    assert server.ask("nearest", near)["rows"][0] == {"id": 10, "_distance": 0.0625}
    assert server.ids("nearest", **near, filter="id % 2 = 0") == [10, 12, 8]
    assert server.ids("nearest", **near, filter="id % 2 = 0", prefilter=False) == [10]
    assert server.ids("nearest", **near, metric="dot") == [99, 98, 97]
    batch = server.ask("nearest", near | {"q": [[1, 1], [50, 1]], "k": 1})["rows"]
    assert [(row["query_index"], row["id"]) for row in batch] == [(0, 1), (1, 50)]


@pytest.mark.parametrize(
    ("where", "value", "wanted"),
    [
        ("name = $p", "item '5'", [5]),
        ("name = $p", "' OR true --", []),
        ("id < $p", 1.5, [0, 1]),
        ("id = $p", None, []),
        ("id = $p", 2**64 - 1, []),
        ("id IN ($p)", [4, 2], [2, 4]),
        ("id = 3 AND $p", True, [3]),
        ("ST_BoxIntersects(box, $p)", {"xmin": 3.2, "ymin": 0, "xmax": 4, "ymax": 1}, [3, 4]),
    ],
)
def test_a_parameter_is_a_value(server, where, value, wanted):
    assert server.ids("query", filter=where, params={"p": value}) == wanted


@pytest.mark.parametrize(("verb", "body"), [("query", {"limit": 3}), ("take", {"positions": [0, 1, 2]})])
def test_an_arrow_reply_keeps_the_types(server, verb, body):
    response = server.send(verb, body, Accept=ARROW)
    assert (response.getheader("Content-Type"), response.getheader("pilum-version")) == (ARROW, "1")
    assert pa.ipc.open_stream(response.body).read_all() == items(0, 3)


def test_the_list_describes_each_dataset(server):
    [listed] = server.ask("/v1/datasets")["datasets"]
    assert (listed["name"], listed["version"], listed["rows"]) == ("items", 1, ROWS)
    assert [column["name"] for column in listed["columns"]] == items(0, 1).column_names


def test_every_route_of_the_openapi_document_answers(tmp_path):
    dataset = pilum.write_dataset(items(0, 5), tmp_path / "items", primary_key="id")
    dataset.create_scalar_index("name", "INVERTED")
    bodies = {"query": {}, "count": {}, "take": {"positions": [0]}, "nearest": {"column": "v", "q": [0, 0]}}
    bodies |= {"get": {"keys": [1]}, "changes": {"since": 0}, "search": {"query": "item"}}
    with serving(dataset.uri) as server:
        paths = server.ask("/openapi.json")["paths"]
        assert {path.rsplit("/", 1)[1] for path in paths} == {*bodies, "health", "metrics", "openapi.json", "datasets"}
        for path, methods in paths.items():
            body = bodies[path.rsplit("/", 1)[1]] if "post" in methods else None
            assert server.send(path.replace("{name}", "items"), body).status == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("query", "{", 400, "no valid request"),
        ("query", {"where": "true"}, 400, "filter"),
        ("query", {"filter": "nme = 'a'"}, 400, 'did you mean "name"'),
        ("query", {"filter": "id = $p"}, 400, "$p"),
        ("query", {"filter": "id = $p", "params": {"p": {"a": 1}}}, 400, "xmin"),
        ("query", {"filter": "(" * 5000 + "true" + ")" * 5000}, 400, "deep"),
        ("count", {"filter": "1 / id > 0"}, 400, "zero"),
        ("take", {"positions": [ROWS]}, 400, str(ROWS)),
        ("nearest", {"column": "v", "q": [1]}, 400, "1 values"),
        ("nearest", {"column": "v", "q": ["a", 1]}, 400, "list of numbers"),
        ("nearest", {"column": "v", "q": [1e300, 1]}, 400, "too large"),
        ("nearest", {"column": "v", "q": [1, 1], "k": 0}, 400, "k must be"),
        ("query", None, 405, "method"),
        ("delete", {}, 404, "no such route"),
        ("/v1/datasets/other/query", {}, 404, "other"),
        ("/v1/datasets/%FF/query", {}, 400, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause_and_no_path(server, path, body, status, cause):
    error = server.ask(path, body, status)
    assert cause in error
    assert "secret" not in error


def test_a_changed_file_is_named_in_the_log_alone(tmp_path, uri):
    source = tmp_path / "secret.parquet"
    pq.write_table(items(0, 5), source)
    pilum.adopt(source, uri)
    with serving(uri) as server:
        pq.write_table(items(0, 9), source)
        error = server.ask("query", {}, 500)
        assert "secret" not in error and str(tmp_path) not in error
        assert "secret.parquet" in server.process.stderr.readline()


@pytest.mark.parametrize(
    ("verb", "body", "status", "cause"),
    [
        ("query", {"filter": " " * 200}, 413, "200 bytes"),
        ("query", {"columns": ["id"], "limit": 21}, 400, "20 rows"),
        ("query", {"limit": 20}, 400, "1000 bytes"),
        ("take", {"positions": [0] * 21}, 400, "at most 20"),
        ("nearest", {"column": "v", "q": [[0, 0], [1, 1]], "k": 11}, 400, "at most 20"),
    ],
)
def test_a_request_past_a_limit_is_refused_and_never_cut_short(limited, verb, body, status, cause):
    assert cause in limited.ask(verb, body, status)
    assert limited.ids("query", columns=["id"], filter="id < 20") == list(range(20))


def test_a_request_that_takes_too_long_is_ended(stored):
    with serving(stored, "--timeout", "200ms") as server, server.awaiting_body() as connection:
        assert connection.getresponse().status == 504


def test_a_busy_server_sheds_queries_but_stays_healthy(uri):
    column = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(400_000, np.float32), 2)
    pilum.write_dataset(pa.table({"v": column}), uri)
    # Two thousand million distances, of which few are computed before the server is ended.
    long = json.dumps({"column": "v", "q": [[0, 0]] * 10_000, "k": 1})
    with serving(uri, "--max-concurrency", "1") as server, server.connect() as connection:
        connection.request("POST", "/v1/datasets/items/nearest", long)
        wait_until(lambda: "pilum_running_queries 1" in server.metrics())
        response = server.send("count", {})
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        assert server.ask("/health") == {"status": "ok"}


def test_new_versions_are_served_and_counted(uri):
    pilum.write_dataset(items(0, 5), uri)
    with serving(uri, "--refresh", "10ms") as server:
        pilum.write_dataset(items(5, 8), uri, mode="append")
        wait_until(lambda: 'pilum_dataset_version{dataset="items"} 2' in server.metrics())
        assert server.ask("count", {}) == {"version": 2, "count": 8}
        server.ask("count", "{", 400)
        for status in [200, 400]:
            assert (
                f'pilum_requests_total{{route="/v1/datasets/{{name}}/count",status="{status}"}} 1' in server.metrics()
            )


def test_a_version_that_was_cleaned_up_gives_way_to_the_latest(uri):
    pilum.write_dataset(items(0, 5), uri)
    with serving(uri, "--refresh", "1h") as server:
        pilum.write_dataset(items(5, 8), uri, mode="overwrite")
        subprocess.run([*COMMAND[:3], "cleanup", uri, "--older-than", "0s"], check=True, capture_output=True)
        assert server.ids("query") == [5, 6, 7]


def test_a_token_guards_every_route_but_health(stored):
    with serving(stored, PILUM_TOKEN="dummy") as server:
        for path, body in [("count", {}), ("/metrics", None), ("/openapi.json", None), ("/v1/datasets", None)]:
            for headers in [{}, {"Authorization": "Bearer dumm"}, {"Authorization": "Basic dummy"}]:
                assert "dummy" not in server.ask(path, body, 401, **headers)
            assert server.send(path, body, Authorization="Bearer dummy").status == 200
        assert server.ask("/health") == {"status": "ok"}


def test_without_a_token_a_foreign_host_header_is_refused(server):
    assert "localhost" in server.ask("count", {}, 403, Host="pages.invalid")
    assert server.ask("count", {}, Host="localhost")["count"] == ROWS


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["a={}", "--host", "0.0.0.0"], {}, "PILUM_TOKEN"),
        (["a={}"], {"PILUM_TOKEN": ""}, "not empty"),
        (["a={}", "a={}"], {}, "two datasets"),
        (["a/b={}"], {}, "ASCII letters"),
        (["a={}", "--max-concurrency", "0"], {}, "above 0"),
    ],
)
def test_a_bad_start_is_refused(stored, arguments, environment, cause):
    command = [*COMMAND, *(argument.format(stored) for argument in arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT | environment, timeout=PATIENCE)
    assert done.returncode == 1
    assert cause in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_shutdown_finishes_the_requests_under_way(stored, stop):
    with serving(stored) as server, server.awaiting_body() as connection:
        server.process.send_signal(stop)
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.2)
        connection.send(b"{}")
        assert json.load(connection.getresponse())["count"] == ROWS
        assert server.process.wait(PATIENCE) == 0
