"""Statistics and column indexes that another writer got wrong change no answer."""

import math
import struct
from decimal import Decimal

import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from forge import Struct, forged
from other_writers import (
    ARROW2,
    CUT,
    CUT_PLACES,
    LONG_WORDS,
    NUMBER_FILTERS,
    NUMBERS,
    PAGE_ROWS,
    POLARS_2_0,
    PREFIX,
    ROWS,
    SEGMENT_GO,
    UNKNOWN_WRITER,
    WORD_FILTERS,
    WORDS,
    assert_aggregates,
    assert_is_read_rightly,
    cut_column_index,
    int64,
    passing,
    source_fixture,  # noqa: F401
    write,
    write_cut,
)
from support import BY_SCAN, ids, numbered

# Maxima that were cut short and not rounded up


CUT_FILTERS = [
    *(f"x {operator} '{PREFIX}{rest}'" for operator in ("=", "<>", "<", "<=", ">", ">=") for rest in ("", "b")),
    f"x IN ('short', '{PREFIX}a')",
    f"x NOT IN ('short', '{PREFIX}')",
    "x = 'the-greatest-value-of-all'",
    "x > 'the-greatest-value'",
]
LIKE_FILTERS = [f"x LIKE '{PREFIX}b%'", f"x NOT LIKE '{PREFIX}b%'", "x LIKE 'the-greatest-value%'"]


@pytest.mark.parametrize("writer", [SEGMENT_GO, None])
@pytest.mark.parametrize("where", CUT_PLACES)
def test_a_cut_maximum_of_text_changes_no_answer(source, uri, where, writer):
    write_cut(source, where, writer=writer)
    assert_is_read_rightly(source, uri, CUT_FILTERS + LIKE_FILTERS)


@pytest.mark.parametrize("where", CUT_PLACES)
def test_a_cut_maximum_of_bytes_changes_no_answer(source, uri, where):
    write_cut(source, where, "binary")
    assert_is_read_rightly(source, uri, CUT_FILTERS)


@pytest.mark.parametrize("tail", [b"\x00", b"\xff"])
@pytest.mark.parametrize("data_type", [pa.binary(), pa.binary(CUT + 1)], ids=str)
def test_a_cut_maximum_that_cannot_be_rounded_up_loses_no_row(source, uri, data_type, tail):
    value = b"\xff" * CUT + tail
    write(pa.array([value] * ROWS, data_type), source)
    with forged(source) as file:
        file.footer.created_by = SEGMENT_GO
        [chunk] = file.chunks("x")
        cut_column_index(chunk)
        chunk.metadata.statistics = None
    assert pilum.adopt(source, uri).count_rows("x = $value", params={"value": value}) == ROWS


@pytest.mark.parametrize("condition", [f"x <> '{PREFIX}b'", f"x = '{PREFIX}'", f"x <= '{PREFIX}a'"])
@pytest.mark.parametrize("where", CUT_PLACES)
def test_a_delete_spares_the_rows_beyond_a_cut_maximum(source, uri, where, condition):
    write_cut(source, where)
    ds = pilum.adopt(source, uri)
    ds.delete(condition)
    assert ids(ds, None) == passing(numbered(LONG_WORDS), f"NOT ({condition})")


@pytest.mark.parametrize("where", CUT_PLACES)
def test_cut_maxima_still_skip_what_they_can(source, uri, where):
    write_cut(source, where)
    ds = pilum.adopt(source, uri)
    assert ds.scanner(filter="x = 'zebra'").profile()["data_bytes_read"] < source.stat().st_size / 5


# Column indexes that contradict the chunk's statistics


def bounds_are_all_zero(index):
    index.min_values = index.max_values = [int64(0)] * len(index.null_pages)


def last_maximum_is_too_low(index):
    index.max_values[-1] = int64(2600)


def first_minimum_is_too_high(index):
    index.min_values[0] = int64(100)


def bounds_are_swapped(index):
    index.min_values, index.max_values = index.max_values, index.min_values


def bounds_are_empty(index):
    index.min_values = index.max_values = [b""] * len(index.null_pages)


def nulls_are_not_counted(index):
    index.null_counts = [0] * len(index.null_pages)


def null_counts_are_missing(index):
    index.null_counts = []


def every_page_is_called_null(index):
    bounds_are_empty(index)
    index.null_pages = [True] * len(index.null_pages)
    index.null_counts = [-1] * len(index.null_pages)


def a_page_is_counted_as_null(index):
    index.null_pages[3] = True
    index.null_counts[3] = PAGE_ROWS
    index.min_values[3] = index.max_values[3] = b""


def the_dictionary_has_an_entry(index):
    index.null_pages.insert(0, False)
    index.null_counts.insert(0, 0)
    index.min_values.insert(0, int64(0))
    index.max_values.insert(0, int64(0))


