"""The benchmark's summaries, verdicts, stored results and report. No test depends on how long anything takes."""

import mmap
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pilum
import pyarrow as pa
import pytest

sys.path.append(str(Path(__file__).resolve().parents[2]))
from benches.__main__ import SUITES
from benches.events.table import generate
from benches.files.worker import Worker
from benches.harness import page, publish, records, report, results
from benches.harness.agreement import DisagreementError, expect
from benches.harness.markdown import TIMES, span, table
from benches.harness.measurement import Measurement, Spread, summarise, total
from benches.harness.memory import PeakWatch
from benches.harness.records import Record
from benches.harness.results import Results, ResultsError
from benches.harness.rows import Figure, Outcome, Target
from benches.harness.suite import Options, Suite, Workload
from benches.harness.timing import Call, Pace, race
from benches.harness.workdir import CachedCopies
from benches.remote.proxy import Proxy, Reply

ROOT = Path(__file__).resolve().parents[2]
TIMED = summarise(
    {"Pilum": [1, 2, 4], "off": [1, 1, 1], "Lance": [8, 10, 12], "DuckDB": [5, 6, 7]},
    {"Pilum": [3, 0, None], "Lance": [9], "DuckDB": [2, 40]},
)
MET = Outcome("lookup", Target(3), TIMED, variants=("off",), note="7 rows")
MISSED = Outcome("scan", Target(6, "Lance"), TIMED, variants=("off",), details="more")
PAGE = "# Performance\n\nold figures\n\n## Method\n\nHow.\n"


def suite(name="events", rows=(MET, MISSED), **changes):
    versions = {"pilum": "1.0", "duckdb": "2.0"}
    return replace(Results(name, name.title(), 1000, [], versions, "Abacus", 0.5, "noon", 60, list(rows)), **changes)


def cells(text, work):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")]
    return [line[1:] for line in lines if line[0].startswith(work)]


@pytest.mark.parametrize(("count", "p99"), [(1, 1), (3, 3), (99, 99), (100, 99), (500, 495)])
def test_p99_is_the_slowest_run_of_fewer_than_a_hundred(count, p99):
    assert Spread.of(range(count, 0, -1)).p99 == p99


def test_a_summary_has_the_median_the_quartiles_and_the_greatest_known_rise():
    assert (TIMED.figures["Pilum"], TIMED.spreads["Pilum"], TIMED.repeats) == (2, Spread(1.5, 3, 4), 3)
    assert TIMED.peaks == {"Pilum": 3, "Lance": 9, "DuckDB": 40}


def test_a_total_sums_times_but_not_peaks():
    both = total([TIMED, TIMED])
    assert (both.figures["Pilum"], both.spreads["Pilum"], both.peaks["Pilum"]) == (4, Spread(3, 6, 8), 3)


def test_a_measurement_among_some_engines_has_nothing_of_the_others():
    assert TIMED.among("Pilum", "off") == summarise({"Pilum": [1, 2, 4], "off": [1, 1, 1]}, {"Pilum": [3]})


def test_a_target_is_judged_against_the_best_peer_unless_it_names_another():
    assert (MET.rival, MET.met, MET.ratio_range) == ("DuckDB", True, (5.5 / 3, 6.5 / 1.5))
    assert (MISSED.rival, MISSED.met) == ("Lance", False)
    assert not replace(MET, target=Target(3, strict=True)).met
    assert [Figure("rounds", 6, "", most).met for most in (6, 5, None)] == [True, False, None]


def test_alternating_engines_take_turns_to_go_first():
    order = []
    engines = {name: lambda _, name=name: Call(lambda: order.append(name) or 0) for name in "ab"}
    measurement = race(engines, lambda: None, Pace(0, 1, 4, alternate=True), budget=0)
    assert ("".join(order), list(measurement.figures), measurement.repeats) == ("abbaabba", ["a", "b"], 4)


def test_a_race_refuses_answers_that_differ():
    with pytest.raises(DisagreementError, match="a and b disagree: 1 against 2"):
        race({"a": lambda _: Call(lambda: 1), "b": lambda _: Call(lambda: 2)}, lambda: None, Pace(0, 1, 1), budget=0)


