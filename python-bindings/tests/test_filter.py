"""What a filter means, whichever indexes and statistics serve it."""

import math
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import pilum
import pyarrow as pa
import pytest
from support import INDEX_KINDS, ids, numbered

NAN = "CAST('NaN' AS DOUBLE)"
STEM = "k" * 200

# A column, and for each filter the positions that it selects.
MEANINGS = {
    "null is neither true nor false": (
        pa.array([3, None, 8, -2, None, None]),
        {
            "x = 3 OR x <> 3": [0, 2, 3],
            "NOT (x > 0)": [3],
            "NOT (x < 0 OR x > 5)": [0],
            "NOT (x > 0 AND id > 3)": [0, 1, 2, 3],
            "x > 5 OR id = 1": [1, 2],
            "x IN (8, NULL)": [2],
            "x NOT IN (8, NULL)": [],
            "x NOT IN (8, 9)": [0, 3],
            "x <> NULL": [],
            "x IS NULL": [1, 4, 5],
            "x IS NOT NULL": [0, 2, 3],
            "x IS DISTINCT FROM 8": [0, 1, 3, 4, 5],
            "x IS NOT DISTINCT FROM NULL": [1, 4, 5],
            "(x > 0) IS NOT FALSE": [0, 1, 2, 4, 5],
            "coalesce(x, 8) = 8": [1, 2, 4, 5],
        },
    ),
    "a boolean is a filter": (
        pa.array([None, False, True, True]),
        {"x": [2, 3], "NOT x": [1], "x = false": [1], "x IS NOT FALSE": [0, 2, 3], "x > false": [2, 3]},
    ),
    "nan is one value above infinity": (
        pa.array([2.0, math.nan, math.inf, -math.inf, -math.nan, None, 3.0]),
        {
            "x > 100": [1, 2, 4],
            "x <= 100": [0, 3, 6],
            "NOT (x < 2.5)": [1, 2, 4, 6],
            "x <> 2": [1, 2, 3, 4, 6],
            f"x = {NAN}": [1, 4],
            f"x < {NAN}": [0, 2, 3, 6],
            "isnan(x)": [1, 4],
            "x = x": [0, 1, 2, 3, 4, 6],
            "x + 1 > 100": [1, 2, 4],
        },
    ),
    "the two zeros are equal": (
        pa.array([-0.0, -0.0, 0.0, 1.0, -1.0]),
        {"x = 0": [0, 1, 2], "x = -0.0": [0, 1, 2], "x < 0": [4], "x >= 0": [0, 1, 2, 3], "x NOT IN (0, 1)": [4]},
    ),
    "a literal is not rounded to an integer": (
        pa.array([0, 3, 4, 255, None], pa.uint8()),
        {
            "x >= 3.2": [2, 3],
            "x <= 3.9": [0, 1],
            "x = 3.5": [],
            "NOT (x = 3.5)": [0, 1, 2, 3],
            "x = 4.00": [2],
            "x = 259": [],
            "x > -7": [0, 1, 2, 3],
            "x IN (-1, 3, 256, 4.5)": [1],
            "2.5 < x AND 4 >= x": [1, 2],
            "x BETWEEN 4 AND 3": [],
            "x NOT BETWEEN 0.5 AND 4.5": [0, 3],
            "x = 1 + 2": [1],
        },
    ),
    "large integers stay exact": (
        pa.array([2**53, 2**53 + 1, -(2**63), 2**63 - 1]),
        {
            f"x = {2**53 + 1}": [1],
            f"x > {2**53}.5": [1, 3],
            f"x = {-(2**63)}": [2],
            f"x < {2**63}": [0, 1, 2, 3],
        },
    ),
    "a literal is read as float32 beside one": (
        pa.array([0.7, 1.1, 2.3], pa.float32()),
        {"x = 1.1": [1], "x > 1.1": [2], "x IN (0.7, 2.3)": [0, 2], "CAST(x AS DOUBLE) > 1.1": [1, 2]},
    ),
    "a literal is not rounded to a decimal": (
        pa.array([Decimal("0.1"), Decimal("0.2"), Decimal("-99.9")], pa.decimal128(3, 1)),
        {"x = 0.10": [0], "x = 0.14": [], "x >= 0.14": [1], "x < 0.16": [0, 2], "x > -1000": [0, 1, 2]},
    ),
    "a literal is not rounded to a timestamp": (
        pa.array([0, 1, 3600], pa.timestamp("s", "Europe/Paris")),
        {
            "x > '1970-01-01T00:00:00.5Z'": [1, 2],
            "x = '1970-01-01T00:00:00.5Z'": [],
            "x = '1970-01-01T03:00:00+02:00'": [2],
        },
    ),
    "text names a date": (
        pa.array([date(1950, 6, 1), date(2000, 1, 1), None]),
        {"x = '2000-01-01'": [1], "x < DATE '2000-01-01'": [0]},
    ),
    "text is ordered by its bytes": (
        pa.array([STEM + "b", STEM + "a", "Zoo", "ñu", "", "o'k", "5_%", "5ab", None]),
        {
            f"x = '{STEM}b'": [0],
            f"x > '{STEM}a' AND x < 'l'": [0],
            "x < 'a'": [2, 4, 6, 7],
            "x >= 'zz'": [3],
            "x = 'o''k'": [5],
            "x LIKE 'kk%'": [0, 1],
            "x LIKE '5_%'": [6, 7],
            r"x LIKE '5\_%'": [6],
            "x LIKE '_u'": [3],
            "x NOT LIKE 'k%'": [2, 3, 4, 5, 6, 7],
            "x ILIKE 'zo%'": [2],
            "starts_with(x, '5_')": [6],
            "lower(x) = 'zoo'": [2],
        },
    ),
    "a dictionary is compared by value": (
        pa.array(["z", "a", None, "m", "z"]).dictionary_encode(),
        {"x < 'n'": [1, 3], "x IN ('z', 'q')": [0, 4], "x IS NULL": [2]},
    ),
}