@pytest.mark.parametrize(
    "mistake",
    [
        bounds_are_all_zero,
        last_maximum_is_too_low,
        first_minimum_is_too_high,
        bounds_are_swapped,
        bounds_are_empty,
        nulls_are_not_counted,
        null_counts_are_missing,
        every_page_is_called_null,
        a_page_is_counted_as_null,
        the_dictionary_has_an_entry,
    ],
)
def test_a_column_index_that_contradicts_its_chunk_is_ignored(source, uri, mistake):
    write(NUMBERS, source)
    with forged(source) as file:
        mistake(file.chunks("x")[0].column_index)
    assert_is_read_rightly(source, uri, NUMBER_FILTERS)


def test_chunk_bounds_that_the_column_index_exceeds_are_ignored(source, uri):
    write(NUMBERS, source)
    with forged(source) as file:
        file.footer.created_by = UNKNOWN_WRITER
        file.chunks("x")[0].statistics.max_value = int64(PAGE_ROWS - 1)
    assert_is_read_rightly(source, uri, NUMBER_FILTERS)


@pytest.mark.parametrize("index", ["column_index", "offset_index"])
def test_a_page_index_that_cannot_be_parsed_is_ignored(source, uri, index):
    write(NUMBERS, source)
    with forged(source) as file:
        setattr(file.chunks("x")[0], index, b"\xff" * 9)
    assert_is_read_rightly(source, uri, NUMBER_FILTERS)


# Statistics that a writer is known to get wrong


def write_claiming(values, path, writer, **claims):
    """Writes a file without a page index, in the name of `writer`, with `claims` among the statistics of `x`."""
    write(values, path, write_page_index=False)
    with forged(path) as file:
        file.footer.created_by = writer
        statistics = file.chunks("x")[0].statistics
        for name, claim in ({"is_min_value_exact": None, "is_max_value_exact": None} | claims).items():
            setattr(statistics, name, claim)


@pytest.mark.parametrize(
    "writer",
    [
        b"parquet-cpp version 1.5.1-SNAPSHOT",
        b"parquet-cpp-arrow version 4.0.1",
        b"parquet-cpp-arrow version 5.0.0",
        ARROW2,
        b"Polars",
    ],
)
def test_nulls_are_found_in_a_dictionary_column_whose_writer_did_not_count_them(source, uri, writer):
    write_claiming(pa.array(WORDS).dictionary_encode(), source, writer, null_count=0)
    assert_is_read_rightly(source, uri, WORD_FILTERS)


@pytest.mark.parametrize("null_count", [0, ROWS, 3 * ROWS])
def test_the_null_count_of_text_from_polars_is_not_believed(source, uri, null_count):
    write_claiming(WORDS, source, b"Polars", null_count=null_count)
    assert_is_read_rightly(source, uri, WORD_FILTERS)


def test_a_delete_spares_the_nulls_that_were_not_counted(source, uri):
    write_claiming(pa.array(WORDS).dictionary_encode(), source, b"parquet-cpp-arrow version 4.0.1", null_count=0)
    ds = pilum.adopt(source, uri)
    ds.delete("x >= 'word'")
    assert ids(ds, None) == list(range(3, ROWS, 7))


@pytest.mark.parametrize("version", ["6.0.1", "10.0.1"])
def test_the_bounds_of_a_dictionary_column_from_older_arrow_may_cover_only_its_first_rows(source, uri, version):
    writer = f"parquet-cpp-arrow version {version}".encode()
    write_claiming(pa.array(WORDS).dictionary_encode(), source, writer, max_value=b"word-099")
    assert_is_read_rightly(source, uri, WORD_FILTERS)


def test_a_maximum_that_arrow2_took_from_the_first_page_loses_no_row(source, uri):
    write_claiming(NUMBERS, source, ARROW2, max_value=int64(PAGE_ROWS - 1))
    assert_is_read_rightly(source, uri, NUMBER_FILTERS)


