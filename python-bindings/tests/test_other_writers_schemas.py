"""A file is read even if its Arrow schema or its older annotations contradict its Parquet types."""

import base64
from decimal import Decimal

import pilum
import pyarrow as pa
import pytest
from forge import STRUCT, Struct, forged
from other_writers import (
    NULL_FILTERS,
    NUMBERS,
    ROWS,
    WORD_FILTERS,
    WORDS,
    assert_has_rows,
    assert_is_read_rightly,
    source_fixture,  # noqa: F401
    write,
)
from support import numbered


def schema_hint(*fields):
    return base64.b64encode(pa.schema(fields).serialize().to_pybytes())


HINTS = {
    "fewer columns": schema_hint(("id", pa.int64())),
    "more columns": schema_hint(("id", pa.int64()), ("x", pa.string()), ("y", pa.string())),
    "another name": schema_hint(("id", pa.int64()), ("y", pa.string())),
    "another order": schema_hint(("x", pa.string()), ("id", pa.int64())),
    "a list for text": schema_hint(("id", pa.int64()), ("x", pa.list_(pa.string()))),
}


@pytest.mark.parametrize("name", HINTS)
def test_an_arrow_schema_of_other_columns_is_ignored(source, uri, name):
    write(WORDS, source)
    with forged(source) as file:
        file.pair("ARROW:schema").value = HINTS[name]
    assert_is_read_rightly(source, uri, WORD_FILTERS)


@pytest.mark.parametrize(
    "hinted", [pa.int64(), pa.struct({"a": pa.int64()}), pa.struct({"a": pa.int64(), "c": pa.int64()})], ids=str
)
def test_an_arrow_schema_of_another_struct_is_ignored(source, uri, hinted):
    values = [{"a": row, "b": -row} for row in range(ROWS)]
    write(values, source)
    with forged(source) as file:
        file.pair("ARROW:schema").value = schema_hint(("id", pa.int64()), ("x", hinted))
    assert_has_rows(pilum.adopt(source, uri), numbered(values))


@pytest.mark.parametrize(
    "hint",
    [b"", b"not base64!", base64.b64encode(b"not a schema"), HINTS["more columns"][:60]],
    ids=["empty", "not base64", "not a schema", "cut short"],
)
def test_an_arrow_schema_that_cannot_be_read_is_ignored(source, uri, hint):
    write(WORDS, source)
    with forged(source) as file:
        file.pair("ARROW:schema").value = hint
    assert_has_rows(pilum.adopt(source, uri), numbered(WORDS))


LOGICAL_TYPES = {"STRING": 1, "ENUM": 4}
CONVERTED_TYPES = {"UTF8": 0, "ENUM": 4, "TIMESTAMP_MILLIS": 9, "INT_32": 17, "INT_64": 18}


@pytest.mark.parametrize(
    ("logical", "converted", "store_schema"),
    [("ENUM", "UTF8", False), ("STRING", "ENUM", False), ("STRING", "ENUM", True)],
)
def test_text_is_read_whose_two_annotations_differ(source, uri, logical, converted, store_schema):
    write(WORDS, source, store_schema=store_schema)
    with forged(source) as file:
        element = file.element("x")
        element.logical_type = Struct({LOGICAL_TYPES[logical]: (STRUCT, Struct())})
        element.converted_type = CONVERTED_TYPES[converted]
    assert_is_read_rightly(source, uri, WORD_FILTERS)


def test_an_enum_is_text_if_the_arrow_schema_says_so(source, uri):
    """PyArrow alone reads it as bytes."""
    write(WORDS, source)
    with forged(source) as file:
        file.element("x").logical_type = Struct({LOGICAL_TYPES["ENUM"]: (STRUCT, Struct())})
    assert_has_rows(pilum.adopt(source, uri), numbered(WORDS))


@pytest.mark.parametrize(
    ("data_type", "converted"),
    [
        (pa.int16(), "INT_32"),
        (pa.uint32(), "INT_32"),
        (pa.date32(), "INT_32"),
        (pa.timestamp("us"), "INT_64"),
        (pa.timestamp("us"), "TIMESTAMP_MILLIS"),
    ],
    ids=str,
)
def test_the_logical_type_wins_over_a_converted_type_that_differs(source, uri, data_type, converted):
    write(pa.array(NUMBERS, data_type), source, store_schema=False)
    with forged(source) as file:
        file.element("x").converted_type = CONVERTED_TYPES[converted]
    assert_is_read_rightly(source, uri, NULL_FILTERS)
    assert pilum.dataset(uri).schema.field("x").type == data_type


@pytest.mark.parametrize(
    "older_fields",
    [{"converted_type": None, "precision": None, "scale": None}, {"precision": 8}],
    ids=["none", "other"],
)
def test_a_decimal_takes_its_precision_and_scale_from_its_logical_type(source, uri, older_fields):
    write(pa.array([Decimal(row) / 100 for row in range(ROWS)], pa.decimal128(9, 2)), source, store_schema=False)
    with forged(source) as file:
        for name, value in older_fields.items():
            setattr(file.element("x"), name, value)
    assert_is_read_rightly(source, uri, ["x = 17.01", "x < 1"])