@pytest.mark.skipif(PeakWatch().rise_mib() is None, reason="this system cannot reset the peak")
def test_memory_that_was_given_back_counts_for_the_engine_that_used_it_and_no_other():
    def touch(mebibytes):
        with mmap.mmap(-1, mebibytes << 20) as pages:
            for _ in range(mebibytes):
                pages.write(bytes(1 << 20))
        return 0

    engines = {"large": lambda _: Call(lambda: touch(64)), "small": lambda _: Call(lambda: touch(1))}
    peaks = race(engines, lambda: None, Pace(0, 1, 1), budget=0).peaks
    assert peaks["small"] < 32 < peaks["large"]


def test_a_table_leaves_out_empty_columns():
    assert table(["a", "b", "c"], [["one", "", "2"]]) == "| a   | c |\n| --- | - |\n| one | 2 |"


def test_a_timed_row_has_its_ratio_spread_and_memory():
    judged, spread = cells(report.printed([suite()]), "lookup")
    ratios = f"3{TIMES} DuckDB ({span(1.83, 4.33)}); 5{TIMES} Lance"
    assert judged == ["2 ms (off 1)", "DuckDB 6; Lance 10", ratios, f"3{TIMES} the best", "yes"]
    assert spread == ["3", span(1.5, 3), "4", "7", "3", "40"]


def test_a_size_has_no_spread():
    size = Outcome("size", Target(1), Measurement({"Pilum": 1, "Lance": 2}, "MiB", 1))
    assert len(cells(report.printed([suite(rows=[size])]), "size")) == 1


def test_the_report_ends_with_the_missed_targets():
    remote = suite("remote", [Figure("rounds", 7, "", 6), Figure("requests", 9, "")])
    *_, count, _, first, second = report.printed([suite(), remote]).splitlines()
    assert count == "1 of 3 targets are met. Missed:"
    assert first.startswith(f"- Events, scan: 5{TIMES} Lance")
    assert second == "- Remote, rounds: 7, for a target of at most 6"


def test_what_suites_share_is_stated_once_and_the_rest_with_each():
    text = report.printed([suite(), suite("joins", versions={"pilum": "1.0", "duckdb": "2.1"})])
    assert text.startswith("- Versions: pilum 1.0\n- Hardware: Abacus\n")
    assert [text.count(fact) for fact in ("pilum 1.0", "Abacus", "duckdb 2.0", "duckdb 2.1")] == [1, 1, 1, 1]
    assert "Slate" in report.printed([suite(), suite("joins", hardware="Slate")]).partition("## Joins")[2]


def test_saving_a_suite_replaces_only_its_results(tmp_path):
    joins = suite("joins", [MET, Figure("bytes", np.float32(0.5), "%", 10, measurement=TIMED), Figure("rows", 1, "")])
    for each in (suite(), joins, suite(rows=[MISSED])):
        results.save(tmp_path, each)
    assert results.load(tmp_path, ["events", "joins"]) == [suite(rows=[MISSED]), joins]


def test_missing_or_damaged_results_say_what_to_run(tmp_path):
    results.save(tmp_path, suite())
    with pytest.raises(ResultsError, match="python -m benches joins boxes"):
        results.load(tmp_path, ["events", "joins", "boxes"])
    results.path(tmp_path, "events").write_text("{")
    with pytest.raises(ResultsError, match="python -m benches events"):
        results.load(tmp_path, ["events"])


class Answering(Workload):
    name = "the answer"

    def __init__(self, answer):
        self.answer = answer

    def run(self, copies, budget):
        expect("it", self.answer, 42)
        return MISSED


def run(options, answer=42):
    def copies(root, _rows, reuse):
        return CachedCopies(root / "copies", reuse=reuse)

    Suite("Toy", ["pytest"], 100, 10, copies, [Answering(answer)]).run("toy", options)
    return results.load(options.root, ["toy"])[0]


def test_results_record_the_options_that_make_them_partial(tmp_path):
    assert run(Options(tmp_path, rows=100, seconds=1)).departures == []
    assert run(Options(tmp_path, reuse=True)).departures == ["--reuse"]
    partial = Options(tmp_path, rows=10, only=["the a"], budget=0.2)
    assert run(partial).departures == ["--only 'the a'", "--rows 10", "--budget 0.2"]


