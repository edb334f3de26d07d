"""A long query is answered or refused, and a sort spills. Each runs in a process of its own."""

import subprocess
import sys

import pilum
import pytest

HANG_SECONDS = 30


def run(uri, sql):
    pilum.write_dataset({"id": [1, -1]}, uri)
    program = (
        "import pilum, sys\n"
        "try: print(pilum.sql(sys.stdin.read(), {'t': pilum.dataset(sys.argv[1])}).to_table().num_rows)\n"
        "except pilum.InvalidInputError: print('refused')"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, uri], input=sql, capture_output=True, text=True, timeout=HANG_SECONDS
    )
    return done.returncode, done.stdout.strip()


def test_a_long_chain_of_ors_works(uri):
    assert run(uri, "SELECT id FROM t WHERE " + " OR ".join(f"id = {n}" for n in range(5000))) == (0, "1")


def test_a_long_chain_of_unions_works_or_is_refused(uri):
    assert run(uri, " UNION ALL ".join(["SELECT id FROM t"] * 3000)) in [(0, "6000"), (0, "refused")]


@pytest.mark.parametrize("deep", ["(" * 300 + "id" + ")" * 300, "id" + " + 1" * 3000], ids=["brackets", "sums"])
def test_deep_nesting_is_refused(uri, deep):
    assert run(uri, f"SELECT {deep} FROM t") == (0, "refused")


INTERRUPTED = """
import os, signal, threading, pilum, pyarrow as pa
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
long = pilum.sql("SELECT (x.a + y.a) % 2 = 0 FROM t x, t y", {"t": pa.table({"a": range(100_000)})})
threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
try:
    long.to_table()
except KeyboardInterrupt:
    print(pilum.sql("SELECT 7", {}).to_table()[0][0])
"""


def test_an_interrupted_query_frees_the_only_thread():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.stdout == "7\n", done.stderr


SORTS = """
import sys, numpy as np, pilum, pyarrow as pa, pyarrow.compute as pc
keys = np.random.default_rng(0).permutation(150_000)
table = pa.table({"k": keys, "g": keys % 7, "s": [f"{key:07} {'x' * 200}" for key in keys]})
tables = {"t": pilum.write_dataset(table, sys.argv[1])}
pilum.configure(memory_limit=int(sys.argv[2]))
for order, by in [("k", ["k"]), ("s", ["s"]), ("g, s", ["g", "s"])]:
    found = pilum.sql(f"SELECT * FROM t ORDER BY {order}", tables).to_table()
    assert found.cast(table.schema).equals(table.sort_by([(name, "ascending") for name in by])), order
ranked = pilum.sql("SELECT k, row_number() OVER (ORDER BY s) - 1 AS n FROM t", tables).to_table()
assert pc.all(pc.equal(ranked["k"], ranked["n"].cast("int64"))).as_py()
"""


@pytest.mark.parametrize("mebibytes", [1, 16])
def test_a_sort_larger_than_the_memory_limit_spills(uri, mebibytes):
    subprocess.run([sys.executable, "-c", SORTS, uri, str(mebibytes << 20)], check=True)
