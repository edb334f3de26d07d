"""Random filters select the rows that they do in DuckDB's own tables, through every kind of index and with none."""

import datetime
import json
import math
import random
from decimal import Decimal

import duckdb
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BY_INDEX, BY_SCAN, INDEX_KINDS, ids, json_index, searched

ROWS = 2500
FILTERS = 40
WORDS = [
    "",
    "a",
    "ab",
    "abc",
    "abcd",
    "ABC",
    "bcd abc",
    "b_d",
    "b%d",
    "école",
    "ÉCOLE",
    "it's",
    "z" * 40,
    "z" * 40 + "a",
]
FLOATS = [-math.inf, -2.5, -0.0, 0.0, 0.25, 1.0, 2.0**40, math.inf, math.nan]
# Each column's type, and the values that its rows and the filters draw from.
SCALARS = {
    "tiny": (pa.int8(), [-128, -1, 0, 1, 2, 127]),
    "wide": (pa.int64(), [-(2**63) + 1, *range(-40, 40), 2**53, 2**53 + 1, 2**63 - 1]),
    "natural_": (pa.uint64(), [0, 1, 2**63 - 1, 2**63, 2**64 - 1]),
    "single": (pa.float32(), FLOATS),
    "twice": (pa.float64(), FLOATS),
    "price": (pa.decimal128(9, 2), [Decimal(cents) / 100 for cents in (-99_999, -1, 0, 1, 150, 99_999)]),
    "total": (pa.decimal128(30, 2), [Decimal(text) for text in ("-1e20", "-0.01", "0", "1.5", "1e20")]),
    "flag": (pa.bool_(), [False, True]),
    "born": (pa.date32(), [datetime.date(year, 2, 28) for year in (1900, 1969, 1970, 2024)]),
    "seen": (
        pa.timestamp("us"),
        [datetime.datetime(year, 1, 1, 0, 0, 0, us) for year in (1969, 2024) for us in (0, 1)],
    ),
    "word": (pa.string(), WORDS),
    "kind": (pa.dictionary(pa.int32(), pa.string()), WORDS),
}
JSON_VALUES = [-1, 0, 1, 2, 0.5, 1.5, "1", "abc", True, False, None, [1], {}]
# DuckDB converts between JSON's types, so its side of each function asks for the type first.
JSON_FUNCTIONS = {
    "json_get_int": ("BIGINT", "'BIGINT', 'UBIGINT'", [-1, 0, 1, 2]),
    "json_get_float": ("DOUBLE", "'BIGINT', 'UBIGINT', 'DOUBLE'", [0, 0.5, 1, 1.25]),
    "json_get_string": ("VARCHAR", "'VARCHAR'", ["1", "abc", "b"]),
    "json_get_bool": ("BOOLEAN", "'BOOLEAN'", [False, True]),
}


def random_table(rng):
    def column(values):
        """Runs of equal values and scattered ones, so that statistics and zones settle some rows and not others."""
        cells = []
        while len(cells) < ROWS:
            few = rng.sample([*values, None], rng.choice([1, 2, len(values) + 1]))
            cells += rng.choices(few, k=rng.choice([50, 400, 1100]))
        return cells[:ROWS]

    columns = {name: pa.array(column(values), data_type) for name, (data_type, values) in SCALARS.items()}
    columns["tags"] = column([rng.choices([*range(6), None], k=rng.randrange(4)) for _ in range(30)])
    columns["doc"] = column(["{}", "[]", *(json.dumps({"a": {"b": value}}) for value in JSON_VALUES)])
    return pa.table({"id": range(ROWS), **columns})


def literal(value):
    if isinstance(value, float) and not math.isfinite(value):
        return f"CAST('{value}' AS DOUBLE)"
    if isinstance(value, str | datetime.date):
        return "'{}'".format(str(value).replace("'", "''"))
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def random_test(rng, values):
    """What follows the subject in a predicate."""
    a, b, c = map(literal, rng.choices(values, k=3))
    order = rng.choice(["<>", "<", "<=", ">", ">="])
    tests = [f"= {a}", f"{order} {a}", f"{order} {b}", f"BETWEEN {a} AND {b}", f"IN ({a}, {b}, {c})"]
    return rng.choice([*tests, f"NOT IN ({a}, {b})", f"IN ({a}, NULL)", "IS NULL", f"IS DISTINCT FROM {a}"])


def random_predicate(rng):
    """One predicate, as Pilum and as DuckDB spell it."""
    name = rng.choice([*SCALARS, "text", "text", "tags", "tags", "doc", "doc", "doc"])
    if name == "doc":
        function, (cast, types, values) = rng.choice(list(JSON_FUNCTIONS.items()))
        theirs = f"CASE WHEN json_type(doc, '$.a.b') IN ({types}) THEN CAST(doc ->> '$.a.b' AS {cast}) END"
        test = random_test(rng, values)
        return f"{function}(doc, 'a.b') {test}", f"{theirs} {test}"
    if name == "tags":
        labels = rng.sample(range(7), 2)
        text = rng.choice([f"array_has(tags, {labels[0]})", f"array_has_all(tags, {labels})"])
        text = rng.choice([text, text, f"array_has_any(tags, {labels})"])
    elif name == "text":
        part = rng.choice(WORDS)[rng.randrange(2) :]
        like = f"word {rng.choice(['LIKE', 'ILIKE'])} {literal(rng.choice(['%', '', '_']) + part + '%')}"
        text = rng.choice([like, like, f"contains(word, {literal(part)})"])
    else:
        text = f"{name} {random_test(rng, SCALARS[name][1])}"
    return text, text


def random_filter(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return random_predicate(rng)
    shape = rng.choice(["({}) AND ({})", "({}) OR ({})"] * 2 + ["NOT ({})", "({}) IS NOT TRUE"])
    return [shape.format(*sides) for sides in zip(*(random_filter(rng, depth - 1) for _ in range(2)), strict=True)]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(INDEX_KINDS)))
def test_random_filters_agree_with_duckdb(tmp_path, uri, seed, kind):
    rng = random.Random(seed)
    table = random_table(rng)
    oracle = duckdb.connect(config={"threads": 1})
    oracle.from_arrow(table).create("t")
    if seed % 2:
        pq.write_table(table[:-100], tmp_path / "source.parquet", row_group_size=700, write_page_index=True)
        ds = pilum.adopt(tmp_path / "source.parquet", uri)
    else:
        ds = pilum.write_dataset(table[:-100], uri, max_rows_per_file=1300)
    for column, index in [*((name, kind) for name in SCALARS), ("word", "NGRAM"), ("tags", "LABEL_LIST")]:
        ds.create_scalar_index(column, index)
    ds.create_scalar_index("doc", json_index(kind, "a.b"))
    # No index covers these.
    ds = pilum.write_dataset(table[-100:], uri, mode="append")

    served = 0
    for _ in range(FILTERS):
        ours, theirs = random_filter(rng, 2)
        want = [row for row, passes in oracle.execute(f"SELECT id, {theirs} FROM t ORDER BY id").fetchall() if passes]
        for options in (BY_INDEX, BY_SCAN, {}):
            assert ids(ds, ours, **options) == want, (ours, options)
        assert ds.count_rows(ours) == len(want), ours
        served += bool(searched(ds, ours, **BY_INDEX))
    assert served > FILTERS / 5