@pytest.mark.parametrize("meaning", MEANINGS)
def test_a_filter_keeps_its_meaning_on_every_path(make_dataset, meaning):
    values, filters = MEANINGS[meaning]
    ds = make_dataset(numbered(values), rows_per_file=4)
    paths = [{"use_scalar_index": False, "use_stats": use} for use in (True, False)]
    for kind in INDEX_KINDS:
        ds.create_scalar_index("x", kind, name=kind)
        others = [other for other in INDEX_KINDS if other != kind]
        paths.append({"use_scalar_index": "always", "ignored_scalar_indices": others, "use_stats": False})
    for where, want in filters.items():
        assert ds.count_rows(where) == len(want), where
        for options in paths:
            assert ids(ds, where, **options) == want, (where, options)


PARAMETERS = {
    "bool": [False, True],
    "int": [2**62, 2**62 + 1],
    "float": [0.25, 0.1],
    "nan": [math.inf, math.nan],
    "str": ["", "x' OR 'a' = 'a"],
    "str like a placeholder": ["v", "$v"],
    "bytes": [b"", b"\x00\xff"],
    "decimal": [Decimal("1.10"), Decimal("1.11")],
    "date": [date(2020, 1, 1), date(2020, 1, 2)],
    "time": [time(1, 2, 3), time(1, 2, 3, 4)],
    "datetime": [datetime(2020, 1, 1), datetime(2020, 1, 1, microsecond=1)],
    "zoned datetime": [datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=hours))) for hours in (0, -3)],
    "timedelta": [timedelta(0), timedelta(days=-1, microseconds=5)],
}


@pytest.mark.parametrize("kind", PARAMETERS)
def test_a_parameter_may_be_a_python_value_or_an_arrow_scalar(uri, kind):
    values = PARAMETERS[kind]
    ds = pilum.write_dataset(numbered(pa.array([*values, None])), uri)
    for value in (values[1], pa.scalar(values[1])):
        assert ids(ds, "x = $v", params={"v": value}) == [1]
        assert ids(ds, "x <> $v", params={"v": value}) == [0]


