"""`pilum import` reads a file right, or refuses it with the option that mends it."""

from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import pilum
import pyarrow as pa
import pytest
from pilum import _pilum

SALES = "id,city,price,day\n1,Zürich,1.5,2024-02-01\n2,Oslo,,2024-12-31\n"
ROWS = pa.table(
    {"id": [1, 2], "city": ["Zürich", "Oslo"], "price": [1.5, None], "day": [date(2024, 2, 1), date(2024, 12, 31)]}
)


class Importer:
    """Runs the command in this process, since starting Python takes far longer than an import of two rows."""

    def __init__(self, capture):
        self.capture = capture

    def run(self, content, *options, name="in.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return _pilum.command(["pilum", "import", name, "dataset", *options]), self.capture.readouterr().err

    def table(self, *arguments, **name):
        status, error = self.run(*arguments, **name)
        assert status == 0, error
        return pilum.dataset("dataset").to_table()

    def refusal(self, *arguments, **name):
        status, error = self.run(*arguments, **name)
        assert status == 1, error or pilum.dataset("dataset").to_table().to_pydict()
        return error


@pytest.fixture
def importer(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Importer(capfd)


def with_days(first, second):
    return SALES.replace("2024-02-01", first).replace("2024-12-31", second)


ORDINARY = {
    "plain": SALES,
    "crlf": SALES.replace("\n", "\r\n"),
    "cr": SALES.replace("\n", "\r"),
    "no last line end": SALES.strip(),
    "utf-8 with a mark": SALES.encode("utf-8-sig"),
    "utf-16 with a mark": SALES.encode("utf-16"),
    "empty rows": "\n" + SALES.replace("\n", "\n\n,,,\n"),
    "a line of spaces": SALES.replace("\n", "\n  \n"),
    "a separator that ends each line": SALES.replace("\n", ",\n"),
    "a line that names the separator": "sep=;\r\n" + SALES.replace(",", ";").replace("1.5", "1,5"),
    "semicolons": SALES.replace(",", ";"),
    "semicolons and a decimal comma": SALES.replace(",", ";").replace("1.5", "1,5"),
    "tabs": SALES.replace(",", "\t"),
    "bars": SALES.replace(",", "|"),
    "year first": with_days("2024/02/01", "2024/12/31"),
    "dotted dates": with_days("1.2.2024", "31.12.2024"),
    "a day that can only be first": with_days("01/02/2024", "31/12/2024"),
    "a month that can only be first": with_days("02/01/2024", "12/31/2024"),
    "month names": with_days("1 Feb 2024", "31 DECEMBER 2024"),
    "a comma that can only be a point": SALES.replace("1.5", '"1,5"'),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in SALES.splitlines()),
}
MENDED = {
    "windows-1252": (SALES.encode("cp1252"), ["--encoding", "windows-1252"]),
    "utf-16 with no mark": (SALES.encode("utf-16le"), ["--encoding", "utf-16le"]),
    "a title": ("Sales\r\n\r\n" + SALES, ["--header-row", "3"]),
    "a spreadsheet's title": ("Sales,,,\n" + SALES, ["--header-row", "2"]),
    "a title and semicolons": ("Sales\n" + SALES.replace(",", ";"), ["--header-row", "2"]),
    "month first": (with_days("2/1/24", "12/31/24"), ["--date-format", "%m/%d/%y"]),
    "a word for null": (SALES.replace(",,", ",NA,"), ["--null", "NA"]),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_csv_needs_no_option(importer, form):
    assert importer.table(ORDINARY[form]) == ROWS


@pytest.mark.parametrize("form", MENDED)
def test_a_refusal_names_the_option_that_mends_it(importer, form):
    content, options = MENDED[form]
    assert options[0] in importer.refusal(content)
    assert importer.table(content, *options) == ROWS


def test_a_separator_is_not_guessed_where_two_make_a_table(importer):
    assert "--delimiter" in importer.refusal("name;price, EUR\nA;1,5\nB;2,5\n")
    assert importer.table("a;b,c;d\nx;y,z;w\n", "--delimiter", ";").column_names == ["a", "b,c", "d"]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ('"2024-01-01 12:00:00"', "date"),
        ("1e300", "float32"),
        ('"2024-01-01 12:00:00.1234567"', "timestamp"),
        ("[1.5]", "List(Int32)"),
    ],
)
def test_json_loses_nothing_to_a_given_type(importer, value, kind):
    assert "does not fit" in importer.refusal(f'{{"x": {value}}}\n', "--type", f"x={kind}", name="in.jsonl")


