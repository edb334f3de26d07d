"""The benchmark's summaries, verdicts, stored results and report. No test depends on how long anything takes."""

import mmap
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
from benches.events.table import generate
from benches.files.worker import Worker
from benches.harness import publish, report, results
from benches.harness.agreement import DisagreementError, expect
from benches.harness.markdown import TIMES, span, table
from benches.harness.measurement import Measurement, Spread, summarise, total
from benches.harness.memory import PeakWatch
from benches.harness.results import Results, ResultsError
from benches.harness.rows import Figure, Outcome, Target
from benches.harness.suite import Options, Suite, Workload
from benches.harness.timing import Call, Pace, race
from benches.harness.workdir import CachedCopies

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
    text = report.published([suite(), suite("joins", versions={"pilum": "1.0", "duckdb": "2.1"})])
    assert text.startswith("- Versions: pilum 1.0\n- Hardware: Abacus\n")
    assert [text.count(fact) for fact in ("pilum 1.0", "Abacus", "duckdb 2.0", "duckdb 2.1")] == [1, 1, 1, 1]
    assert "Slate" in report.published([suite(), suite("joins", hardware="Slate")]).partition("## Joins")[2]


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


def run_small(name, rows, folder):
    command = [sys.executable, "-X", "utf8", "-m", "benches", name, "--rows", str(rows), "--budget", "0"]
    done = subprocess.run([*command, "--dir", folder], cwd=ROOT, capture_output=True, encoding="utf-8")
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


def test_publishing_some_suites_keeps_the_others_and_counts_all_targets(tmp_path):
    events, joins, lake = suite(), suite("joins", [MET]), suite("lake", [MISSED, Figure("sync", 1, "", 2)])
    page = tmp_path / publish.PAGE
    page.write_text(publish.with_results(PAGE, report.published([events, suite("joins")])), encoding="utf-8")
    assert publish.publish_some([joins, lake], tmp_path) == [page]
    assert page.read_text(encoding="utf-8") == publish.with_results(PAGE, report.published([events, joins, lake]))
    with pytest.raises(ResultsError, match="lake ran with --reuse"):
        publish.publish_some([replace(lake, departures=["--reuse"])], tmp_path)


def test_a_suite_that_is_published_later_states_what_differs():
    later = suite("lake", versions={"pilum": "1.0", "duckdb": "2.1", "deltalake": "1.7"}, hardware="Slate")
    head, _, section = report.republished(report.published([suite()]), [later]).partition("## Lake")
    assert head.startswith("- Versions: pilum 1.0, duckdb 2.0\n- Hardware: Abacus\n")
    assert "at the start; duckdb 2.1; deltalake 1.7; Slate." in section


def test_publishing_no_suite_leaves_the_manual_as_it_is(tmp_path):
    text = (ROOT / "docs" / publish.PAGE).read_text(encoding="utf-8")
    (tmp_path / publish.PAGE).write_text(text, encoding="utf-8")
    publish.publish_some([], tmp_path)
    assert (tmp_path / publish.PAGE).read_text(encoding="utf-8") == text


def test_publishing_replaces_the_results_and_keeps_the_method():
    page = publish.with_results(PAGE, "new figures")
    assert "old" not in page
    assert page.endswith("\n\nnew figures\n\n## Method\n\nHow.\n")
    assert publish.with_results(page, "new figures") == page
    assert publish.with_results((ROOT / "docs" / publish.PAGE).read_text(encoding="utf-8"), "")
    with pytest.raises(ResultsError, match="no heading"):
        publish.with_results("# Performance\n", "new figures")


def test_partial_results_are_not_published(tmp_path):
    (tmp_path / publish.PAGE).write_text(PAGE)
    with pytest.raises(ResultsError, match="joins ran with --rows 10\nrun `python -m benches joins`"):
        publish.publish([suite(), suite("joins", departures=["--rows 10"])], tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [PAGE]


def test_the_same_results_draw_the_same_chart():
    pytest.importorskip("matplotlib")
    from benches.harness import chart

    suites = [suite(name, [replace(MET, work=work)]) for name, work, _ in chart.HEADLINES]
    assert chart.svg(suites) == chart.svg(suites)
    with pytest.raises(ResultsError, match="full scan"):
        chart.svg(suites[:-1])


@pytest.mark.skipif(sys.platform != "linux", reason="the suite reads its memory from /proc")
def test_the_text_suite_checks_and_reports_all_its_work(tmp_path, no_real_settings):
    rows = run_small("text", 1_000, tmp_path)
    ratios = (0.33, 0.33, 0.33, 1, 1, 1)
    searches = [target for ratio in ratios for target in (Target(5, "Lance"), Target(ratio, "tantivy"))]
    assert [row.target for row in rows[:-2]] == [*searches, Target(1, "Lance"), Target(1, "tantivy")]
    assert all(row.value > 0 for row in rows[-2:])
