"""What the engines share, with a plain loop for an engine: scans in splits, and maintenance in tasks."""

import contextlib
import pickle
import warnings

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from delta_tables import EVENT_COLUMNS, HandMade, events
from pilum import _engines
from pilum._maintenance import Compaction
from stores import SECRET, write
from support import BY_INDEX, BY_SCAN, INDEX_KINDS, ids, json_index, orders, put, searched

FILTERS = [
    None,
    "id >= 250 AND id < 1310",
    "code = 77",
    "code IN (1, 500, 1999) OR id = 4",
    "code < 900 AND amount > 0.5",
    "NOT (code < 1900)",
    "note LIKE '%abc%'",
    "id < 0",
    pc.field("code") > 1000,
]


def plan(dataset, where=None, count=4, columns=None, **options):
    scan = _engines.SplitScan(dataset, columns, where, None)
    return pickle.loads(pickle.dumps((scan, scan.plan(dataset, count, **options))))


def read(scan, split):
    return pa.Table.from_batches(scan.read(split), scan.schema)


def assert_splits_are_the_scan(dataset, where, count=4, columns=None):
    scan, splits = plan(dataset, where, count, columns)
    parts = [read(scan, split) for split in splits]
    assert all(split.rows in (None, len(part)) for split, part in zip(splits, parts, strict=True)), where
    assert pa.concat_tables([scan.schema.empty_table(), *parts]) == dataset.to_table(columns, where, **BY_SCAN), where


def loop(rival=lambda: None):
    """An engine that lets `rival` commit between the tasks and their commit."""

    def run(work, tasks):
        parts = [work(task) for task in tasks]
        rival()
        return parts

    return run


def compact(dataset, rival=lambda: None, rows=200):
    return _engines.compact_files(loop(rival), dataset, Compaction.of(rows, 0.0, None, False))


def followed(lake):
    """A Delta table of 400 rows in eight files, of which rows 1 and 51 are deleted."""
    table = HandMade(lake, EVENT_COLUMNS)
    files = [table.append(events(start, start + 50)) for start in range(0, 400, 50)]
    table.set_deleted({files[0]: [1], files[1]: [1]})
    return table, files


@pytest.mark.parametrize("kind", [None, *INDEX_KINDS])
def test_the_splits_together_are_the_scan(make_dataset, kind):
    dataset = make_dataset(orders(2000), 300)
    dataset.delete("id % 7 = 0 AND id < 1000")
    if kind:
        dataset.create_scalar_index("code", kind)
        dataset.create_scalar_index("note", "NGRAM")
    dataset.delete("id BETWEEN 600 AND 899 OR code = 500")
    dataset.update({"code": "77"}, "id = 1500")
    dataset.insert(orders(100, 2000))
    for where in FILTERS:
        assert_splits_are_the_scan(dataset, where)
    assert_splits_are_the_scan(dataset, "code < 50", 100, {"twice": "id * 2"})


def test_splits_follow_changes_of_columns(make_dataset):
    dataset = make_dataset(orders(300), 100)
    dataset.add_columns({"twice": "id * 2"})
    dataset.drop_columns(["note"])
    dataset.alter_columns({"path": "code", "name": "note"})
    for where in (None, "twice = 8", "note < 9"):
        assert_splits_are_the_scan(dataset, where)


def test_splits_of_a_followed_table_have_its_partitions_and_deletions(lake, uri):
    table = HandMade(lake, EVENT_COLUMNS, partition_by=["kind"], mapping="id")
    files = [table.append(events(at, at + 9).drop(["kind"]), {"kind": kind}) for at, kind in [(0, "a"), (9, None)]]
    table.set_deleted({files[0]: [1, 2]})
    dataset = pilum.adopt(lake, uri)
    table.set_deleted({files[1]: [0]}, "inline")
    table.append(events(20, 25).drop(["kind"]), {"kind": "a"})
    for handle in (dataset, pilum.dataset(uri, fresh=True)):
        for where in (None, "kind = 'a'", "kind IS NULL AND id > 3"):
            assert_splits_are_the_scan(handle, where)


def test_a_large_fragment_is_cut_and_keeps_its_deletions(uri):
    rng = np.random.default_rng(0)
    dataset = pilum.write_dataset({"id": np.arange(2600), "blob": [rng.bytes(10_000) for _ in range(2600)]}, uri)
    dataset.delete("id % 3 = 0")
    assert len(plan(dataset, count=3)[1]) == 3
    assert_splits_are_the_scan(dataset, None, 3)