def test_the_extension_gives_the_format_in_any_letter_case(importer):
    assert importer.table(SALES.replace(",", "\t"), name="IN.TSV") == ROWS


def test_an_unknown_extension_needs_the_format(importer):
    assert "--format" in importer.refusal(SALES, name="in.txt")
    assert importer.table(SALES, "--format", "csv", name="in.txt") == ROWS


def test_a_file_with_no_header_keeps_its_first_row(importer):
    assert "--header-row 0" in importer.refusal("1,a\n2,b\n")
    assert importer.table("1,a\n2,b\n", "--header-row", "0").to_pydict() == {"column_1": [1, 2], "column_2": ["a", "b"]}


def test_the_nameless_index_of_pandas_is_a_column_of_a_header_that_is_named(importer):
    assert importer.table(",a\n0,x\n", "--header-row", "1").to_pydict() == {"column_1": [0], "a": ["x"]}


def test_a_type_is_inferred_only_if_it_holds_every_value(importer):
    columns = {
        "zip": (["007", "123"], ["007", "123"]),
        "flag": (["TRUE", "false"], [True, False]),
        "long": (["9007199254740993", "1"], [9007199254740993, 1]),
        "huge": (["99999999999999999999", "1"], ["99999999999999999999", "1"]),
        "country": (["NA", "NO"], ["NA", "NO"]),
        "quoted": (['"a,""b""\nc"', ""], ['a,"b"\nc', None]),
        "local": (["2024-01-02 03:04:05", "2024-01-02"], [datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2)]),
        "zoned": (["2024-01-02T03:00:00+02:00", ""], [datetime(2024, 1, 2, 1, tzinfo=timezone.utc), None]),
    }
    lines = [list(columns), *zip(*(texts for texts, _ in columns.values()), strict=True)]
    table = importer.table("".join(",".join(line) + "\n" for line in lines))
    assert table.to_pydict() == {name: values for name, (_, values) in columns.items()}


def test_the_last_row_has_its_say_in_the_type(importer):
    assert importer.table("n\n" + "1\n" * 9000 + "1.5\n")["n"].to_pylist() == [1.0] * 9000 + [1.5]


def test_a_given_type_wins(importer):
    table = importer.table(SALES, "--type", "id=text", "--type", "price=decimal(10,2)")
    assert (table["id"].to_pylist(), table["price"].to_pylist()) == (["1", "2"], [Decimal("1.50"), None])


def test_an_append_takes_the_datasets_names_and_types(importer):
    importer.table(SALES)
    table = importer.table("DAY,Price,CITY,Id\n2025-01-01,3,8000,3\n", "--mode", "append")
    assert table.to_pylist()[2] == {"id": 3, "city": "8000", "price": 3.0, "day": date(2025, 1, 1)}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "empty"),
        ("a,b\n1,2\n3\n", [], "line 3"),
        ("a,a\n1,2\n", [], "two columns"),
        ('a,b\n1,"x\n2,y\n3,z\n', [], "quot"),
        ("a\nx\n", ["--type", "a=int"], "x"),
        ("a\n1.5\n", ["--type", "a=int"], "1.5"),
        ("a\n300\n", ["--type", "a=int8"], "300"),
        ("a\n2024-01-01 10:00:00\n", ["--type", "a=date"], "10:00"),
        ("a\n1\n", ["--type", "b=int"], "the columns are"),
        ("a\n1\n", ["--encoding", "klingon"], "no encoding"),
    ],
)
def test_a_bad_csv_is_refused_and_leaves_no_dataset(importer, content, options, cause):
    assert cause in importer.refusal(content, *options)
    with pytest.raises(pilum.NotFoundError):
        pilum.dataset("dataset")


@pytest.mark.parametrize(
    ("name", "content", "options", "written"),
    [
        ("in.csv", "a\n2024-01-01 00:00:00.123456789\n", [], "2024-01-01 00:00:00.123456789"),
        ("in.jsonl", '{"a": 18446744073709551615}\n', [], "18446744073709551615"),
        ("in.jsonl", '{"a": 1.7}\n', ["--type", "a=int"], "1.7"),
    ],
)
def test_no_digit_is_dropped_silently(importer, name, content, options, written):
    status, error = importer.run(content, *options, name=name)
    if status == 0:
        assert pilum.dataset("dataset").to_table()["a"].cast(pa.string()).to_pylist() == [written]
    else:
        assert "--type" in error or written in error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_keep_their_nesting(importer, encoding):
    text = '{"id": 1, "tags": ["é"], "at": {"x": 1}}\r\n\r\n{"at": {"x": 2.5}, "id": 2, "late": true}'
    assert importer.table(text.encode(encoding), name="in.jsonl").to_pylist() == [
        {"id": 1, "tags": ["é"], "at": {"x": 1.0}, "late": None},
        {"id": 2, "tags": None, "at": {"x": 2.5}, "late": True},
    ]


