"""What Python's users expect: pickling, fork, threads, Ctrl-C, a summary in a notebook, and progress."""

import copy
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pilum
import pyarrow as pa
import pytest
from support import ids, orders


def test_a_pickle_stays_on_its_version_with_its_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"region": "nowhere"}
    dataset = pilum.write_dataset(orders(20), "ds", max_rows_per_file=10, auto_optimize=False, storage_options=options)
    pickled, copied, fragments = pickle.dumps(dataset), copy.copy(dataset), dataset.get_fragments()
    dataset.delete("id >= 5")
    monkeypatch.chdir(tmp_path.parent)
    for again in (pickle.loads(pickled), copied):
        assert (type(again), again.version, again.count_rows()) == (pilum.Dataset, 1, 20)
        assert (again._storage_options, again._auto_optimize) == (options, False)
    assert ids(pickle.loads(pickle.dumps(fragments))[1], None) == list(range(10, 20))


def test_a_pickle_of_a_version_that_was_cleaned_up_does_not_load(uri):
    dataset = pilum.write_dataset(orders(20), uri)
    pickled = pickle.dumps(dataset)
    dataset.delete("id = 1")
    dataset.cleanup_old_versions(retain_versions=1)
    with pytest.raises(pilum.NotFoundError):
        pickle.loads(pickled)


def test_a_pickle_of_a_dataset_that_was_replaced_does_not_load(uri):
    pickled = pickle.dumps(pilum.write_dataset(orders(20), uri))
    shutil.rmtree(uri)
    pilum.write_dataset(orders(5), uri)
    with pytest.raises(pilum.NotFoundError, match="another has taken its place"):
        pickle.loads(pickled)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_and_writes_through_its_parents_handle(uri):
    dataset = pilum.write_dataset(orders(20_000), uri, max_rows_per_file=5_000)
    dataset.create_scalar_index("code", "BTREE")
    whole = dataset.to_table()

    def work():
        assert dataset.to_table() == whole
        assert dataset.count_rows("code = 7") == 1
        dataset.insert(orders(1, 20_000))

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert (dataset.to_table() == whole, pilum.dataset(uri).count_rows()) == (True, 20_001)


def test_threads_share_a_handle(uri):
    dataset = pilum.write_dataset(orders(1000), uri)
    dataset.create_scalar_index("id", "BTREE")

    def work(number):
        if number % 10 == 0:
            dataset.insert(orders(1, 1000 + number))
        return ids(dataset, f"id = {number}")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(100))) == [[number] for number in range(100)]
    assert sorted(ids(dataset, "id >= 1000")) == list(range(1000, 1100, 10))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A dataset on which any work lasts many times as long as Ctrl-C takes to be noticed."""
    folder = tmp_path_factory.mktemp("large")
    pilum.write_dataset(orders(50_000), folder / "seed")
    [seed] = pilum.dataset(folder / "seed").data_files()
    (folder / "files").mkdir()
    for number in range(400):
        os.link(seed, folder / "files" / f"{number}.parquet")
    return pilum.adopt(folder / "files", folder / "ds")


LONG_WORK = {
    "write": lambda dataset: dataset.insert(itertools.repeat(orders(10_000), 5_000)),
    "copy": lambda dataset: dataset.insert(dataset),
    "index": lambda dataset: dataset.create_scalar_index("note", "BTREE"),
    "scan": lambda dataset: dataset.to_table(filter="upper(reverse(note)) LIKE '%X%Y%'"),
    "compaction": lambda dataset: dataset.optimize.compact_files(),
}


@pytest.mark.parametrize("work", LONG_WORK)
def test_ctrl_c_stops_long_work_and_commits_nothing(large, work):
    # A process that a shell starts in the background ignores the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    ctrl_c = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.start()
            LONG_WORK[work](large)
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, handler)
    assert (large.latest_version, ids(large, None, limit=2)) == (1, [0, 1])


def test_a_notebook_shows_a_summary_with_text_escaped(tmp_path):
    table = pa.table({"<script>": range(1200), "s": [{"<img>": 1}] * 1200})
    dataset = pilum.write_dataset(table, tmp_path / "<u>")
    dataset.create_scalar_index("<script>", "BTREE", name="<i>")
    dataset.delete('"<script>" = 0')
    html = dataset._repr_html_()
    assert all(fact in html for fact in ("version 3", "1,199 rows in 1 fragment", "int64", "&lt;script&gt;", "BTREE"))
    assert not any(tag in html for tag in ("<script>", "<img>", "<u>", "<i>"))


REPORTING = {
    "write": lambda dataset, report: dataset.insert(orders(300), progress=report),
    "adopt": lambda dataset, report: pilum.adopt(dataset.data_files(), dataset.uri + "-2", progress=report),
    "index": lambda dataset, report: dataset.create_scalar_index("id", "BTREE", progress=report),
    "compaction": lambda dataset, report: dataset.optimize.compact_files(progress=report),
    "clustering": lambda dataset, report: dataset.optimize.cluster("code", progress=report),
    "update": lambda dataset, report: dataset.update({"code": "0"}, progress=report),
    "merge": lambda dataset, report: (
        dataset.merge_insert("id").when_matched_update_all().execute(orders(300), progress=report)
    ),
    "new columns": lambda dataset, report: dataset.add_columns({"twice": "id * 2"}, progress=report),
    "validation": lambda dataset, report: dataset.validate(progress=report),
    "retraining": lambda dataset, report: (
        dataset.create_scalar_index("id", "BTREE"),
        dataset.optimize.optimize_indices(retrain=True, progress=report),
    ),
}


@pytest.mark.parametrize("work", REPORTING)
def test_progress_rises_to_the_end_on_the_calling_thread(uri, work):
    seen = []
    dataset = pilum.write_dataset(orders(300), uri, max_rows_per_file=100, auto_optimize=False)
    REPORTING[work](dataset, lambda progress: seen.append((threading.get_ident(), progress)))
    assert {thread for thread, _ in seen} == {threading.get_ident()}
    for stage in {progress.stage for _, progress in seen}:
        steps = [progress for _, progress in seen if progress.stage == stage]
        assert [step.done for step in steps] == sorted(step.done for step in steps)
        assert steps[-1].done == (steps[-1].total or 300)


def test_progress_is_printed_only_when_asked_for(uri, capsys):
    dataset = pilum.write_dataset(orders(1200), uri)
    assert capsys.readouterr() == ("", "")
    dataset.insert(orders(1200), progress=True)
    assert "writing rows: 1,200" in capsys.readouterr().err
    with pytest.raises(pilum.InvalidInputError, match="progress"):
        dataset.insert(orders(1), progress="yes")


def test_a_progress_function_that_raises_stops_the_work(large):
    with pytest.raises(ZeroDivisionError):
        large.optimize.compact_files(progress=lambda _: 1 / 0)
    assert large.latest_version == 1