def test_parameters_may_be_null_repeated_listed_or_wider_than_the_column(uri):
    ds = pilum.write_dataset(numbered(pa.array([10, 1, None, 30], pa.int16())), uri)
    assert ids(ds, "x = $v OR NOT (x = $v)", params={"v": None}) == []
    assert ids(ds, "x = $v OR id = $v OR x = $vv", params={"v": 1, "vv": 30}) == [1, 3]
    assert ids(ds, "x > $v", params={"v": 9.5}) == [0, 3]
    assert ids(ds, "x < $v", params={"v": 2**64 - 1}) == [0, 1, 3]
    for members, want in [([30, 10], [0, 3]), (pa.array([1, None]), [1]), ([], [])]:
        assert ids(ds, "x IN ($v)", params={"v": members}) == want


def test_a_placeholder_inside_a_string_is_text(uri):
    ds = pilum.write_dataset(numbered(["$v", "a", "b"]), uri)
    assert ids(ds, "x = '$v' OR x = $v", params={"v": "b"}) == [0, 2]


def test_names_may_be_bare_or_quoted_and_an_exact_match_wins(make_dataset):
    columns = ["City", "age", "AGE", "two words", "s.v", "select", 'a"b']
    table = pa.table({"id": range(8)} | {name: [row == at for row in range(8)] for at, name in enumerate(columns)})
    ds = make_dataset(table.append_column("s", pa.array([{"v": row == 7} for row in range(8)])))
    spellings = [
        ["City", "city", "CITY", '"City"', "`City`"],
        ["age"],
        ["AGE"],
        ['"two words"', "`two words`"],
        ['"s.v"', "`s.v`"],
        ['"select"'],
        ['"a""b"'],
        ["s.v", '"s"."v"', "S.V"],
    ]
    for row, names in enumerate(spellings):
        for name in names:
            assert ids(ds, f"{name} = true") == [row], name
    for name in ("Age", '"city"'):
        with pytest.raises(pilum.InvalidInputError):
            ids(ds, f"{name} = true")


def test_a_field_of_a_null_struct_is_null(make_dataset):
    ds = make_dataset(numbered([{"a": {"v": 0}}, {"a": {"v": None}}, {"a": None}, None]))
    assert ids(ds, "x.a.v = 0") == [0]
    assert ids(ds, "x.a.v IS NULL") == [1, 2, 3]
    assert ids(ds, "x.a IS NULL") == [2, 3]
    assert ids(ds, "x IS NULL") == [3]


@pytest.fixture
def ten(uri):
    return pilum.write_dataset(pa.table({"id": range(10)}), uri)


def test_a_chain_of_100_000_ors_works(ten):
    assert ids(ten, " OR ".join(f"id = {key}" for key in range(7, 100_007))) == [7, 8, 9]


def test_a_long_chain_of_ands_works(ten):
    assert ids(ten, " AND ".join(f"id <> {key}" for key in range(2, 5000))) == [0, 1]


def test_a_long_in_list_works(ten):
    assert ids(ten, f"id IN ({', '.join(map(str, range(8, 100_000)))})") == [8, 9]
    assert ids(ten, "id IN ($keys)", params={"keys": pa.array(range(9, 1_000_009))}) == [9]


NESTINGS = {
    "parentheses": lambda depth: "(" * depth + "id = 4" + ")" * depth,
    "negations": lambda depth: "NOT " * depth + "id = 4",
    "calls": lambda depth: "abs(" * depth + "id" + ")" * depth + " = 4",
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_nesting_works_below_200_and_is_refused_past_it(ten, nesting):
    assert ids(ten, NESTINGS[nesting](190)) == [4]
    for depth in (202, 50_000):
        with pytest.raises(pilum.InvalidInputError):
            ids(ten, NESTINGS[nesting](depth))


def test_a_filter_past_64_mib_is_refused(ten):
    with pytest.raises(pilum.InvalidInputError, match="64"):
        ids(ten, "id = 4" + " " * (64 << 20))
