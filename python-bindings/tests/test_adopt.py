"""Other writers' Parquet files open in place."""

import duckdb
import numpy as np
import pilum
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same, ids, orders, rows_of

ROWS = 4000
POSITIONS = [ROWS - 1, 0, 2500, 2499, 777, 0]


@pytest.fixture(scope="module")
def flat():
    """Flat columns of each physical type, a seventh of them null, and a struct."""
    rng = np.random.default_rng(1)

    def column(values, data_type=None):
        return pa.array(values, data_type, mask=rng.random(ROWS) < 1 / 7)

    words = [f"word-{number}" for number in rng.integers(0, 900, ROWS)]
    columns = {
        "id": np.arange(ROWS),
        "int": column(rng.integers(-(2**31), 2**31, ROWS, dtype="i4")),
        "long": column(rng.integers(-(2**63), 2**63, ROWS)),
        "float": column(rng.random(ROWS, dtype="f4")),
        "double": column(rng.random(ROWS)),
        "flag": column(rng.random(ROWS) < 0.5),
        "time": column(rng.integers(0, 2**50, ROWS), pa.timestamp("us")),
        "price": column(rng.integers(-9999, 9999, ROWS, dtype="i4")).cast(pa.decimal128(20, 2)),
        "text": column(words),
        "blob": column([word.encode() for word in words]),
        "point": column([{"v": int(v) if v % 5 else None} for v in rng.integers(0, 10**6, ROWS)]),
    }
    return pa.table(columns)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.parquet"


@pytest.fixture
def folder(tmp_path):
    """Three files of ten rows each, among files that are not data."""
    folder = tmp_path / "export"
    folder.mkdir()
    for part in (2, 0, 1):
        pq.write_table(orders(10, part * 10), folder / f"part-{part}.parquet")
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_bytes(b"crc")
    pq.write_table(orders(10, 500), folder / ".unfinished.parquet")
    return folder


def assert_reads_sparsely(ds, table):
    assert_same(ds.to_table(), table)
    assert_same(ds.take(POSITIONS), table, POSITIONS)
    scanner = ds.scanner(row_ranges=rows_of([3210]))
    assert_same(scanner.to_table(), table, [3210])
    profile = scanner.profile()
    assert (profile["dense_pages"], profile["row_groups_read"]) == (0, 1)
    assert profile["sparse_pages"] > 0


def write_small_pages(table, path, **options):
    pq.write_table(table, path, row_group_size=2500, data_page_size=1024, write_batch_size=100, **options)


def test_a_folder_is_adopted_in_name_order_without_markers_or_hidden_files(folder, uri):
    assert ids(pilum.adopt(folder, uri), None) == list(range(30))


def test_a_glob_adopts_only_what_it_matches(folder, uri):
    assert ids(pilum.adopt(str(folder / "part-[02].parquet"), uri), None) == [*range(10), *range(20, 30)]


def test_a_list_is_adopted_in_its_own_order(folder, uri):
    ds = pilum.adopt([folder / "part-2.parquet", str(folder / "part-0.parquet")], uri)
    assert ids(ds, None) == [*range(20, 30), *range(10)]


def test_a_relative_source_is_found_from_another_directory(folder, uri, monkeypatch):
    monkeypatch.chdir(folder)
    pilum.adopt("part-1.parquet", uri)
    monkeypatch.chdir(folder.parent)
    assert ids(pilum.dataset(uri), None) == list(range(10, 20))


def test_adopted_and_written_rows_mix(folder, uri):
    pilum.adopt(folder / "part-0.parquet", uri)
    pilum.write_dataset(orders(10, 10), uri, mode="append")
    ds = pilum.adopt(folder / "part-2.parquet", uri, mode="append")
    assert ds.version == 3
    assert_same(ds.to_table(), pa.concat_tables(orders(10, start) for start in (0, 10, 20)))


