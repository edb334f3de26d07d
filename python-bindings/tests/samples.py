"""A few awkward values of each Arrow type."""

import math
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa

DAY_MS = 86_400_000
TEXTS = ["pear", "", None, "é😀", "a value too long to be inlined in a view", "it's", "z" * 300]
BYTES = [b"\x00\xff", b"", None, b"\xff" * 70, b"plain", b"\x00"]
LISTS = [[1, None, 3], [], None, [4], [None], list(range(40))]


def _integers(data_type):
    limits = np.iinfo(data_type.to_pandas_dtype())
    return pa.array([int(limits.max), int(limits.min), None, 1, 100, int(limits.max) - 1], data_type)


def _floats(data_type):
    return pa.array([1.5, -0.0, None, math.nan, 0.0, math.inf, -math.inf, -1024.25]).cast(data_type)


def _decimals(data_type):
    nines = "9" * (data_type.precision - 2) + ".99"
    return pa.array([Decimal(nines), Decimal("-" + nines), None, Decimal("0.00"), Decimal("-0.01")], data_type)


def _scalars():
    for width in (8, 16, 32, 64):
        yield _integers(pa.type_for_alias(f"int{width}"))
        yield _integers(pa.type_for_alias(f"uint{width}"))
    yield from map(_floats, [pa.float16(), pa.float32(), pa.float64()])
    yield pa.array([True, None, False, False, True])
    yield from map(_decimals, [pa.decimal32(9, 2), pa.decimal64(18, 2), pa.decimal128(7, 2), pa.decimal128(38, 2)])
    yield _decimals(pa.decimal256(76, 2))
    for unit, zone in [("s", None), ("s", "Asia/Tokyo"), ("ms", "UTC"), ("us", None), ("us", "+05:30"), ("ns", "UTC")]:
        yield pa.array([1_700_000_001, -1, None, 0, 86_399], pa.timestamp(unit, zone))
    yield pa.array([19_782, -1, None, 0], pa.date32())
    yield pa.array([19_782 * DAY_MS, -DAY_MS, None, 0], pa.date64())
    for data_type in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")):
        yield pa.array([86_000, 0, None, 1000], data_type)
    for unit in ("s", "ms", "us", "ns"):
        yield pa.array([1_000_000_007, -5, None, 0], pa.duration(unit))
    yield from (pa.array(TEXTS, data_type) for data_type in (pa.string(), pa.large_string(), pa.string_view()))
    yield from (pa.array(BYTES, data_type) for data_type in (pa.binary(), pa.large_binary(), pa.binary_view()))
    yield pa.array([b"abc", b"\x00\x00\x00", None, b"\xff\xfe\xfd"], pa.binary(3))


def _structs():
    inner = pa.struct([("leaf", pa.int32()), ("tags", pa.list_(pa.string()))])
    rows = [
        {"inner": {"leaf": 1, "tags": ["a", None]}, "name": "full"},
        {"inner": {"leaf": None, "tags": None}, "name": None},
        {"inner": None, "name": "no inner"},
        None,
        {"inner": {"leaf": 5, "tags": []}, "name": ""},
    ]
    return pa.array(rows, pa.struct([("inner", inner), ("name", pa.string())]))


def _extension(data_type, values):
    return pa.ExtensionArray.from_storage(data_type, pa.array(values, data_type.storage_type))


def _dictionary(values, key, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array([1, 0, None, 1, 2], key), values, ordered=ordered)


SCALARS = {str(array.type): array for array in _scalars()}

DICTIONARIES = {
    "dictionary of strings": _dictionary(pa.array(["m", "z", "a"]), pa.int32()),
    "ordered dictionary": _dictionary(pa.array(["low", "mid", "high"]), pa.int8(), ordered=True),
    "dictionary of integers": _dictionary(pa.array([70, -3, 9]), pa.uint16()),
}

OTHERS = {
    "null": pa.nulls(3),
    "run ends of integers": pa.RunEndEncodedArray.from_arrays(pa.array([3, 4, 9], pa.int32()), [7, None, 8]),
    "run ends of strings": pa.RunEndEncodedArray.from_arrays(pa.array([2, 5, 6], pa.int64()), ["a", "b", None]),
    "list": pa.array(LISTS, pa.list_(pa.int32())),
    "large list": pa.array(LISTS, pa.large_list(pa.int32())),
    "list view": pa.array(LISTS, pa.list_view(pa.int32())),
    "large list view": pa.array(LISTS, pa.large_list_view(pa.int32())),
    "vector": pa.array([[1.0, 2.0], None, [None, -0.5]], pa.list_(pa.float32(), 2)),
    "list of lists": pa.array([[["a"], [], None], None, [], [[None, "b"]]]),
    "list of structs": pa.array([[{"a": 1, "b": "x"}, None], None, [], [{"a": None, "b": None}]]),
    "list of seconds": pa.array([[1, None], None, [-7]], pa.list_(pa.timestamp("s"))),
    "map": pa.array([[("a", 1), ("b", None)], [], None], pa.map_(pa.string(), pa.int64())),
    "map of lists": pa.array([[(1, ["x"]), (2, None)], None, [(3, [])]], pa.map_(pa.int32(), pa.list_(pa.string()))),
    "nested struct": _structs(),
    "uuid": _extension(pa.uuid(), [uuid.UUID(int=7).bytes, None, b"\xff" * 16]),
    "json": _extension(pa.json_(), ['{"a": 1}', None, "[]"]),
    "tensor": _extension(pa.fixed_shape_tensor(pa.int16(), [2, 2]), [[1, 2, 3, 4], [5, 6, 7, 8]]),
    "opaque": _extension(pa.opaque(pa.int64(), "ticket", "example"), [4, None, -4]),
}

EVERY_TYPE = SCALARS | DICTIONARIES | OTHERS


def repeated(array, rows):
    """`array` over and over, `rows` long."""
    return pa.concat_arrays([array] * (rows // len(array) + 1)).slice(0, rows)
