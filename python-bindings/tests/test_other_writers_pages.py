"""Offset indexes, page headers and chunk offsets that another writer got wrong change no row."""

import itertools

import duckdb
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forge import forged
from other_writers import (
    NUMBERS,
    PAGE_ROWS,
    ROWS,
    WORD_FILTERS,
    WORDS,
    assert_has_rows,
    assert_is_read_rightly,
    source_fixture,  # noqa: F401
    write,
)
from support import numbered

# Offset indexes

LISTS = {
    # Later pages seem to start three rows late, which is still within the file.
    "three more values": [[row, row] if row < 3 else [row] for row in range(ROWS)],
    "more values on a late page": [[row, row] if row == 2200 else [row] for row in range(ROWS)],
    "many more values": [[row] * (row % 5) for row in range(ROWS)],
    "maps": pa.array([{"a": row, "b": 0} if row < 3 else {"a": row} for row in range(ROWS)], pa.map_("str", "int64")),
    "lists of lists": [[[row], [row]] if row < 3 else [[row]] for row in range(ROWS)],
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("page_rows", [PAGE_ROWS, ROWS], ids=["many pages", "one page"])
@pytest.mark.parametrize("name", LISTS)
def test_an_offset_index_that_counts_values_gives_no_other_row(source, uri, name, page_rows, version):
    write(LISTS[name], source, max_rows_per_page=page_rows, data_page_version=version)
    with forged(source) as file:
        for chunk in file.chunks("x"):
            counts = [(page.header.v1 or page.header.v2).num_values for page in chunk.data_pages]
            starts = itertools.accumulate(counts[:-1], initial=0)
            for location, start in zip(chunk.offset_index.page_locations, starts, strict=True):
                location.first_row_index = start
    assert_is_read_rightly(source, uri)


def sizes_leave_out_headers(chunk):
    for location, page in zip(chunk.offset_index.page_locations, chunk.data_pages, strict=True):
        location.compressed_page_size -= page.header_size


def offsets_point_past_headers(chunk):
    for location, page in zip(chunk.offset_index.page_locations, chunk.data_pages, strict=True):
        location.offset += page.header_size


def offsets_leave_out_the_magic_bytes(chunk):
    for location in chunk.offset_index.page_locations:
        location.offset -= 4


def offsets_lie_beyond_the_file(chunk):
    for location in chunk.offset_index.page_locations:
        location.offset += 1 << 30


def every_page_starts_at_row_zero(chunk):
    for location in chunk.offset_index.page_locations:
        location.first_row_index = 0


def rows_are_counted_from_one(chunk):
    for location in chunk.offset_index.page_locations:
        location.first_row_index += 1


def later_pages_start_a_row_late(chunk):
    for location in chunk.offset_index.page_locations[1:]:
        location.first_row_index += 1


def the_last_page_is_missing(chunk):
    chunk.offset_index.page_locations.pop()


def a_middle_page_is_missing(chunk):
    chunk.offset_index.page_locations.pop(2)


def no_page_is_listed(chunk):
    chunk.offset_index.page_locations.clear()


@pytest.mark.parametrize("use_dictionary", [True, False], ids=["dictionary", "plain"])
@pytest.mark.parametrize(
    "mistake",
    [
        sizes_leave_out_headers,
        offsets_point_past_headers,
        offsets_leave_out_the_magic_bytes,
        offsets_lie_beyond_the_file,
        every_page_starts_at_row_zero,
        rows_are_counted_from_one,
        later_pages_start_a_row_late,
        the_last_page_is_missing,
        a_middle_page_is_missing,
        no_page_is_listed,
    ],
)
def test_an_offset_index_that_does_not_match_the_pages_is_ignored(source, uri, mistake, use_dictionary):
    write(NUMBERS, source, use_dictionary=use_dictionary)
    with forged(source) as file:
        mistake(file.chunks("x")[0])
    assert_is_read_rightly(source, uri, ["x = 1500", "x < 501"])


def test_a_file_with_a_wrong_offset_index_is_still_read_by_the_page(source, uri):
    write(NUMBERS, source, use_dictionary=False)
    with forged(source) as file:
        for chunk in file.all_chunks:
            sizes_leave_out_headers(chunk)
    pilum.adopt(source, uri)
    profile = pilum.dataset(uri).scanner(offset=1700, limit=1).profile()
    assert profile["sparse_pages"] + profile["dense_pages"] == 2


# Page headers and the places of chunks


@pytest.mark.parametrize("page_index", [True, False], ids=["page index", "no page index"])
@pytest.mark.parametrize("name", LISTS)
def test_version_2_pages_that_state_values_for_rows_are_read(source, uri, name, page_index):
    write(LISTS[name], source, data_page_version="2.0", write_page_index=page_index)
    with forged(source) as file:
        file.footer.created_by = b"parquet-cpp-arrow version 10.0.1"
        for chunk in file.chunks("x"):
            for page in chunk.data_pages:
                page.header.v2.num_rows = page.header.v2.num_values
    assert_is_read_rightly(source, uri)


@pytest.mark.parametrize("use_dictionary", [True, False], ids=["dictionary", "plain"])
def test_version_2_pages_that_miscount_their_nulls_are_read(source, uri, use_dictionary):
    values = [None if row % 50 == 0 else str(row) for row in range(ROWS)]
    write(values, source, data_page_version="2.0", write_page_index=False, use_dictionary=use_dictionary)
    with forged(source) as file:
        first, *others = (page.header.v2 for page in file.chunks("x")[0].data_pages)
        for header in others:
            first.num_nulls += header.num_nulls
            header.num_nulls = 0
    assert_has_rows(pilum.adopt(source, uri), numbered(values))


def test_version_2_pages_that_early_arrow_compressed_without_saying_so_are_read(source, uri):
    write(WORDS, source, data_page_version="2.0", write_page_index=False, use_dictionary=False)
    with forged(source) as file:
        file.footer.created_by = b"parquet-cpp version 1.5.1-SNAPSHOT"
        for page in file.chunks("x")[0].data_pages:
            assert page.header.v2.is_compressed
            page.header.v2.is_compressed = False
    assert_has_rows(pilum.adopt(source, uri), numbered(WORDS))


@pytest.mark.parametrize("page_index", [True, False], ids=["page index", "no page index"])
@pytest.mark.parametrize("offset", [None, 0])
def test_a_dictionary_page_is_found_without_its_offset(source, uri, offset, page_index):
    write(WORDS, source, write_page_index=page_index)
    with forged(source) as file:
        metadata = file.chunks("x")[0].metadata
        metadata.data_page_offset = metadata.dictionary_page_offset
        metadata.dictionary_page_offset = offset
    assert_has_rows(pilum.adopt(source, uri), numbered(WORDS))


def test_a_data_page_offset_that_leaves_out_the_dictionarys_header_is_not_followed(source, uri):
    write(WORDS, source, write_page_index=False)
    with forged(source) as file:
        [chunk] = file.chunks("x")
        chunk.metadata.data_page_offset -= chunk.pages[0].header_size
    assert_is_read_rightly(source, uri, WORD_FILTERS)


def adopt_texts(folder, values):
    """A file whose plain column of text has the bytes `values`, whether or not they are UTF-8."""
    texts = pa.array(values, pa.binary())
    unchecked = pa.Array.from_buffers(pa.string(), len(texts), texts.buffers())
    pq.write_table(pa.table({"text": unchecked}), folder / "texts.parquet", use_dictionary=False)
    return pilum.adopt(folder / "texts.parquet", folder / "dataset")


@pytest.mark.parametrize("letter", ["a", "é"])
def test_plain_texts_of_every_short_length_are_read_whole(tmp_path, letter):
    texts = [f"{row}{letter * 140}"[: row % 140] for row in range(5000)]
    dataset = adopt_texts(tmp_path, [text.encode() for text in texts])
    assert dataset.to_table()["text"].to_pylist() == texts
    assert dataset.take(range(60, 70))["text"].to_pylist() == texts[60:70]


@pytest.mark.parametrize("broken", [[b"b\xff", b"c"], [b"b\xc3", b"\xa9c"]], ids=["no character", "a split one"])
def test_text_that_is_not_utf8_is_an_error(tmp_path, broken):
    dataset = adopt_texts(tmp_path, [b"a"] * 5000 + broken + ["é".encode()])
    for read in (dataset.to_table, lambda: dataset.take([5000, 5001])):
        with pytest.raises(pilum.CorruptDataError, match=r"texts\.parquet"):
            read()


@pytest.mark.parametrize(
    "value",
    ["n", "(n::bigint + 2147483648)::uinteger", "[n, NULL, n // 2]", "[[n], []]", "{'a': n}", "MAP {'a': n}"],
)
def test_duckdbs_deltas_of_33_bits_are_read(tmp_path, value):
    numbers = "if(range % 1000 = 0, NULL, (hash(range) % 4294967296 - 2147483648::bigint)::int)"
    rows = duckdb.sql(f"SELECT {value} AS x FROM (SELECT {numbers} AS n FROM range(6000))")
    file = str(tmp_path / "deltas.parquet")
    duckdb.execute("COPY rows TO $file (PARQUET_VERSION v2)", {"file": file})
    assert "DELTA_BINARY_PACKED" in str(pq.read_metadata(file).row_group(0).to_dict())

    dataset = pilum.adopt(file, tmp_path / "dataset")
    wanted = rows.to_arrow_table()["x"].to_pylist()
    assert dataset.to_table()["x"].to_pylist() == wanted
    assert dataset.take([1, 4000, 5999])["x"].to_pylist() == [wanted[1], wanted[4000], wanted[5999]]
    dataset.validate()
