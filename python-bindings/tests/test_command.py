"""The `pilum` command, run as a user runs it."""

import json
import os
import subprocess
import sys

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BY_INDEX, orders, pages, searched

COMMAND = [sys.executable, "-m", "pilum"]
READS = ["query", "export", "sql", "explain", "info", "versions", "validate", "serve"]
WRITES = ["adopt", "import", "delete", "update", "merge", "alter"]
MAINTAINS = ["index", "drop-index", "optimize-indices", "compact", "restore", "tag", "cleanup"]
PEOPLE = pa.table({"id": [3, 1, 2], "name": ["O'Hara", "a,b", None]})


def run(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert (done.stdout if status else done.stderr) == ""
    return done.stderr if status else done.stdout


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(PEOPLE, "people.parquet")
    pilum.adopt("people.parquet", "people")


def test_adopt_index_and_query():
    assert "version 1, with 3 rows" in run("adopt", "*.parquet", "new")
    assert "version 2" in run("index", "new", "id", "--kind", "bloomfilter", "--name", "by_id")
    assert run("query", "new", "--where", "id < $n", "--param", "n=3") == 'id,name\n1,"a,b"\n2,\n'
    assert "by_id: BLOOMFILTER on id" in run("info", "new")
    assert "No indexes" in run("info", "new", "--version", 1)
    assert "by_id: passed over, cannot serve" in run("explain", "new", "--where", "id < 3")
    assert [json.loads(line)["operation"] for line in run("versions", "new", "-f", "jsonl").splitlines()] == [
        "create",
        "create_index",
    ]


def test_a_parameter_stays_text():
    assert run("query", "people", "-w", "name = $n", "-p", "n=O'Hara", "-c", "id") == "id\n3\n"
    assert run("query", "people", "-w", "name = $n", "-p", "n=' OR true --") == "id,name\n"


def test_a_query_takes_columns_and_a_window():
    assert run("query", "people", "--columns", "name,id", "--offset", 1, "--limit", 1) == 'name,id\n"a,b",1\n'


def test_a_query_writes_its_output_to_a_file():
    assert run("query", "people", "--output", "out", "--format", "parquet") == ""
    assert pq.read_table("out").equals(PEOPLE)


def test_a_query_reads_the_version_of_a_time():
    dataset = pilum.dataset("people")
    dataset.delete("id > 1")
    first = dataset.versions()[0]["timestamp"].isoformat()
    assert run("query", "people", "-c", "id", "--asof", first) == "id\n3\n1\n2\n"


def test_vectors_are_indexed_and_searched():
    vectors = pa.array([[row, 1] for row in range(600)], pa.list_(pa.float32(), 2))
    pilum.write_dataset({"id": range(600), "v": vectors}, "points")
    run("index", "points", "v", "--kind", "ivf_flat", "--metric", "dot", "--partitions", 2)
    assert pilum.dataset("points").describe_indices()[0].details == {"metric": "dot", "num_partitions": "2"}
    found = run("query", "points", "-c", "id", "--nearest", "v", "--vector", "1,0", "-n", 2)
    assert [line.split(",")[0] for line in found.splitlines()] == ["id", "599", "598"]


def test_a_json_path_is_indexed_and_the_index_dropped():
    pilum.write_dataset({"id": [0, 1], "doc": ['{"a": 5}', '{"a": 6}']}, "docs")
    run("index", "docs", "doc", "--path", "a", "--name", "by_a")
    assert searched(pilum.dataset("docs"), "json_get_int(doc, 'a') = 6", **BY_INDEX) == ["by_a"]
    run("drop-index", "docs", "by_a")
    assert pilum.dataset("docs").describe_indices() == []


def test_adopt_syncs_a_file_that_changed():
    pq.write_table(PEOPLE.slice(0, 1), "people.parquet")
    run("adopt", "people.parquet", "people", "--mode", "sync")
    assert pilum.dataset("people").to_table().equals(PEOPLE.slice(0, 1))


def test_import_lays_out_files_as_a_write_with_the_same_options():
    pq.write_table(orders(4000), "orders.parquet")
    run("import", "orders.parquet", "copy", "--max-rows-per-file", 3000, "--page-size", 1 << 16)
    copy = pilum.dataset("copy")
    written = pilum.write_dataset(orders(4000), "written", max_rows_per_file=3000, page_size=1 << 16)
    assert (copy.get_fragments(), pages(copy)) == (written.get_fragments(), pages(written))


def test_import_copies_and_clusters():
    run("import", "people.parquet", "copy", "--cluster-by", "id")
    os.remove("people.parquet")
    assert pilum.dataset("copy").to_table().equals(PEOPLE.sort_by("id"))


def test_sql_joins_datasets():
    query = "SELECT a.name FROM a JOIN b ON a.id = b.id WHERE b.id > 2"
    assert run("sql", query, "-t", "a=people", "-t", "b=people") == "name\nO'Hara\n"
    assert "runtime_filter=[id]" in run("explain", "--sql", query, "-t", "a=people", "-t", "b=people")


def test_sql_takes_options():
    query = ["--sql", "SELECT a.name FROM a JOIN a b ON a.id = b.id WHERE b.id > 2", "--table", "a=people"]
    assert "runtime_filter=[id]" in run("explain", *query)
    assert "runtime_filter=[id]" not in run("explain", *query, "--option", "runtime_filter.enabled=false")


def test_the_memory_limit_bounds_a_join():
    pilum.write_dataset({"n": range(200_000)}, "long")
    join = ["sql", "SELECT count(*) AS n FROM a JOIN a b ON a.n = b.n", "-t", "a=long"]
    assert run(*join, "--cache-size", "0") == "n\n200000\n"
    assert "memory" in run(*join, "--memory-limit", "1MiB", status=1)


def test_export_writes_each_format():
    for name in ("out.parquet", "out.JSONL", "out.csv"):
        assert run("export", "people", name) == ""
    assert pq.read_table("out.parquet").equals(PEOPLE)
    with open("out.JSONL") as lines, open("out.csv") as text:
        assert [json.loads(line) for line in lines] == PEOPLE.to_pylist()
        assert text.read() == run("query", "people")


def test_export_replaces_a_file_only_when_told_and_never_a_source():
    run("export", "people", "out.parquet")
    assert "--overwrite" in run("export", "people", "out.parquet", status=1)
    run("export", "people", "out.parquet", "--overwrite", "--limit", 1)
    assert pq.read_table("out.parquet").num_rows == 1
    assert "holds the dataset's rows" in run("export", "people", "people.parquet", "--overwrite", status=1)


def test_a_terminal_gets_a_table():
    ours, theirs = os.openpty()
    subprocess.run([*COMMAND, "query", "people"], stdout=theirs, check=True)
    os.close(theirs)
    assert "| 2  | NULL   |" in os.read(ours, 4096).decode()
    os.close(ours)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["query", "nowhere"], 1, "no dataset"),
        (["query", "people", "-w", "nmae = 1"], 1, 'did you mean "name"'),
        (["query", "people", "-f", "parquet"], 1, "--output"),
        (["export", "people", "out.txt"], 1, "--format"),
        (["sql", "DROP TABLE p", "-t", "p=people"], 1, "read-only"),
        (["sql", "SELECT 1", "-t", "people"], 2, "needs a ="),
        (["index", "people", "id", "--kind", "hash"], 1, "BTREE"),
    ],
)
def test_an_error_goes_to_stderr_with_its_cause(arguments, status, cause):
    assert cause in run(*arguments, status=status)


def test_the_command_has_the_version_of_the_package():
    assert run("--version") == f"pilum {pilum.__version__}\n"


def test_a_closed_pipe_ends_it_quietly():
    pilum.write_dataset({"n": range(300_000)}, "long")
    with subprocess.Popen([*COMMAND, "query", "long"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"n\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("verb", READS + WRITES + MAINTAINS)
def test_help_has_an_example(verb):
    assert f"\n  pilum {verb} " in run(verb, "--help")
