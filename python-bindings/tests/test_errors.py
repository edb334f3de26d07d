"""Bad input and damaged files give typed errors that name the cause."""

import os
import shutil
import subprocess
import sys

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import INDEX_KINDS, assert_same, ids, orders


@pytest.fixture
def ds(uri):
    return pilum.write_dataset(orders(100), uri)


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "monday.parquet"
    pq.write_table(orders(100), source)
    return source


@pytest.mark.parametrize(
    ("error", "builtin"),
    [
        (pilum.InvalidInputError, ValueError),
        (pilum.OutOfRangeError, IndexError),
        (pilum.NotFoundError, ValueError),
        (pilum.ConflictError, Exception),
        (pilum.CorruptDataError, Exception),
        (pilum.StorageError, OSError),
        (pilum.UnsupportedError, NotImplementedError),
    ],
)
def test_each_error_is_a_pilum_error_and_a_builtin_one(error, builtin):
    assert issubclass(error, pilum.PilumError)
    assert issubclass(error, builtin)


USES_OF_A_NAME = {
    "filter": lambda ds, name: ds.to_table(filter=f"{name} > 0"),
    "filter that is never true": lambda ds, name: ds.to_table(filter=f"false AND {name} > 0"),
    "count": lambda ds, name: ds.count_rows(f"id < 0 AND {name} > 0"),
    "columns": lambda ds, name: ds.to_table(columns=[name]),
    "computed column": lambda ds, name: ds.to_table(columns={"twice": f"{name} * 2"}),
    "take": lambda ds, name: ds.take([0], columns=[name]),
    "index": lambda ds, name: ds.create_scalar_index(name, "BTREE"),
}


@pytest.mark.parametrize("use", USES_OF_A_NAME)
def test_an_unknown_column_is_named_with_the_nearest_one(ds, use):
    with pytest.raises(pilum.InvalidInputError, match=r"amuont.*amount"):
        USES_OF_A_NAME[use](ds, "amuont")


@pytest.mark.parametrize(
    "where",
    [
        "id >",
        "(id = 1",
        "id = 1)",
        "id = 1 id = 2",
        "id = 1; SELECT 1",
        "note = 'open",
        "id IN (SELECT 1)",
        "no_such_function(id)",
        "sum(id) > 1",
        "id.leaf = 1",
        "id = $unbound",
        "id + 1",
        "note",
        "id = 'seven'",
        "id < 0 AND amount = 'much'",
        "id = DATE '2024-01-01'",
        "id > 0 AND DATE '2024-13-45' > DATE '2024-01-01'",
    ],
)
def test_a_malformed_or_mistyped_filter_is_invalid_input(ds, where):
    with pytest.raises(pilum.InvalidInputError):
        ds.to_table(filter=where)


@pytest.mark.parametrize("options", [{"limit": -1}, {"offset": -1}, {"use_scalar_index": "sometimes"}], ids=str)
def test_a_bad_scan_option_is_named(ds, options):
    with pytest.raises(pilum.InvalidInputError, match=next(iter(options))):
        ds.to_table(**options)


@pytest.mark.parametrize("options", [{"mode": "upsert"}, {"max_rows_per_file": 0}, {"page_size": 0}], ids=str)
def test_a_bad_write_option_is_named(uri, options):
    with pytest.raises(pilum.InvalidInputError, match=next(iter(options))):
        pilum.write_dataset(orders(1), uri, **options)


