"""A scan of many rows keeps a dictionary column as indices, and returns what packing its values would."""

import itertools

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

ROWS = 20_000
SIZES = ["small", "medium", "unused", "large"]


def sizes(rows=ROWS, key_type="int8"):
    random = np.random.default_rng(0)
    keys = pa.array(random.choice([0, 1, 3], rows), key_type, mask=random.random(rows) < 0.1)
    return pa.table({"id": np.arange(rows), "size": pa.DictionaryArray.from_arrays(keys, SIZES, ordered=True)})


def words(values, key_type="int32"):
    return pa.table({"id": np.arange(len(values)), "word": pa.array(values, pa.dictionary(key_type, pa.string()))})


def dictionaries(column):
    return [chunk.dictionary.to_pylist() for chunk in column.chunks]


@pytest.fixture(params=["written", "adopted"])
def store(request, tmp_path):
    def store(table):
        if request.param == "written":
            return pilum.write_dataset(table, tmp_path / "ds")
        pq.write_table(table, tmp_path / "file.parquet", row_group_size=ROWS // 2)
        return pilum.adopt(tmp_path / "file.parquet", tmp_path / "ds")

    return store


@pytest.mark.parametrize("key_type", ["int8", "uint32", "int64"])
def test_the_categories_keep_their_order_and_their_unused_values(store, key_type):
    table = sizes(key_type=key_type)
    read = store(table).to_table()
    read.validate(full=True)
    assert read.schema == table.schema
    assert read.to_pydict() == table.to_pydict()
    assert all(dictionary == SIZES for dictionary in dictionaries(read["size"]))


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("size <> 'medium'", lambda row: row["size"] in ("small", "large")),
        ("size IS NULL", lambda row: row["size"] is None),
        ("id % 2 = 0", lambda row: row["id"] % 2 == 0),
        ("size = 'small' AND id % 999 = 0", lambda row: row["size"] == "small" and row["id"] % 999 == 0),
        ("size > 'm' AND length(size) + id % 2 = 6", lambda row: row["size"] == ["medium", "small"][row["id"] % 2]),
    ],
)
def test_a_filter_returns_its_rows_with_all_the_categories(store, where, passes):
    table = sizes()
    read = store(table).to_table(filter=where)
    assert read.to_pylist() == list(filter(passes, table.to_pylist()))
    assert all(dictionary == SIZES for dictionary in dictionaries(read["size"]))


def test_a_column_can_be_returned_twice_and_computed_from(store):
    table = sizes()
    ds = store(table)
    twice = ds.to_table({"a": "size", "b": "size"}, offset=3, limit=ROWS - 7)
    assert twice["a"].to_pylist() == twice["b"].to_pylist() == table["size"].to_pylist()[3:-4]

    computed = ds.to_table({"size": "size", "loud": "upper(size)"})
    assert computed["size"].type == table["size"].type
    assert computed["loud"].to_pylist() == pc.utf8_upper(table["size"].cast(pa.string())).to_pylist()


def test_other_values_follow_the_categories_only_if_a_returned_row_has_them(uri):
    ds = pilum.write_dataset(words(["ant"]), uri)
    ds.insert(words(["gone", "dog", "cat", "ant", "bee"] * (ROWS // 5)))
    ds.delete("word = 'gone'")
    read = ds.to_table(filter="id > 1 AND id % 5 < 4")
    assert read["word"].to_pylist()[:3] == ["cat", "ant", "dog"]
    assert dictionaries(read["word"]) == [["ant", "cat", "dog"]]


def test_a_batch_is_split_where_its_keys_are_too_few(uri):
    values = [f"word {row // 100}" for row in range(ROWS)]
    halves = [words(values[: ROWS // 2], "int8"), words(values[ROWS // 2 :], "int8")]
    read = pilum.write_dataset(pa.concat_tables(halves), uri).to_table()
    read.validate(full=True)
    assert read["word"].to_pylist() == values


def test_a_field_of_a_struct_is_null_where_the_struct_is(store):
    size = sizes()["size"].chunk(0)
    item = pa.StructArray.from_arrays([size], ["size"], mask=pa.array(np.arange(ROWS) % 7 == 0))
    read = store(pa.table({"item": item})).to_table(["item.size"])
    assert read.column(0).to_pylist() == pc.struct_field(item, "size").to_pylist()


def test_files_that_store_the_column_in_different_ways_are_read_together(tmp_path):
    (tmp_path / "files").mkdir()
    tables = [sizes(rows) for rows in (5_000, 10, 10, 5_000, 5_000)]
    for number, table in enumerate(tables):
        pq.write_table(table, tmp_path / "files" / f"{number}.parquet", use_dictionary=number != 3)
    read = pilum.adopt(tmp_path / "files", tmp_path / "ds").to_table(["size"])
    assert read["size"].to_pylist() == pa.concat_tables(tables)["size"].to_pylist()


@pytest.mark.parametrize("value_type", [pa.string(), pa.string_view(), pa.float64(), pa.date32()])
def test_small_fragments_make_one_batch_with_one_dictionary(uri, value_type):
    values = pa.array([1, 2, 3, 4], "int32").cast(value_type)

    def table(keys):
        return pa.table({"c": pa.DictionaryArray.from_arrays(pa.array(keys, "int32"), values)})

    ds = pilum.write_dataset(pa.table({"c": pa.DictionaryArray.from_arrays(pa.array([0], "int32"), values[:1])}), uri)
    parts = [[2, None] * 2_500, [None, 3, 0], [1, 2] * 2_500, [3]]
    for keys in parts:
        ds.insert(table(keys))

    (read,) = ds.to_table()["c"].chunks
    assert read.dictionary.to_pylist() == [values[key].as_py() for key in (0, 2, 3, 1)]
    assert read.to_pylist() == table([0, *itertools.chain(*parts)])["c"].to_pylist()