def test_splits_are_balanced_and_each_names_only_its_own_files(uri):
    dataset = pilum.write_dataset(orders(4000), uri, max_rows_per_file=50, auto_optimize=False)
    [whole], splits = plan(dataset, count=1)[1], plan(dataset, count=8)[1]
    assert len(splits) == 8
    assert all(450 <= split.rows <= 550 and len(split.stored) < len(whole.stored) / 4 for split in splits)
    assert len(plan(dataset, count=1, size=1)[1]) == 80


def test_a_split_of_very_many_runs_stays_small(uri):
    dataset = pilum.write_dataset({"id": np.arange(100_000), "odd": np.arange(100_000) % 2}, uri)
    dataset.create_scalar_index("odd", "BITMAP")
    assert all(len(split.stored) < 4096 for split in plan(dataset, "odd = 1")[1])
    assert_splits_are_the_scan(dataset, "odd = 1")


def test_a_lookup_is_one_split(make_dataset):
    dataset = make_dataset(orders(20_000), 2000)
    dataset.create_scalar_index("code", "BTREE")
    assert [len(plan(dataset, where, 8)[1]) for where in ("code = 77", "id = 77", "id < 0")] == [1, 1, 0]


def test_a_split_holds_no_secret(s3, path, no_real_settings):
    dataset = write(orders(100), path, s3, max_rows_per_file=50)
    assert not any(SECRET.encode() in pickle.dumps(split) for split in plan(dataset)[1])
    assert_splits_are_the_scan(dataset, "id > 10")


def test_a_split_stays_on_its_version(uri):
    dataset = pilum.write_dataset(orders(10), uri)
    scan, [split] = plan(dataset)
    pilum.write_dataset({"other": [1]}, uri, mode="overwrite")
    assert read(scan, split) == orders(10)


def varied(rows):
    numbers = range(rows)
    return pa.table(
        {
            "id": numbers,
            "code": [n * 37 % 101 for n in numbers],
            "text": [f"word{n % 13} common" for n in numbers],
            "labels": [[f"l{n % 5}", f"m{n % 7}"] for n in numbers],
            "json": [f'{{"a": {n % 9}}}' for n in numbers],
            "box": [{"xmin": n + 0.0, "ymin": 0.0, "xmax": n + 1.0, "ymax": 1.0} for n in numbers],
            "vector": pa.array([[n, n % 3] for n in numbers], pa.list_(pa.float32(), 2)),
        }
    )


NEAREST = {"nearest": {"column": "vector", "q": [149.9, 0], "k": 3}}
SEARCHES = [
    *[("code", kind, {"filter": "code = 7"}) for kind in INDEX_KINDS],
    (["code", "id"], "BTREE", {"filter": "code = 7 AND id > 100"}),
    ("text", "NGRAM", {"filter": "text LIKE '%ord12%'"}),
    ("text", "INVERTED", {"full_text_query": "word12"}),
    ("labels", "LABEL_LIST", {"filter": "array_has_any(labels, ['m3'])"}),
    ("json", json_index("BTREE", "a"), {"filter": "json_get_int(json, 'a') = 3"}),
    ("box", "RTREE", {"filter": "box.xmin <= 160 AND box.xmax >= 140 AND box.ymin <= 1 AND box.ymax >= 0"}),
    *[("vector", kind, NEAREST) for kind in ("IVF_FLAT", "IVF_SQ")],
]


@pytest.mark.parametrize(("column", "kind", "query"), SEARCHES)
def test_an_index_built_by_tasks_answers_as_a_local_one_before_and_after_compaction(tmp_path, column, kind, query):
    spread, local = (
        pilum.write_dataset(varied(300), tmp_path / name, max_rows_per_file=50, auto_optimize=False) for name in "ab"
    )
    _engines.create_index(loop(), spread, column, kind, 3, {"name": "mine"})
    local.create_index(column, kind)
    assert (spread.version, spread.describe_indices()[0].num_segments) == (2, 3)

    def found(dataset):
        return sorted(dataset.to_table(["id"], use_scalar_index="always", **query)["id"].to_pylist())

    assert found(spread) == found(local) != []
    for dataset in (spread, local):
        dataset.delete("id % 10 = 1")
    compact(spread)
    assert found(spread) == found(local) != []
    assert spread.describe_indices()[0].num_unindexed_rows == 0


RIVALS = {
    "delete": lambda ds: ds.delete("id % 3 = 0"),
    "delete of whole fragments": lambda ds: ds.delete("id < 100"),
    "delete of everything": lambda ds: ds.delete("true"),
    "update": lambda ds: ds.update({"code": "code + 1"}, "id % 5 = 0"),
    "append": lambda ds: ds.insert(orders(30, 400)),
    "compaction": lambda ds: ds.optimize.compact_files(),
    "delete and compaction": lambda ds: (ds.delete("id % 3 = 0"), ds.optimize.compact_files()),
    "index": lambda ds: ds.create_scalar_index("code", "BITMAP"),
    "new column": lambda ds: ds.add_columns({"twice": "id * 2"}),
    "dropped column": lambda ds: ds.drop_columns(["note"]),
    "overwrite": lambda ds: pilum.write_dataset(orders(70, 5), ds.uri, mode="overwrite"),
}
MAY_CONFLICT = {
    "index": ["overwrite"],
    "compaction": [
        *("delete of everything", "compaction", "delete and compaction"),
        *("new column", "dropped column", "overwrite"),
    ],
}