MISTYPED = {
    "mode of a write": lambda ds: ds.insert(orders(1), mode=None),
    "mode of an adoption": lambda ds: pilum.adopt(ds.data_files(), ds, mode=None),
    "params of a delete": lambda ds: ds.delete("id = $a", params=[1]),
    "query": lambda ds: pilum.sql(5, {}),
    "name of a table": lambda ds: pilum.sql("SELECT 1", {5: ds}),
    "options of a query": lambda ds: pilum.sql("SELECT 1", {}, ["runtime_filter.enabled"]),
    "tag": lambda ds: ds.tags.get_version(["a"]),
    "max_rows_per_group": lambda ds: ds.stats.dataset_stats("many"),
    "index_type": lambda ds: ds.create_scalar_index("id", pilum.indices.IndexConfig(5)),
    "parameters": lambda ds: ds.create_scalar_index("id", pilum.indices.IndexConfig("json", parameters=None)),
    "fragments of a fragment": lambda ds: ds.get_fragments()[0].to_table(fragments=[7]),
    "columns of a file": lambda ds: pilum.ParquetFile(ds.data_files()[0]).read(pilum.RowRanges.EMPTY, [0]),
}


@pytest.mark.parametrize("argument", MISTYPED)
def test_an_argument_of_the_wrong_kind_is_named(ds, argument):
    with pytest.raises(pilum.InvalidInputError, match=argument.split()[0]):
        MISTYPED[argument](ds)


def test_two_columns_cannot_share_a_name(uri):
    with pytest.raises(pilum.InvalidInputError, match="twin"):
        pilum.write_dataset(pa.table([[1], [2]], ["twin", "twin"]), uri)


def test_an_unknown_index_kind_is_named(ds):
    with pytest.raises(pilum.InvalidInputError, match=r"(?i)skiplist"):
        ds.create_scalar_index("id", "SKIPLIST")


def test_a_btree_refuses_a_column_that_is_not_scalar(uri):
    ds = pilum.write_dataset(pa.table({"tags": [[1], [2]]}), uri)
    with pytest.raises(pilum.InvalidInputError, match="tags"):
        ds.create_scalar_index("tags", "BTREE")


def test_a_missing_dataset_or_version_is_not_found(ds, uri, tmp_path):
    with pytest.raises(pilum.NotFoundError, match="nowhere"):
        pilum.dataset(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()
    with pytest.raises(pilum.NotFoundError, match="41"):
        pilum.dataset(uri, version=41)


def test_a_place_that_cannot_be_written_is_a_storage_error(source):
    with pytest.raises(pilum.StorageError):
        pilum.write_dataset(orders(1), source / "dataset")


@pytest.mark.parametrize("name", ["absent.parquet", "absent-*.parquet"])
def test_adopting_nothing_is_an_error_that_names_the_source(tmp_path, uri, name):
    with pytest.raises((pilum.NotFoundError, pilum.InvalidInputError), match="absent"):
        pilum.adopt(str(tmp_path / name), uri)


@pytest.mark.parametrize("content", [b"", b"id,name\n1,ann\n2,bo\n", b"PAR1" + b"\xff" * 40 + b"PAR1"])
def test_a_file_that_is_not_parquet_is_named_and_nothing_is_adopted(source, uri, content):
    source.with_name("tuesday.parquet").write_bytes(content)
    with pytest.raises((pilum.InvalidInputError, pilum.CorruptDataError), match=r"tuesday\.parquet"):
        pilum.adopt([source, source.with_name("tuesday.parquet")], uri)
    with pytest.raises(pilum.NotFoundError):
        pilum.dataset(uri)


def test_a_file_with_another_schema_is_named_and_not_adopted(source, uri):
    other = source.with_name("tuesday.parquet")
    pq.write_table(orders(1).set_column(0, "id", pa.array(["one"])), other)
    with pytest.raises(pilum.InvalidInputError, match=r"tuesday\.parquet"):
        pilum.adopt([source, other], uri)
    pilum.adopt(source, uri)
    with pytest.raises(pilum.InvalidInputError, match=r"tuesday\.parquet"):
        pilum.adopt(other, uri, mode="append")
    assert_same(pilum.dataset(uri).to_table(), orders(100))


def test_adopting_leaves_an_existing_dataset_alone(ds, source, uri):
    with pytest.raises(pilum.ConflictError):
        pilum.adopt(source, uri)
    assert pilum.dataset(uri).version == 1


def rewrite(path):
    pq.write_table(orders(50, start=1), path)


def swap_for_one_of_the_same_size(path):
    other, later = path.with_name("other"), path.stat().st_mtime + 5
    other.write_bytes(path.read_bytes())
    os.utime(other, (later, later))
    other.replace(path)


@pytest.mark.parametrize("change", [rewrite, swap_for_one_of_the_same_size, os.remove])
def test_an_adopted_file_that_changed_is_named_by_every_read(source, uri, change):
    ds = pilum.adopt(source, uri)
    ds.create_scalar_index("code", "BTREE")
    reads = [ds.to_table, lambda: ds.take([3]), lambda: ids(ds, "code = 3", use_scalar_index="always")]
    assert [len(read()) for read in reads] == [100, 1, 1]
    change(source)
    for read in [*reads, lambda: list(ds.to_batches()), lambda: pilum.dataset(uri).head(1)]:
        with pytest.raises(pilum.CorruptDataError, match=r"monday\.parquet"):
            read()


READ_EACH = """
import sys, pilum
# Without a cache, one damaged copy cannot be answered from the pages of another.
pilum.configure(cache_size=0)
for uri in sys.argv[1:]:
    try:
        ds = pilum.dataset(uri)
        print(ds.to_table(filter="code IN (0, 50, 99)", use_scalar_index="always")["id"].to_pylist())
    except pilum.PilumError as error:
        print(type(error).__name__, repr(str(error)))
"""


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]