@pytest.mark.parametrize("writer", [b"Polars", POLARS_2_0])
@pytest.mark.parametrize("bits", [32, 64])
def test_an_unsigned_number_that_polars_compared_as_signed_is_found(source, uri, bits, writer):
    greatest = 2 ** (bits - 1) + 5
    values = pa.array([*range(ROWS - 1), greatest], f"uint{bits}")
    write_claiming(values, source, writer, max_value=int64(2499)[: bits // 8])
    assert_is_read_rightly(source, uri, [f"x = {greatest}", "x > 2600", "x < 2600"])


def test_a_negative_decimal_that_polars_compared_as_bytes_is_found(source, uri):
    values = pa.array([Decimal(row - 5) for row in range(ROWS)], pa.decimal128(38, 0))
    write_claiming(values, source, b"Polars", min_value=(495).to_bytes(16, "big"))
    assert_is_read_rightly(source, uri, ["x = -5", "x < 100", "x > 100"])


@pytest.mark.parametrize("writer", [b"Polars", POLARS_2_0])
def test_the_floats_on_a_page_with_nan_that_polars_left_out_of_its_bounds_are_found(source, uri, writer):
    write_claiming([math.nan, *map(float, range(1, ROWS))], source, writer, min_value=struct.pack("<d", PAGE_ROWS))
    assert ids(pilum.adopt(source, uri), "x < 3") == [1, 2]


@pytest.mark.parametrize("writer", [b"parquet-cpp-arrow version 12.0.0", b"parquet-mr version 1.13.1 (build db41)"])
def test_the_statistics_of_a_sound_writer_still_skip_rows(source, uri, writer):
    write_claiming(pa.array(LONG_WORDS).dictionary_encode(), source, writer)
    ds = pilum.adopt(source, uri)
    for where in ("x IS NULL", "x = 'zebra'"):
        assert ds.scanner(filter=where).profile()["row_groups_read"] == 0, where


@pytest.mark.parametrize(
    "claims",
    [
        {"null_count": -1},
        {"null_count": ROWS},
        {"min_value": int64(2999), "max_value": int64(0)},
        {"max_value": None},
    ],
    ids=["negative null count", "only nulls, yet bounds", "swapped bounds", "one bound"],
)
def test_statistics_that_make_no_sense_are_ignored(source, uri, claims):
    write_claiming(NUMBERS, source, UNKNOWN_WRITER, **claims)
    assert_is_read_rightly(source, uri, NUMBER_FILTERS)


# Bounds that hold, but are not values


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [(NUMBERS, int64(-10), int64(5000)), (WORDS, b"word", b"wore")],
    ids=["numbers", "text"],
)
def test_min_and_max_are_not_taken_from_bounds_marked_inexact(source, uri, values, low, high):
    write(values, source, write_page_index=False)
    with forged(source) as file:
        statistics = file.chunks("x")[0].statistics
        statistics.min_value, statistics.is_min_value_exact = low, False
        statistics.max_value, statistics.is_max_value_exact = high, False
    assert_aggregates(pilum.adopt(source, uri), numbered(values))


@pytest.mark.parametrize(
    ("values", "writer", "claims"),
    [
        (WORDS, b"parquet-mr version 1.13.1 (build db41)", {"min_value": b"word", "max_value": b"wore"}),
        (pa.array(WORDS).dictionary_encode(), b"parquet-cpp-arrow version 5.0.0", {"max_value": b"zebra"}),
        ([True, None] * 9, b"Polars", {"min_value": b"\0"}),
    ],
    ids=["rounded text", "unused dictionary entry", "null as false"],
)
def test_min_and_max_are_not_taken_from_bounds_that_a_writer_widens_silently(source, uri, values, writer, claims):
    write_claiming(values, source, writer, **claims)
    assert_aggregates(pilum.adopt(source, uri), numbered(values))


def test_min_and_max_are_still_taken_from_exact_bounds(source, uri):
    write(range(ROWS), source)
    query = pilum.sql("SELECT min(x), max(x) FROM t", {"t": pilum.adopt(source, uri)})
    assert list(query.to_table().to_pylist()[0].values()) == [0, ROWS - 1]
    assert query.profile()["data_bytes_read"] == 0


class Geography(pa.ExtensionType):
    """Makes PyArrow write Parquet's geography type."""

    def __init__(self):
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return b'{"crs": "OGC:CRS84", "edges": "spherical"}'

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()


@pytest.mark.parametrize(("row", "x", "y"), [(0, -70.1, -33.3), (1, 10.7, 59.9)])
def test_a_point_just_outside_the_bounds_of_a_geography_is_found(source, uri, row, x, y):
    points = pa.array([shapely.Point(-70.1, -33.3).wkb, shapely.Point(10.7, 59.9).wkb])
    write(Geography().wrap_array(points), source, store_schema=False)
    with forged(source) as file:
        # Bounds that were worked out on the sphere come back to degrees with rounding errors.
        box = Struct.of("BoundingBox", xmin=-70.1, xmax=10.7, ymin=-33.3, ymax=59.9)
        for side in ("xmin", "xmax", "ymin", "ymax"):
            edge = getattr(box, side)
            setattr(box, side, edge - math.copysign(3 * math.ulp(edge), edge))
        file.chunks("x")[0].metadata.geospatial_statistics = Struct.of("GeospatialStatistics", bbox=box)
    ds = pilum.adopt(source, uri)
    where = f"ST_BoxIntersects(ST_Box2D(x), ST_MakeBox2D({x}, {y}, {x}, {y}))"
    assert ids(ds, where) == ids(ds, where, **BY_SCAN) == [row]


def test_a_scan_finds_the_nulls_of_a_file_that_counts_none(tmp_path):
    table, path = pa.table({"x": [None if row % 1000 == 7 else row for row in range(5000)]}), tmp_path / "a.parquet"
    pq.write_table(table, path, compression="none", use_dictionary=False)
    with forged(path) as file:
        file.footer.created_by = b"parquet-rs version 55.0.0"
        file.chunks("x")[0].metadata.statistics.null_count = 0
    assert pilum.adopt(path, tmp_path / "ds").to_table() == table