def test_a_wrong_answer_leaves_no_results_but_a_wrong_option_leaves_the_old(tmp_path):
    run(Options(tmp_path))
    for options in (Options(tmp_path, rows=9), Options(tmp_path, only=["nothing"])):
        with pytest.raises(SystemExit):
            run(options)
    assert results.path(tmp_path, "toy").exists()
    with pytest.raises(SystemExit, match="WRONG ANSWER"):
        run(Options(tmp_path), answer=41)
    assert not results.path(tmp_path, "toy").exists()


def test_the_command_reports_stored_results_and_a_missed_target_is_no_failure(tmp_path):
    results.save(tmp_path, suite())
    command = [sys.executable, "-X", "utf8", "-m", "benches", "--report", "--dir", tmp_path]
    assert subprocess.check_output(command, cwd=ROOT, encoding="utf-8") == report.printed([suite()]) + "\n"


def run_files_suite(folder, *options):
    command = [sys.executable, "-X", "utf8", "-m", "benches", "files", "--rows", "10000", "--budget", "0"]
    return subprocess.run([*command, "--dir", folder, *options], cwd=ROOT, capture_output=True, encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="the suite reads its memory from /proc")
def test_the_files_suite_checks_and_reports_all_its_work(tmp_path, no_real_settings):
    done = run_files_suite(tmp_path, "--baseline", Path(pilum.__file__).parents[1])
    assert done.returncode == 0, done.stderr
    [found] = results.load(tmp_path, ["files"])
    assert all(row.value > 0 for row in found.rows)
    assert [row.most for row in found.rows if row.most] == [64, *[1.1] * 4, 7, 13, 1024, 13, 13, *[2] * 4]
    assert sum("Pilum's files over PyArrow's" in row.work for row in found.rows) == 3


def test_checksums_are_not_judged_without_a_baseline(tmp_path):
    printed = run_files_suite(tmp_path, "--only", "checksums").stdout
    assert cells(printed, "checksums") == [["not measured", "needs `--baseline`, a build that has none"]]
    assert printed.endswith("0 of 0 targets are met.\n")


def test_a_folder_without_pilum_is_no_baseline(tmp_path):
    done = run_files_suite(tmp_path, "--baseline", tmp_path)
    assert done.returncode == 2
    assert "neither a Python nor a folder that holds the package" in done.stderr


@pytest.mark.parametrize("query", [("lookup", [3]), ("take", [3, 1]), ("scan", [])])
def test_a_build_that_reads_other_rows_is_not_timed(tmp_path, query):
    events = generate(100)
    with pa.ipc.new_file(str(tmp_path / "events"), events.schema) as writer:
        writer.write_table(events)
    pilum.write_dataset(events, tmp_path / "dataset").update({"amount": "amount + 1"})
    with closing(Worker(None, tmp_path / "events")) as worker:
        worker.open(tmp_path / "dataset")
        with pytest.raises(DisagreementError, match="other values"):
            worker.read([query])


