"""The command's verbs and options for keys, order and changes."""

import json
from pathlib import Path

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_command import run

STOCK = {"shop": [1, 1, -2], "sku": ["007", "b", "007"], "n": [10, None, 30]}


@pytest.fixture
def ds(uri):
    return pilum.write_dataset(STOCK, uri, primary_key=["shop", "sku"])


@pytest.fixture
def source(tmp_path):
    """Writes rows to a file of the format that a suffix names."""

    def write(rows, suffix="csv"):
        path = tmp_path / f"source.{suffix}"
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        elif suffix == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            path.write_text("".join(",".join(map(str, line)) + "\n" for line in [rows[0], *map(dict.values, rows)]))
        return path

    return write


each_format = pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])


def latest(ds):
    return [tuple(row.values()) for row in pilum.dataset(ds.uri).to_table(order_by=["shop", "sku"]).to_pylist()]


def test_an_index_takes_several_columns_and_others_to_include(uri):
    pilum.write_dataset({**STOCK, "a,b": [1, 2, 3]}, uri)
    run("index", uri, "shop", "sku", "--include", "n")
    run("index", uri, "sku,n")
    run("index", uri, "a,b")
    assert [index.field_names for index in pilum.dataset(uri).describe_indices()][:2] == [["shop", "sku"], ["sku", "n"]]
    assert "shop_sku_idx: BTREE on shop, sku with n" in run("info", uri)
    assert "BTREE" in run("index", uri, "shop", "sku", "--kind", "bitmap", status=1)


def test_rows_are_ordered_as_in_sql(ds, uri, tmp_path):
    assert run("query", uri, "-c", "shop,n", "--order-by", "n desc") == "shop,n\n-2,30\n1,10\n1,\n"
    assert run("query", uri, "-c", "sku", "--order-by", "shop DESC, n asc nulls first", "--limit", 1) == "sku\nb\n"
    assert "Order: n DESC NULLS FIRST" in run("explain", uri, "--order-by", "n desc nulls first")
    run("export", uri, tmp_path / "out.parquet", "--order-by", "shop")
    assert pq.read_table(tmp_path / "out.parquet")["n"].to_pylist() == [30, 10, None]
    assert 'did you mean "shop"' in run("query", uri, "--order-by", "shopp desc", status=1)


def test_an_import_sets_a_key_that_later_imports_keep(uri, source):
    twice = source([{"a": 1, "b": "x"}, {"a": 1, "b": "y"}])
    assert "key" in run("import", twice, uri, "--primary-key", "a", status=1)
    run("import", twice, uri, "--primary-key", "a,b")
    assert "(a, b)" in run("import", twice, uri, "--mode", "append", status=1)
    assert "Primary key: a, b" in run("info", uri)


def test_a_primary_key_is_shown_removed_and_set(ds, uri):
    assert "Primary key: shop, sku" in run("primary-key", uri)
    assert ds.latest_version == ds.version
    assert "No primary key" in run("primary-key", uri, "--remove")
    assert "primary key" in run("get", uri, 1, status=1)
    assert "007" in run("primary-key", uri, "sku", status=1)
    assert "Primary key: sku, shop" in run("primary-key", uri, "sku", "shop")
    run("primary-key", uri, "sku", "--remove", status=2)


def test_get_reads_each_value_as_its_column_s_type(ds, uri):
    ds.delete("shop = 1")
    assert run("get", uri, -2, "007", 1, "007", "-c", "sku,n") == "sku,n\n007,30\n,\n"
    assert run("get", uri, 1, "007", "-c", "n", "--version", 1, "-f", "jsonl") == '{"n":10}\n'
    assert "shop" in run("get", uri, 1, "007", 1, status=1)
    assert "one" in run("get", uri, "one", "007", status=1)


def test_changes_prints_the_commits_in_a_range(ds, uri):
    ds.update({"n": "11"}, "n = 10")
    ds.delete("n = 30")
    header, *lines = run("changes", uri, "--since", 1, "-c", "n").splitlines()
    assert header == "n,_commit_version,_change_type"
    assert lines == ["10,2,update_preimage", "11,2,update_postimage", "30,3,delete"]
    assert run("changes", uri, "--since", 0, "--until", 1).count(",1,insert\n") == 3
    assert "version" in run("changes", uri, "--since", 9, status=1)


@each_format
def test_a_merge_by_the_key_deletes_by_a_column_that_only_its_source_has(ds, uri, source, suffix):
    batch = [(1, "007", 0, "d"), (1, "b", 21, "u"), (3, "c", 40, "u"), (4, "d", 0, "d")]
    path = source([dict(zip([*STOCK, "op"], row, strict=True)) for row in batch], suffix)
    report = run("merge", path, uri, "--delete-if", "source.op = 'd'", "--insert-if", "op <> 'd'")
    assert "Inserted 1 rows, updated 1 and deleted 1" in report
    assert (latest(ds), ds.latest_version) == ([(-2, "007", 30), (1, "b", 21), (3, "c", 40)], ds.version + 1)


@each_format
def test_a_merge_refuses_a_column_that_it_would_lose(ds, uri, source, suffix):
    assert "extra" in run("merge", source([{"shop": 1, "sku": "b", "n": 1, "extra": 2}], suffix), uri, status=1)
    assert ds.latest_version == ds.version


def test_a_merge_needs_its_columns_where_there_is_no_key(uri, source):
    pilum.write_dataset({"id": [1]}, uri)
    assert "primary key" in run("merge", source([{"id": 2}]), uri, status=1)


@each_format
def test_a_fill_adds_and_replaces_columns_by_keys_of_other_names(ds, uri, source, suffix):
    rows = [{"store": -2, "code": "007", "n": 31, "score": 0.5}, {"store": 9, "code": "008", "n": 0, "score": 1.5}]
    assert "Filled 1 rows" in run("fill", source(rows, suffix), uri, "--on", "shop,sku", "--source-on", "store,code")
    assert latest(ds) == [(-2, "007", 31, 0.5), (1, "007", 10, None), (1, "b", None, None)]


def test_a_fill_refuses_repeated_keys_and_columns_of_the_primary_key(ds, uri, source):
    assert "007" in run("fill", source([{"sku": "007", "score": n} for n in (1, 2)]), uri, "--on", "sku", status=1)
    assert "sku" in run("fill", source([{"n": 10, "sku": "z"}]), uri, "--on", "n", status=1)
    assert ds.latest_version == ds.version


def test_a_purge_erases_a_deleted_value_unless_a_tag_keeps_it(uri):
    def holders():
        return [path for path in Path(uri).rglob("*") if path.is_file() and b"gone@example" in path.read_bytes()]

    ds = pilum.write_dataset({"mail": ["gone@example.org", "kept"]}, uri, config={"compression": "none"})
    ds.tags.create("audit", 1)
    ds.delete("mail <> 'kept'")
    assert "audit" in run("purge", uri, status=1)
    assert holders() != []

    ds.tags.delete("audit")
    assert "Removed" in run("purge", uri)
    assert (holders(), pilum.dataset(uri).to_table()["mail"].to_pylist()) == ([], ["kept"])


def test_sql_reads_a_parameter_as_the_type_of_the_column_beside_it(ds, uri):
    query, table = "SELECT n FROM t WHERE sku = $sku AND shop < $shop", ["--table", f"t={uri}"]
    params = ["-p", "sku=007", "--param", "shop=-1"]
    assert run("sql", query, *table, *params) == "n\n30\n"
    assert "shop < -1" in run("explain", "--sql", query, *table, *params)
    assert "$sku" in run("sql", query, *table, status=1)