def read_damaged_copies(uri, pattern):
    """Damages each file that matches in several ways, and yields its name with what a new process then reads."""
    damages = [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(byte ^ 0x55 for byte in content),
        *(lambda content, n=n: flip(content, (len(content) - 1) * n // 6) for n in range(7)),
    ]
    copies, names = [], []
    for file in (file for file in uri.glob(pattern) if file.is_file()):
        for damage in damages:
            copies.append(shutil.copytree(uri, uri.with_name(f"copy-{len(copies)}")))
            (copies[-1] / file.relative_to(uri)).write_bytes(damage(file.read_bytes()))
            names.append(file.name)
    run = subprocess.run([sys.executable, "-c", READ_EACH, *copies], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert copies
    return zip(names, run.stdout.splitlines(), strict=True)


def test_any_damage_to_a_manifest_is_named(ds, uri):
    for name, outcome in read_damaged_copies(uri, "_versions/*.manifest"):
        assert outcome.startswith("CorruptDataError")
        assert name in outcome


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_a_damaged_index_is_named_and_never_gives_wrong_rows(ds, uri, kind):
    right = str(ids(ds, "code IN (0, 50, 99)"))
    ds.create_scalar_index("code", kind)
    # Damage to a page that the lookup does not read may pass unnoticed.
    failures = [(name, outcome) for name, outcome in read_damaged_copies(uri, "_indices/**/*") if outcome != right]
    assert len(failures) >= 3
    for name, outcome in failures:
        assert outcome.startswith("CorruptDataError")
        assert name in outcome


def test_a_truncated_data_file_is_named(ds, uri, tmp_path):
    copy = shutil.copytree(uri, tmp_path / "copy")
    (file,) = (copy / "data").iterdir()
    os.truncate(file, file.stat().st_size // 2)
    run = subprocess.run([sys.executable, "-c", READ_EACH, copy], capture_output=True, text=True, check=True)
    assert run.stdout.startswith("CorruptDataError")
    assert file.name in run.stdout


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        ("amont = 1", 'no column "amont"; did you mean "amount"?'),
        ("di = 1", 'no column "di"; did you mean "id"?'),
        ("zebra = 1", 'no column "zebra"'),
        ("abss(id) = 1", 'no function "abss"; did you mean "abs"?'),
        ("ST_X(id) = 1", 'no function "st_x"'),
    ],
)
def test_a_name_is_suggested_only_if_it_is_close(uri, filter, message):
    ds = pilum.write_dataset({"id": [1], "amount": [2]}, uri)
    with pytest.raises(pilum.InvalidInputError) as raised:
        ds.to_table(filter=filter)
    assert str(raised.value) == message