@pytest.mark.parametrize("job", ["index", "compaction"])
@pytest.mark.parametrize("rival", RIVALS)
def test_maintenance_keeps_what_a_rival_committed(uri, job, rival):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=50, auto_optimize=False)
    dataset.delete("id % 11 = 0")
    dataset.create_scalar_index("id", "BTREE")
    left = []

    def commit():
        RIVALS[rival](pilum.dataset(uri, auto_optimize=False))
        left.append(pilum.dataset(uri).to_table().sort_by("id"))

    allowed = [pilum.ConflictError] if rival in MAY_CONFLICT[job] else []
    with warnings.catch_warnings(), contextlib.suppress(*allowed):
        warnings.simplefilter("ignore")
        if job == "index":
            _engines.create_index(loop(commit), dataset, "code", "BTREE", 3, {"name": "mine"})
        else:
            compact(dataset, commit)

    latest = pilum.dataset(uri)
    assert latest.to_table().sort_by("id") == left[0]
    for where in ("code < 120", "id > 77"):
        assert ids(latest, where, **BY_INDEX) == ids(latest, where, **BY_SCAN)
        assert_splits_are_the_scan(latest, where)


def test_a_compaction_leaves_out_the_tasks_that_a_rival_overtook_and_warns(uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=50, auto_optimize=False)

    def rewrite_the_first_fragment():
        rival = pilum.dataset(uri, auto_optimize=False)
        rival.delete("id < 10")
        rival.optimize.compact_files(target_rows_per_fragment=50)

    with pytest.warns(pilum.UpkeepWarning):
        metrics = compact(dataset, rewrite_the_first_fragment)
    assert (metrics.fragments_added, ids(dataset, None)) == (1, list(range(10, 400)))


def test_a_compaction_whose_tasks_were_all_overtaken_is_a_conflict(uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=50, auto_optimize=False)
    with pytest.raises(pilum.ConflictError, match="compact again"):
        compact(dataset, lambda: pilum.dataset(uri).optimize.compact_files())
    assert dataset.latest_version == 2


def test_a_compaction_is_one_version_with_no_changes_and_a_second_is_none(uri):
    dataset = pilum.write_dataset(orders(400), uri, max_rows_per_file=50, auto_optimize=False)
    metrics = compact(dataset)
    assert (metrics.fragments_removed, metrics.fragments_added, dataset.to_table()) == (8, 2, orders(400))
    assert (compact(dataset).fragments_added, dataset.latest_version) == (0, 2)
    assert sum(map(len, dataset.changes(1))) == 0


def test_a_followed_table_is_indexed_beside_a_sync(lake, uri):
    table, files = followed(lake)
    dataset = pilum.adopt(lake, uri)

    def sync():
        table.remove(files[2])
        table.set_deleted({files[0]: [1, 2]})
        table.append(events(400, 410))
        pilum.dataset(uri).sync()

    _engines.create_index(loop(sync), dataset, "code", "BTREE", 3, {})
    wanted = [n for n in range(410) if n not in (1, 2, 51, *range(100, 150))]
    assert sorted(ids(dataset, "code >= 0", **BY_INDEX)) == wanted
    assert searched(dataset, "code = 7919", **BY_INDEX) == ["code_idx"]


@pytest.mark.parametrize("source", ["delta", "folder"])
def test_tasks_compact_adopted_files_only_as_a_local_compaction_would(lake, tmp_path, source):
    if source == "delta":
        followed(lake)
    else:
        for start in range(0, 400, 50):
            put(lake / f"{start:03}.parquet", events(start, start + 50))

    def outcome(name, work):
        dataset = pilum.adopt(lake, tmp_path / name)
        try:
            return work(dataset), dataset.to_table()
        except pilum.PilumError as error:
            return type(error)

    local = outcome("local", lambda dataset: dataset.optimize.compact_files(target_rows_per_fragment=200))
    assert outcome("spread", compact) == local


def test_a_wrong_index_is_refused_before_any_task(uri):
    dataset = pilum.write_dataset(orders(10), uri)
    with pytest.raises(pilum.InvalidInputError, match="amount"):
        _engines.create_index(None, dataset, "amont", "BTREE", 2, {})