def test_adoption_neither_copies_nor_touches_its_source(source, uri):
    pq.write_table(orders(30_000), source)
    before = source.read_bytes(), source.stat().st_mtime_ns
    ds = pilum.adopt(source, uri)
    assert [str(file) for file in ds.data_files()] == [str(source)]
    assert sum(file.stat().st_size for file in uri.rglob("*") if file.is_file()) < source.stat().st_size / 20
    pilum.write_dataset(orders(1), uri, mode="overwrite")
    assert (source.read_bytes(), source.stat().st_mtime_ns) == before


def test_a_file_without_rows_is_adopted(source, uri):
    pq.write_table(orders(0), source)
    assert_same(pilum.adopt(source, uri).to_table(), orders(0))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_codec_reads_sparsely(flat, source, uri, codec, version):
    write_small_pages(flat, source, compression=codec, data_page_version=version)
    assert_reads_sparsely(pilum.adopt(source, uri), flat)


DELTA = dict.fromkeys(["id", "int", "long", "time"], "DELTA_BINARY_PACKED")
ENCODINGS = {
    "plain": {"use_dictionary": False},
    "dictionary": {},
    "dictionary that overflows": {"dictionary_pagesize_limit": 2048},
    "delta": {
        "use_dictionary": False,
        "column_encoding": DELTA | {"text": "DELTA_BYTE_ARRAY", "blob": "DELTA_LENGTH_BYTE_ARRAY"},
    },
}


@pytest.mark.parametrize("page_index", [True, False], ids=["page index", "no page index"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_reads_sparsely(flat, source, uri, encoding, version, page_index):
    write_small_pages(flat, source, data_page_version=version, write_page_index=page_index, **ENCODINGS[encoding])
    assert_reads_sparsely(pilum.adopt(source, uri), flat)


def test_split_floats_read_rightly(flat, source, uri):
    write_small_pages(flat, source, use_dictionary=False, use_byte_stream_split=["float", "double"])
    assert_same(pilum.adopt(source, uri).take(POSITIONS), flat, POSITIONS)


def write_with_duckdb(table, path):
    duckdb.from_arrow(table).write_parquet(str(path))


def write_with_polars(table, path):
    polars.from_arrow(table).write_parquet(path)


@pytest.mark.parametrize("write", [write_with_duckdb, write_with_polars])
def test_files_of_other_engines_read_sparsely(flat, source, uri, write):
    write(flat, source)
    assert_reads_sparsely(pilum.adopt(source, uri), pq.read_table(source))


@pytest.mark.parametrize("page_index", [True, False], ids=["page index", "no page index"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_rows_of_nested_lists_are_found_across_pages(source, uri, version, page_index):
    lengths = np.random.default_rng(2).integers(0, 6, ROWS).tolist()
    lists = [None if n == 5 else [[row] * n, None, []][:n] for row, n in enumerate(lengths)]
    lists[777] = [list(range(3000))]
    table = pa.table({"lists": lists})
    write_small_pages(table, source, use_dictionary=False, data_page_version=version, write_page_index=page_index)
    ds = pilum.adopt(source, uri)
    positions = [*POSITIONS, 776, 778, *range(5, ROWS, 97)]
    assert_same(ds.take(positions), table, positions)
    assert_same(ds.to_table(), table)


def test_a_file_without_a_page_index_is_still_read_by_the_page(source, uri):
    table = orders(40_000)
    pq.write_table(table, source, data_page_size=4096, use_dictionary=False, write_page_index=False)
    pilum.adopt(source, uri)
    scanner = pilum.dataset(uri).scanner(row_ranges=rows_of([31_000]))
    assert scanner.profile()["data_bytes_read"] < source.stat().st_size / 10
    assert_same(scanner.to_table(), table, [31_000])


def test_a_file_without_statistics_is_filtered_rightly(source, uri):
    pq.write_table(orders(100), source, row_group_size=10, write_statistics=False)
    assert ids(pilum.adopt(source, uri), "id > 97 OR id IS NULL") == [98, 99]
