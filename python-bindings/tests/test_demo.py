"""The demo runs on each kind of source, compares rows with the source's own scan, and explains a small gain."""

import math
import random
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import deltalake
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from stores import HOST

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
sys.path.append(str(EXAMPLES))

import lookup  # noqa: E402
from lookup_demo import DemoError, advice, events  # noqa: E402
from lookup_demo.keys import sample_keys  # noqa: E402
from lookup_demo.lookups import draw_lookups  # noqa: E402
from lookup_demo.rows import same_rows  # noqa: E402
from lookup_demo.scans import Scan, ScanError, own_scan  # noqa: E402
from lookup_demo.timing import measure  # noqa: E402

ROWS = pa.table({"id": range(300), "user": [i * 7 % 100 for i in range(300)], "part": [i % 2 for i in range(300)]})


@pytest.fixture(autouse=True)
def dummy_store(no_real_settings, monkeypatch):
    """If a guard were to fail, a client would still ask no other host for credentials or files."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def run_demo(*arguments):
    return subprocess.run([sys.executable, EXAMPLES / "lookup.py", *arguments], capture_output=True, text=True)


def assert_fits_one_screen(output):
    lines = output.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 110


def parquet_file(folder, rows=ROWS[100:], **options):
    pq.write_table(rows, folder / "rows.parquet", **options)
    return folder / "rows.parquet"


def parquet_folder(folder):
    pq.write_to_dataset(ROWS[100:], folder / "rows", partition_cols=["part"])
    return folder / "rows"


def parquet_glob(folder):
    return parquet_folder(folder) / "*" / "*.parquet"


def parquet_files_whose_columns_differ(folder):
    (folder / "rows").mkdir()
    pq.write_table(ROWS[100:200], folder / "rows" / "new.parquet")
    pq.write_table(ROWS[200:].drop_columns("part"), folder / "rows" / "old.parquet")
    return folder / "rows"


def delta_table(folder):
    deltalake.write_deltalake(folder / "table", ROWS, partition_by=["part"])
    deltalake.DeltaTable(folder / "table").delete("id < 100")
    return folder / "table"


def iceberg_table(folder):
    catalog = SqlCatalog("demo", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("demo")
    table = catalog.create_table("demo.rows", ROWS.schema, location=f"file://{folder}/table")
    table.append(ROWS)
    table.delete("id < 100")
    table.update_schema().rename_column("user", "customer").commit()
    return folder / "table"


@pytest.mark.parametrize(
    ("make", "library"),
    [
        (parquet_file, "pyarrow.dataset"),
        (parquet_folder, "pyarrow.dataset"),
        (parquet_glob, "pyarrow.dataset"),
        (parquet_files_whose_columns_differ, "pyarrow.dataset"),
        (delta_table, "deltalake"),
        (iceberg_table, "PyIceberg"),
    ],
)
def test_the_demo_finds_the_live_rows_and_its_check_agrees(tmp_path, make, library):
    done = run_demo("--check", make(tmp_path))
    assert done.returncode == 0, done.stderr
    assert "200 rows, 3 columns" in done.stdout
    assert f"by Pilum and by {library}" in done.stdout
    assert done.stdout.endswith("Every result equals DuckDB's.\n")
    assert_fits_one_screen(done.stdout)


def test_with_no_path_the_demo_indexes_its_cached_delta_table_and_leaves_it_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table = tmp_path / ".cache" / "pilum" / "demo" / "events"
    events.generate(table, rows_per_day=100)
    files = set(table.rglob("*"))

    done = run_demo()
    assert done.returncode == 0, done.stderr
    assert f"{events.DAYS * 100:,} rows" in done.stdout
    assert "indexes on trace_id" in done.stdout
    # Once among the indexes, and once more in the plan.
    assert all(done.stdout.count(kind) >= 2 for kind in ("BLOOMFILTER", "ZONEMAP", "BTREE"))
    assert_fits_one_screen(done.stdout)
    assert set(table.rglob("*")) == files


def test_an_interrupted_generation_leaves_nothing(tmp_path, monkeypatch):
    def one_day_only(rng, day, count):
        if day > 0:
            raise KeyboardInterrupt
        return ROWS

    monkeypatch.setattr(events, "requests", one_day_only)
    with pytest.raises(KeyboardInterrupt):
        events.generate(tmp_path / "events")
    assert list(tmp_path.iterdir()) == []


KEYS = {
    "text": pa.array([f"it's {i}" for i in range(20)]),
    "binary": pa.array([bytes([i, 255]) for i in range(20)]),
    "float": pa.array([math.nan, None, *(i / 10 for i in range(18))], pa.float32()),
    "decimal": pa.array([Decimal(i) / 4 for i in range(20)]),
    "date": pa.array([date(2026, 1, 1 + i) for i in range(20)]),
    "time": pa.array([datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(seconds=i / 8) for i in range(20)]),
    "flag": pa.array([i % 2 == 0 for i in range(20)]),
}
PARQUET_KEYS = {
    "view": KEYS["text"].cast(pa.string_view()),
    "dictionary": KEYS["text"].dictionary_encode(),
    "nanoseconds": pa.array(range(20), pa.timestamp("ns")),
    'a "quoted". name': pa.array(range(20)),
}


@pytest.mark.parametrize("column", KEYS | PARQUET_KEYS)
def test_a_parquet_key_of_any_type_can_be_looked_up(tmp_path, uri, capsys, column):
    rows = pa.table({column: (KEYS | PARQUET_KEYS)[column], "nested": [[math.nan, i] for i in range(20)]})
    lookup.run(str(parquet_file(tmp_path, rows)), uri, column, check=True)
    assert "by Pilum and by pyarrow.dataset" in capsys.readouterr().out


@pytest.mark.parametrize("column", KEYS)
def test_a_delta_key_of_any_type_can_be_looked_up(tmp_path, uri, capsys, column):
    deltalake.write_deltalake(tmp_path / "table", pa.table(KEYS))
    lookup.run(str(tmp_path / "table"), uri, column, check=False)
    assert "by Pilum and by deltalake" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, ["--column=usr"], 'did you mean "user"?'),
        (ROWS[:0], [], "has no rows"),
        (pa.table({"id": pa.nulls(5, pa.int64())}), [], "only nulls"),
        (pa.table({"tags": [[1]]}), [], "nothing to look up"),
    ],
)
def test_a_source_with_nothing_to_look_up_gets_one_line(tmp_path, rows, options, message):
    done = run_demo(*options, parquet_file(tmp_path, rows))
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert message in line


def test_the_check_refuses_an_iceberg_table_that_pyiceberg_would_read_elsewhere(tmp_path):
    moved = iceberg_table(tmp_path).rename(tmp_path / "moved")
    done = run_demo("--check", moved)
    assert done.returncode == 1
    assert f"it was moved from file://{tmp_path}/table" in done.stderr


def test_pilums_scan_stands_in_for_a_library_that_must_not_read_the_table(tmp_path, uri, capsys):
    moved = iceberg_table(tmp_path).rename(tmp_path / "moved")
    lookup.run(str(moved), uri, None, check=False)
    output = " ".join(capsys.readouterr().out.split())
    assert "it was moved from" in output
    assert "by Pilum and by Pilum's scan" in output


def test_pyiceberg_follows_no_path_to_another_store(tmp_path, uri):
    table = iceberg_table(tmp_path)
    ds = pilum.adopt(table, uri)
    for file in table.glob("metadata/*.metadata.json"):
        file.write_text(file.read_text().replace(f"file://{table}/metadata/snap-", "s3://bucket/snap-"))
    with pytest.raises(ScanError, match=r"s3://bucket/snap-.* is not on the local disk"):
        own_scan(ds, str(table)).read()


def indexed(source, uri, column):
    """The dataset with a btree on `column`, its keys, and its lookups."""
    ds = pilum.adopt(source, uri)
    ds.create_scalar_index(column, "BTREE", name="btree")
    rng = random.Random(0)
    keys = sample_keys(ds, column, rng)
    return ds, keys, draw_lookups(ds, keys, rng)


def test_no_key_is_looked_up_twice(tmp_path, uri):
    _, _, lookups = indexed(parquet_file(tmp_path), uri, "id")
    keys = [where.values[0] for each in lookups for where in (each.warm_up, each.profiled, *each.timed)]
    assert len(set(keys)) == len(keys)


def test_a_scan_with_other_rows_stops_the_demo(tmp_path, uri):
    ds, _, lookups = indexed(parquet_file(tmp_path), uri, "id")
    with pytest.raises(DemoError, match="differ"):
        measure(ds, Scan("a wrong scan", lambda where: ROWS[:1]), lookups[0])


def test_rows_are_compared_in_any_order_but_each_as_often():
    rows = pa.table({"id": [1, 2], "values": [[math.nan], [0.5]]})
    assert same_rows(rows, rows.take([1, 0]).select(["values", "id"]))
    assert not same_rows(rows.take([0, 0, 1]), rows.take([0, 1, 1]))


SCATTERED = [i * 7919 % 5_000 for i in range(5_000)]
NOISE = [random.Random(i).randbytes(400) for i in range(5_000)]


@pytest.mark.parametrize(
    ("columns", "options", "fact"),
    [
        ({"key": range(100)}, {}, "only 100 rows"),
        ({"key": range(5_000)}, {"row_group_size": 500}, "1 of 10 row groups"),
        ({"key": [key % 50 for key in SCATTERED]}, {}, "many rows: about 100"),
        ({"key": SCATTERED, "body": NOISE}, {"use_dictionary": False}, "pages are large"),
        # A scan reads all of a single row group, however it is sorted.
        ({"key": range(5_000), "other": SCATTERED}, {}, "a page in each of 2 columns"),
    ],
    ids=["small", "sorted", "many rows", "large pages", "none of those"],
)
def test_a_small_gain_is_put_down_to_the_cause_that_the_file_has(tmp_path, uri, monkeypatch, columns, options, fact):
    monkeypatch.setattr(advice, "SMALL_TABLE_ROWS", 1_000)
    source = parquet_file(tmp_path, pa.table(columns), **options)
    ds, keys, lookups = indexed(source, uri, "key")
    [cause] = advice.find_causes(ds, keys, measure(ds, own_scan(ds, str(source)), lookups[0]))
    assert fact in cause.fact


@pytest.mark.parametrize(("good_gain", "is_advised"), [(0, False), (math.inf, True)])
def test_only_a_small_gain_gets_advice(tmp_path, uri, monkeypatch, capsys, good_gain, is_advised):
    monkeypatch.setattr(advice, "GOOD_GAIN", good_gain)
    lookup.run(str(parquet_file(tmp_path)), uri, None, check=False)
    assert ("The table is small" in capsys.readouterr().out) == is_advised
