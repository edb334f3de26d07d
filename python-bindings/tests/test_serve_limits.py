"""The service reads numbers exactly, and holds each request to its memory and its time."""

import json
import os
import resource
import sys
import time
from contextlib import contextmanager

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from service import ARROW, serving, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the memory of another process")

MEGABYTE = 1_000_000
# Far below what the large requests would take, so a server that tries dies, and harms nothing else.
HEADROOM = 64 << 20
ROWS = 2000


def reserved_bytes(process):
    """What counts against the cap. The allocator reserves a gibibyte at its start, which requests can then use."""
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmData:"))


@contextmanager
def capped(uri, *options):
    with serving(uri, *options) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_CORE, (0, 0))
        # The stack of each thread counts too, and there are a few threads for each core.
        cap = reserved_bytes(server.process) + HEADROOM + (32 << 20) * os.cpu_count()
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server


def doubles():
    rng = np.random.default_rng(0)
    of_any_size = rng.integers(0, 0x7FF << 52, 60).view(np.float64)
    return [*rng.random(60).tolist(), *of_any_size.tolist(), 5e-324, sys.float_info.max, 0.1 + 0.2, -1e23]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The first row has a value of a megabyte in each of the columns after `s`."""
    large, rest = "x" * MEGABYTE, [None] * (ROWS - 1)
    table = {
        "id": range(ROWS),
        "x": doubles() + [None] * (ROWS - len(doubles())),
        "s": [f"{row:010}" for row in range(ROWS)],
        "v": pa.array([[row, 1] for row in range(ROWS)], pa.list_(pa.float32(), 2)),
        "text": [large, *rest],
        "blob": [large.encode(), *rest],
        "list": [list(range(MEGABYTE // 8)), *rest],
        "struct": [{"text": large}, *rest],
        "category": pa.array([large, *rest]).dictionary_encode(),
    }
    return pilum.write_dataset(pa.table(table), tmp_path_factory.mktemp("limits") / "items").uri


@pytest.fixture(scope="module")
def server(stored):
    with capped(stored) as server:
        yield server


def assert_refused(server, verb, body, **headers):
    cause = server.ask(verb, body, 400, **headers)
    assert "bytes of memory" in cause
    assert server.ask("count", {"filter": "id < 2"})["count"] == 2


def test_a_double_in_a_reply_finds_its_row_as_a_parameter(server):
    rows = server.ask("query", {"columns": ["id", "x"], "filter": "x IS NOT NULL"})["rows"]
    assert [row["x"] for row in rows] == doubles()
    for row in rows:
        assert server.ids("query", columns=["id"], filter="x = $x", params={"x": row["x"]}) == [row["id"]]
    assert server.ask("count", {"filter": "x IN ($all)", "params": {"all": doubles()}})["count"] == len(rows)


def test_the_edges_of_a_box_are_read_exactly(server):
    where = "ST_BoxContains($box, ST_MakeBox2D(x, x, x, x))"
    for row, x in enumerate(doubles()[:60]):
        box = dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), x)
        assert server.ids("query", columns=["id"], filter=where, params={"box": box}) == [row]


@pytest.mark.parametrize("accept", ["application/json", ARROW])
@pytest.mark.parametrize("column", ["text", "blob", "list", "struct", "category"])
def test_a_take_that_repeats_a_large_value_is_refused(server, column, accept):
    assert_refused(server, "take", {"positions": [0] * 10_000, "columns": [column]}, Accept=accept)


def test_a_search_that_finds_a_large_value_for_each_query_is_refused(server):
    assert_refused(server, "nearest", {"column": "v", "q": [[0, 1]] * 2000, "k": 1, "columns": ["text"]})


def test_a_take_is_charged_only_for_the_rows_that_it_repeats(server):
    assert server.ids("take", positions=[0] + [1] * 9_999, columns=["id", "text"]) == [0] + [1] * 9_999
    assert server.ids("take", positions=[0] * 20, columns=["id", "text"]) == [0] * 20


@pytest.mark.parametrize(
    "value",
    [
        "repeat(s, 1000000000)",
        "repeat(text, 1000000)",
        "repeat('x', 2000000000)",
        "repeat(repeat(repeat(s, 1000), 1000), 1000)",
        "lpad(s, 2000000000, 'x')",
        "rpad(s, 2000000000)",
        "replace(text, 'x', text)",
        "regexp_replace(text, 'x', text, 'g')",
        "array_to_string(list, text)",
        "array_repeat(list, 1000000)",
        "array_resize(list, 2000000000, 0)",
        "range(id, 2000000000)",
        "generate_series(1, 2000000000)",
        pytest.param(" || ".join(["text"] * 150), id="text || text || ..."),
        pytest.param(f"concat({', '.join(['text'] * 2000)})", id="concat(text, text, ...)"),
        pytest.param(f"concat_ws(text, {', '.join(['s'] * 2000)})", id="concat_ws(text, s, s, ...)"),
        pytest.param(f"make_array({', '.join(['text'] * 2000)})", id="make_array(text, text, ...)"),
    ],
)
def test_a_filter_that_would_make_a_huge_value_is_refused(server, value):
    assert_refused(server, "count", {"filter": f"length(CAST({value} AS TEXT)) = 1"})


def test_a_filter_that_would_make_a_large_value_for_each_row_is_refused(server):
    assert_refused(server, "query", {"filter": "repeat(s, 1000000) = 'x'", "columns": ["id"]})


def test_a_large_parameter_is_charged_each_time_that_it_is_used(server):
    where = f"s = concat({', '.join(['$p'] * 4000)})"
    assert_refused(server, "count", {"filter": where, "params": {"p": "x" * 500_000}})


def test_the_same_functions_answer_where_their_values_are_small(server):
    where = "length(repeat(s, 100)) = 1000 AND lpad(s, 12, 'x') LIKE 'xx0%' AND replace(s, '0', '') = '1'"
    assert server.ids("query", columns=["id"], filter=where) == [1, 10, 100, 1000]
    assert server.ids("query", columns=["id"], filter="length(replace(text, 'x', 'yy')) = 2000000") == [0]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ((), 128 << 20),
        (("--max-reply", "1MiB"), 128 << 20),
        (("--max-reply", "100MiB"), 200 << 20),
        (("--max-memory", "8MiB"), 8 << 20),
    ],
)
def test_the_memory_of_a_request_is_set_or_follows_the_largest_reply(stored, options, wanted):
    with capped(stored, *options) as server:
        assert f" {wanted} bytes" in server.ask("take", {"positions": [0] * 10_000, "columns": ["text"]}, 400)


def test_a_scan_of_more_than_the_budget_is_answered_in_parts(uri):
    rng = np.random.default_rng(0)
    pilum.write_dataset(pa.table({"id": range(3000), "blob": [rng.bytes(10_000) for _ in range(3000)]}), uri)
    with capped(uri, "--max-memory", "8MiB") as server:
        assert server.ask("count", {"filter": "blob <> X'00'"})["count"] == 3000
        assert_refused(server, "take", {"positions": list(range(3000))})


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_small_page_that_unpacks_to_more_than_the_budget_is_refused(tmp_path, use_dictionary):
    table = pa.table({"id": range(3), "text": ["a", "x" * 20 * MEGABYTE, "b"]})
    pq.write_table(table, tmp_path / "packed.parquet", compression="gzip", use_dictionary=use_dictionary)
    dataset = pilum.adopt(tmp_path / "packed.parquet", tmp_path / "items")
    with capped(dataset.uri, "--max-memory", "8MiB") as server:
        assert_refused(server, "take", {"positions": [0]})


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(2_000_000, np.float32), 2)
    table = pa.table({"id": np.arange(len(vectors)), "v": vectors})
    return pilum.write_dataset(table, tmp_path_factory.mktemp("large") / "items").uri


# Each would run for far longer than a test waits.
ENDLESS = {
    "count": {"filter": "levenshtein(repeat(CAST(id AS TEXT), 20), repeat('ab', 200)) = 0"},
    "query": {"filter": "reverse(repeat(CAST(id AS TEXT), 10000)) = 'x'"},
    "nearest": {"column": "v", "q": [[0, 0]] * 10_000, "k": 1},
}


def wait_until_idle(server):
    """Until no query is counted, and the process uses no more of the processor."""

    def ticks():
        with open(f"/proc/{server.process.pid}/stat") as stat:
            return sum(map(int, stat.read().rsplit(")", 1)[1].split()[11:13]))

    def is_idle():
        before = ticks()
        time.sleep(0.3)
        return ticks() - before <= 1

    wait_until(lambda: "pilum_running_queries 0" in server.metrics())
    wait_until(is_idle)


@pytest.mark.parametrize("verb", ENDLESS)
def test_work_stops_when_its_time_is_up(large, verb):
    with capped(large, "--timeout", "500ms") as server:
        server.ask(verb, ENDLESS[verb], 504)
        wait_until_idle(server)


@pytest.mark.parametrize("verb", ENDLESS)
def test_work_stops_when_its_client_leaves(large, verb):
    with capped(large, "--timeout", "1h", "--max-concurrency", "1") as server:
        with server.connect() as connection:
            connection.request("POST", f"/v1/datasets/items/{verb}", json.dumps(ENDLESS[verb]))
            wait_until(lambda: "pilum_running_queries 1" in server.metrics())
            time.sleep(0.3)
            server.ask("count", {}, 503)
        wait_until_idle(server)
        assert server.ids("take", positions=[7]) == [7]