def run_small(name, rows, folder, *options):
    command = [sys.executable, "-X", "utf8", "-m", "benches", name, "--rows", str(rows), "--budget", "0"]
    done = subprocess.run([*command, "--dir", folder, *options], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return results.load(folder, [name])[0].rows


def test_the_lake_suite_checks_and_reports_all_its_work(tmp_path, no_real_settings):
    rows = run_small("lake", 100_000, tmp_path)
    lookups, syncs = rows[:2], rows[2:]
    assert [(row.target, set(row.peers)) for row in lookups] == [
        (Target(100), {"Polars", "DuckDB/Parquet"}),
        (Target(100), {"PyIceberg", "DuckDB/Parquet"}),
    ]
    assert all(row.value > 0 for row in syncs)
    assert {row.work: row.most for row in syncs if row.most} == {
        "a sync of one Delta commit at 100 files, over deltalake's open": 2,
        "a sync of one Iceberg commit at 100 files, over PyIceberg's load": 2,
        "an append of 100 rows with both formats published, at 100 files: median": 3,
    }


def test_the_keys_suite_checks_and_reports_all_its_work(tmp_path, no_real_settings):
    rows = run_small("keys", 10_000, tmp_path)
    column_stores, row_store, costs = rows[0:8:2], rows[1:8:2], rows[8:]
    assert [(row.target, set(row.peers)) for row in column_stores] == [
        (Target(ratio), {"Lance", "DuckDB"}) for ratio in (20, 100, 15, 4)
    ]
    assert [row.target for row in row_store] == [Target(ratio, "SQLite") for ratio in (0.25, 0.2, 0.3, 0.2)]
    assert [(list(row.measurement.figures), row.most) for row in costs] == [
        (["adopted", "written"], 2),
        *[(["primary key", "plain btree"], 2)] * 2,
    ]


@pytest.fixture
def repository(tmp_path):
    (tmp_path / publish.DATA).mkdir(parents=True)
    (tmp_path / publish.PAGE).parent.mkdir()
    (tmp_path / publish.PAGE).write_text(PAGE)
    return tmp_path


def contents(folder):
    return {file.relative_to(folder): file.read_text(encoding="utf-8") for file in folder.rglob("*.*")}


def shown(*rows):
    """The body of the page's table."""
    return cells(page.with_results(PAGE, [Record.of(suite(rows=rows))]), "")[2:]


def published():
    files = [records.path(ROOT / publish.DATA, name) for name in SUITES]
    return [records.read(file) for file in files if file.exists()]


def test_publishing_a_suite_keeps_the_others_and_counts_all_targets(repository):
    order = ["keys", "lake", "text"]
    publish.publish([suite("lake"), suite("text")], order, repository)
    before = contents(repository)

    written = publish.publish([suite("keys", [MET], hardware="Slate"), suite("text", [MET])], order, repository)
    after, lake = contents(repository), records.path(publish.DATA, "lake")
    assert [file.name for file in written] == ["keys.json", "text.json", "performance.md"]
    assert after[lake] == before[lake]

    text = after[publish.PAGE]
    assert re.findall("^## (.*)", text, re.MULTILINE) == ["Keys", "Lake", "Text", "Method"]
    assert "3 of 4 targets are met" in text
    assert "- Machine A: Slate\n- Machine B: Abacus\n" in text
    assert re.findall("on machine (.)", text) == ["A", "B", "B"]
    assert "old" not in text
    assert text.endswith("\n\n## Method\n\nHow.\n")


def test_a_data_file_has_each_engine_on_a_line_and_reads_back(tmp_path):
    rows = [MET, MISSED, Figure("wrong", np.float32(0), "", 0, measurement=TIMED), Figure("absent", None, " ms", 1)]
    record = Record.of(suite(rows=rows))
    text = records.dumps(record)
    duckdb = '"name": "DuckDB", "value": 6, "unit": "ms", "lower": 5.5, "upper": 6.5, "p99": 7, "peak_mib": 40'
    assert f'\n        {{{duckdb}, "ratio": 3}}\n' in text
    (tmp_path / "file").write_text(text, encoding="utf-8")
    assert records.read(tmp_path / "file") == record
    assert [entry.met for entry in record.entries] == [True, False, True, None]


def test_the_page_marks_a_miss_that_rounding_would_hide():
    close = Outcome("size", Target(1), Measurement({"Pilum": 1000.1, "Lance": 1000}, "MiB", 1))
    assert shown(close) == [["1,000 MiB", "Lance 1,000", f"1{TIMES}", f"1{TIMES} **missed**"]]


def test_the_page_shows_a_peer_that_beats_pilum_once_even_without_a_target():
    lost = Outcome("scan", Target(1, "Lance"), Measurement({"Pilum": 2, "Lance": 4, "Vortex": 1}, "ms", 1))
    assert shown(lost) == [["2 ms", "Lance 4", f"2{TIMES}", f"1{TIMES}"], ["", "Vortex 1", f"0.5{TIMES}", ""]]
    both = shown(lost, replace(lost, target=Target(1, "Vortex")))
    assert both[1:] == [["", "Vortex 1", f"0.5{TIMES}", f"1{TIMES} **missed**"]]


def test_the_page_leaves_out_a_minor_figure_unless_it_has_a_target():
    rows = Figure("a", 1, " ns", minor=True), Figure("b", 2, "%", 5, minor=True), Figure("c", 3, " KB")
    assert shown(*rows) == [["2%", "\N{LESS-THAN OR EQUAL TO}5%"], ["3 KB", ""]]


def test_the_manual_shows_what_the_data_files_hold():
    text = (ROOT / publish.PAGE).read_text(encoding="utf-8")
    assert page.with_results(text, published()) == text


def test_a_refusal_to_publish_writes_nothing(repository):
    def refused(message, *suites):
        before = contents(repository)
        with pytest.raises(ResultsError, match=message):
            publish.publish(suites, SUITES, repository)
        assert contents(repository) == before

    partial = suite("joins", departures=["--rows 10"])
    refused("joins ran with --rows 10\nrun `python -m benches joins`", suite("lake"), partial)
    refused("the chart shows .* which events lacks", suite("events"))
    (repository / publish.PAGE).write_text("# Performance\n")
    refused("no heading", suite("lake"))
    records.path(repository / publish.DATA, "keys").write_text("{")
    refused("keys.json cannot be read", suite("lake"))


def test_publishing_a_suite_of_the_chart_draws_it_from_all_data_files(repository):
    pytest.importorskip("matplotlib")
    shutil.copytree(ROOT / publish.DATA, repository / publish.DATA, dirs_exist_ok=True)
    joins = suite("joins", [replace(MET, work=work) for name, work, _ in publish.HEADLINES if name == "joins"])
    publish.publish([joins], SUITES, repository)
    chart = contents(repository)[publish.CHART]
    assert all(label in chart for label in ("Lance 10", "Vortex", "faiss"))

    publish.publish([joins], SUITES, repository)
    assert contents(repository)[publish.CHART] == chart


@pytest.mark.skipif(sys.platform != "linux", reason="the suite reads its memory from /proc")
def test_the_text_suite_checks_and_reports_all_its_work(tmp_path, no_real_settings):
    rows = run_small("text", 1_000, tmp_path)
    ratios = (0.33, 0.33, 0.33, 1, 1, 1)
    searches = [target for ratio in ratios for target in (Target(5, "Lance"), Target(ratio, "tantivy"))]
    assert [row.target for row in rows[:-2]] == [*searches, Target(1, "Lance"), Target(1, "tantivy")]
    assert all(row.value > 0 for row in rows[-2:])


def test_the_events_suite_holds_some_work_to_two_targets(tmp_path, no_real_settings):
    pytest.importorskip("vortex")
    rows = run_small("events", 10_000, tmp_path, "--only", "trace = ?", "--only", "adopted", "--only", "zstd")
    assert [(row.work, row.target) for row in rows] == [
        ("`trace = ?`, 1 row", Target(3)),
        ("`trace = ?`, 1 row", Target(10, "Lance")),
        ("`trace = ?`, adopted PyArrow file", Target(250, "DuckDB/Parquet")),
        ("`user_id IN` 100 keys, adopted PyArrow file", Target(5, "DuckDB/Parquet")),
        ('size with `compression="zstd"`', Target(0.85, "Vortex")),
    ]
    assert rows[0].measurement == rows[1].measurement


def test_tuning_finds_the_fewest_probes_for_all_the_queries_and_not_only_its_sample():
    for package in ("faiss", "vortex"):
        pytest.importorskip(package)
    from benches.vectors.searchers import Searcher, Setting
    from benches.vectors.tuning import Tuner

    class Needy(Searcher):
        """A query is the number of probes that finds its neighbours. With fewer it finds none."""

        name, refines = "needy", (2,)

        def search(self, setting, query):
            return Call(lambda: np.arange(10 if setting.probes >= query else 0))

    tuner = Tuner([8] * 100 + [11] * 375 + [40] * 25, [np.arange(10)] * 500, lists=64)
    assert tuner.fastest(Needy(), 0.95, try_exact=False) == Setting(probes=11, refine=2)
    with pytest.raises(DisagreementError, match="needy does not reach recall"):
        Tuner([65], [np.arange(10)], lists=64).fastest(Needy(), 0.95, try_exact=False)


def test_the_proxy_sends_no_body_in_reply_to_a_head():
    """A body would be taken for the start of the next reply on that connection."""
    with closing(Proxy(upstream=0)) as proxy, socket.create_connection(proxy.server_address) as connection:
        proxy.answer = lambda _request: Reply(403, {}, b"denied")
        connection.sendall(b"HEAD /key HTTP/1.1\r\nConnection: close\r\n\r\n")
        with connection.makefile("rb") as received:
            assert received.read() == b"HTTP/1.1 403 Forbidden\r\ncontent-length: 6\r\n\r\n"
