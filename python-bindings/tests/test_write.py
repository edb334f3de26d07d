"""Creating, appending and overwriting, and the versions that they leave."""

import multiprocessing
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime

import pandas as pd
import pilum
import polars
import pyarrow as pa
import pytest
from support import assert_same, ids, orders, rows_of

PEOPLE = pa.table({"id": [1, 2, 3], "name": ["ann", None, "cy"]})
INPUTS = {
    "table": lambda: PEOPLE,
    "batch": lambda: PEOPLE.to_batches()[0],
    "reader": lambda: PEOPLE.to_reader(max_chunksize=2),
    "pandas": lambda: pd.DataFrame(PEOPLE.to_pydict()),
    "polars": lambda: polars.from_arrow(PEOPLE),
    "list of dicts": PEOPLE.to_pylist,
    "iterator of batches": lambda: iter(PEOPLE.to_batches(max_chunksize=1)),
}


@pytest.mark.parametrize("form", INPUTS)
def test_every_form_of_input_is_written(uri, form):
    assert pilum.write_dataset(INPUTS[form](), uri).to_table().to_pylist() == PEOPLE.to_pylist()


def test_a_uri_may_be_text_or_a_path(uri):
    ds = pilum.write_dataset(PEOPLE, str(uri))
    for place in (uri, str(uri), ds.uri):
        assert_same(pilum.dataset(place).to_table(), PEOPLE)


def test_a_schema_gives_python_values_their_types(uri):
    schema = pa.schema({"id": pa.int8(), "name": pa.large_string()})
    assert_same(pilum.write_dataset(PEOPLE.to_pylist(), uri, schema=schema).to_table(), PEOPLE.cast(schema))


def test_an_empty_table_makes_a_dataset_that_takes_appends(uri):
    ds = pilum.write_dataset(PEOPLE.slice(0, 0), uri)
    assert (ds.count_rows(), ds.count_rows("id > 0")) == (0, 0)
    assert_same(ds.to_table(), PEOPLE.slice(0, 0))
    assert_same(pilum.write_dataset(PEOPLE, uri, mode="append").to_table(), PEOPLE)


def test_an_empty_iterator_takes_the_given_schema(uri):
    assert_same(pilum.write_dataset(iter([]), uri, schema=PEOPLE.schema).to_table(), PEOPLE.slice(0, 0))


def test_rows_are_split_into_fragments_in_order(uri):
    table = orders(250)
    ds = pilum.write_dataset(table.to_reader(max_chunksize=70), uri, max_rows_per_file=100)
    fragments = ds.get_fragments()
    assert [(f.fragment_id, f.physical_rows, f.count_rows()) for f in fragments] == [
        (0, 100, 100),
        (1, 100, 100),
        (2, 50, 50),
    ]
    assert_same(fragments[1].to_table(), table.slice(100, 100))
    stats = ds.stats.dataset_stats()
    assert (stats["num_fragments"], stats["num_deleted_rows"]) == (3, 0)


def test_page_size_sets_what_one_row_costs(tmp_path):
    def cost(name, **options):
        ds = pilum.write_dataset(orders(40_000), tmp_path / name, **options)
        scanner = ds.scanner(columns=["note"], row_ranges=rows_of([20_000]))
        assert_same(scanner.to_table(), orders(40_000).select(["note"]), [20_000])
        return scanner.profile()["data_bytes_read"]

    small, large = cost("default"), cost("large", page_size=1 << 17)
    assert 0 < small < 10_000
    assert large > 4 * small


def test_create_leaves_an_existing_dataset_alone(uri):
    pilum.write_dataset(PEOPLE, uri)
    with pytest.raises(pilum.ConflictError):
        pilum.write_dataset(orders(5), uri)
    assert_same(pilum.dataset(uri).to_table(), PEOPLE)


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_any_mode_creates_a_missing_dataset(uri, mode):
    ds = pilum.write_dataset(PEOPLE, uri, mode=mode)
    assert ds.version == 1
    assert_same(ds.to_table(), PEOPLE)


def test_an_append_matches_columns_by_name(uri):
    pilum.write_dataset(pa.table({"a": [1], "b": [2]}), uri)
    ds = pilum.write_dataset(pa.table({"b": [4], "a": [3]}), uri, mode="append")
    assert_same(ds.to_table(), pa.table({"a": [1, 3], "b": [2, 4]}))


@pytest.mark.parametrize(
    ("columns", "culprit"),
    [
        ({"id": [4], "name": ["di"], "extra": [0]}, "extra"),
        ({"id": [4], "name": [7]}, "name"),
        ({"id": [4], "name": [["di"]]}, "name"),
    ],
)
def test_an_append_with_another_schema_names_the_column_and_changes_nothing(uri, columns, culprit):
    pilum.write_dataset(PEOPLE, uri)
    with pytest.raises(pilum.InvalidInputError, match=culprit):
        pilum.write_dataset(pa.table(columns), uri, mode="append")
    assert pilum.dataset(uri).version == 1


