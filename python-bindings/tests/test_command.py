"""The `pilum` command, run as a user runs it."""

import json
import os
import subprocess
import sys

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COMMAND = [sys.executable, "-m", "pilum"]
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


def test_import_copies_and_clusters():
    run("import", "people.parquet", "copy", "--cluster-by", "id")
    os.remove("people.parquet")
    assert pilum.dataset("copy").to_table().equals(PEOPLE.sort_by("id"))


def test_sql_joins_datasets():
    query = "SELECT a.name FROM a JOIN b ON a.id = b.id WHERE b.id > 2"
    assert run("sql", query, "-t", "a=people", "-t", "b=people") == "name\nO'Hara\n"
    assert "runtime_filter=[id]" in run("explain", "--sql", query, "-t", "a=people", "-t", "b=people")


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


def test_a_closed_pipe_ends_it_quietly():
    pilum.write_dataset({"n": range(300_000)}, "long")
    with subprocess.Popen([*COMMAND, "query", "long"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"n\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("verb", ["adopt", "import", "index", "query", "sql", "explain", "info", "versions", "export"])
def test_help_has_an_example(verb):
    assert f"\n  pilum {verb} " in run(verb, "--help")