def test_json_lines_take_given_types(importer):
    options = ["--type", "day=date", "--type", "v=FixedSizeList(2 x Float32)"]
    table = importer.table('{"day": "2024-02-01", "v": [1, 2.5]}\n', *options, name="in.jsonl")
    assert table.to_pylist() == [{"day": date(2024, 2, 1), "v": [1.0, 2.5]}]
    assert table.schema.field("v").type == pa.list_(pa.float32(), 2)


def test_json_over_several_lines_is_refused(importer):
    assert "one JSON object on each line" in importer.refusal('{\n"a": 1\n}\n', name="in.jsonl")


def test_an_option_for_csv_is_refused_for_other_formats(importer):
    assert "--format csv" in importer.refusal('{"a": 1}\n', "--delimiter", ";", name="in.jsonl")


@pytest.mark.parametrize(
    ("writer", "compression"), [(pa.ipc.new_file, None), (pa.ipc.new_file, "lz4"), (pa.ipc.new_stream, "zstd")]
)
def test_arrow_files_and_streams_keep_their_types(importer, writer, compression):
    sink = pa.BufferOutputStream()
    with writer(sink, ROWS.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(ROWS, max_chunksize=1)
    content = sink.getvalue().to_pybytes()
    assert "in.arrow" in importer.refusal(content[:-30], name="in.arrow")
    assert importer.table(content, name="in.arrow") == ROWS


@pytest.mark.parametrize(("number", "options"), [("1,234.5", []), ("1.234,5", ["--decimal-comma"])])
def test_thousands_may_be_set_apart(importer, number, options):
    assert importer.table(f'id,n\n1,"{number}"\n', "--thousands", *options)["n"].to_pylist() == [1234.5]


@pytest.mark.parametrize(
    ("texts", "values"),
    [(["1 500", "20"], [1500, 20]), (["1,234,567", "1,000"], [1234567, 1000]), (["1.500", "2,25"], [1500.0, 2.25])],
)
def test_numbers_with_one_reading_need_no_option(importer, texts, values):
    content = "sep=;\nid;n\n" + "".join(f"1;{text}\n" for text in texts)
    assert importer.table(content)["n"].to_pylist() == values


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ("01/02/2024", ["--date-format", "%d/%m/%Y"], date(2024, 2, 1)),
        ("1,500", ["--decimal-comma"], 1.5),
        ("1,500", ["--thousands"], 1500),
        ("1.500", ["--decimal-comma", "--thousands"], 1500),
        ("1.500", ["--type", "n=float64"], 1.5),
    ],
)
def test_a_value_with_two_readings_is_refused_until_an_option_says(importer, text, options, value):
    content = f"sep=;\nid;n\n1;{text}\n"
    error = importer.refusal(content)
    assert text in error and options[0] in error
    assert importer.table(content, *options)["n"].to_pylist() == [value]


def test_a_long_whole_number_with_group_marks_is_never_rounded(importer):
    content = 'id,n\n1,"9,007,199,254,740,993"\n'
    assert "keep every digit" in importer.refusal(content + "2,1.5\n", "--thousands")
    assert importer.table(content, "--thousands")["n"].to_pylist() == [9007199254740993]


@pytest.mark.parametrize("nested", ['{"b": %s}', '[{"b": [%s]}]', "[[%s]]"])
def test_a_nested_whole_number_in_json_is_never_rounded(importer, nested):
    content = "".join(f'{{"a": {nested % number}}}\n' for number in (9007199254740993, 1.5))
    assert "9007199254740993, which a float would round" in importer.refusal(content, name="in.jsonl")


def test_a_long_whole_number_in_json_may_lie_beside_a_float(importer):
    table = importer.table('{"a": {"id": 9007199254740993, "x": 1.5}}\n', name="in.jsonl")
    assert table["a"].to_pylist() == [{"id": 9007199254740993, "x": 1.5}]


def test_digits_with_spaces_stay_text_unless_they_are_said_to_be_numbers(importer):
    assert importer.table("id,n\n1,555 123\n")["n"].to_pylist() == ["555 123"]
    assert importer.table("id,n\n1,555 123\n", "--thousands", "--mode", "overwrite")["n"].to_pylist() == [555123]