def test_a_null_cannot_be_appended_to_a_required_column(uri):
    pilum.write_dataset(pa.table([[1]], pa.schema([pa.field("key", pa.int64(), nullable=False)])), uri)
    with pytest.raises(pilum.InvalidInputError, match="key"):
        pilum.write_dataset(pa.table({"key": [2, None]}), uri, mode="append")
    assert pilum.dataset(uri).to_table()["key"].to_pylist() == [1]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_stream_that_fails_halfway_leaves_the_last_version_whole(uri, mode):
    def batches():
        yield from orders(300, start=10).to_batches(max_chunksize=100)
        raise RuntimeError("the source dried up")

    pilum.write_dataset(orders(10), uri)
    with pytest.raises((RuntimeError, pilum.PilumError), match="dried up"):
        pilum.write_dataset(batches(), uri, schema=orders(1).schema, mode=mode, max_rows_per_file=100)
    ds = pilum.dataset(uri)
    assert ds.version == 1
    assert_same(ds.to_table(), orders(10))
    assert pilum.write_dataset(orders(5, start=10), uri, mode="append").count_rows() == 15


def test_every_old_version_still_opens(uri):
    pilum.write_dataset(orders(4), uri)
    pilum.write_dataset(orders(3, start=4), uri, mode="append")
    latest = pilum.write_dataset(PEOPLE, uri, mode="overwrite")
    tables = [orders(4), pa.concat_tables([orders(4), orders(3, start=4)]), PEOPLE]
    for version, table in enumerate(tables, 1):
        ds = pilum.dataset(uri, version=version)
        assert ds.version == version
        assert_same(ds.to_table(), table)
    history = latest.versions()
    assert [entry["version"] for entry in history] == [1, 2, 3]
    times = [entry["timestamp"] for entry in history]
    assert all(isinstance(time, datetime) for time in times)
    assert times == sorted(times)


def test_an_overwrite_never_reuses_a_fragment_id(uri):
    pilum.write_dataset(orders(4), uri, max_rows_per_file=2)
    ds = pilum.write_dataset(orders(4), uri, mode="overwrite")
    assert [fragment.fragment_id for fragment in ds.get_fragments()] == [2]
    assert len(ds.data_files()) == 1


def test_a_handle_stays_on_its_version_until_checkout_latest(uri):
    ds = pilum.write_dataset(orders(4), uri)
    pilum.write_dataset(PEOPLE, uri, mode="overwrite")
    assert (ds.version, ds.count_rows(), ds.schema) == (1, 4, orders(4).schema)
    ds.checkout_latest()
    assert (ds.version, ds.count_rows(), ds.schema) == (2, 3, PEOPLE.schema)


def test_a_copied_folder_opens_without_the_original(uri, tmp_path):
    pilum.write_dataset(orders(500), uri).create_scalar_index("id", "BTREE")
    shutil.copytree(uri, tmp_path / "copy")
    shutil.rmtree(uri)
    ds = pilum.dataset(tmp_path / "copy")
    assert_same(ds.to_table(), orders(500))
    assert ids(ds, "id = 77", use_scalar_index="always") == [77]
    assert all(str(tmp_path / "copy") in str(file) for file in ds.data_files())


def test_a_new_dataset_in_the_place_of_a_removed_one_shows_no_old_rows(uri):
    for start in (0, 1000):
        ds = pilum.write_dataset(orders(100, start), uri)
        ds.create_scalar_index("id", "BTREE")
        assert ids(pilum.dataset(uri), "id >= 0", use_scalar_index="always") == list(range(start, start + 100))
        shutil.rmtree(uri)


def append_five_times(uri, writer):
    for turn in range(5):
        pilum.write_dataset(pa.table({"id": [writer * 5 + turn]}), uri, mode="append")


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda workers: ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_rival_appends_all_land_once(uri, pool):
    pilum.write_dataset(pa.table({"id": [-1]}), uri)
    with pool(4) as workers:
        list(workers.map(append_five_times, [uri] * 4, range(4)))
    ds = pilum.dataset(uri)
    assert sorted(ids(ds, None)) == list(range(-1, 20))
    assert ds.version == 21


def test_one_of_several_rival_creates_wins(uri):
    start = threading.Barrier(4)

    def create(writer):
        start.wait()
        try:
            pilum.write_dataset(pa.table({"id": [writer]}), uri)
        except pilum.ConflictError:
            return []
        return [writer]

    with ThreadPoolExecutor(4) as workers:
        winners = [writer for won in workers.map(create, range(4)) for writer in won]
    assert len(winners) == 1
    assert ids(pilum.dataset(uri), None) == winners
