"""Columns are filled by key in place, one merge applies a batch of changes, and a backfill resumes."""

import random

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from delta_tables import append, events, files_in, unindexed_rows
from published_tables import assert_published, publish
from support import BY_INDEX, BY_SCAN, INDEX_KINDS, assert_same, ids, numbered, put, searched
from test_small_changes import layout, size

ROWS = pa.table({"id": range(60), "x": range(60), "note": [f"note {n}" for n in range(60)]})


def column(ds, name):
    return ds.to_table([name])[name].to_pylist()


def assert_finds(ds, where, wanted):
    for options in (BY_INDEX, {"use_scalar_index": False}, BY_SCAN):
        assert ids(ds, where, **options) == wanted, (where, options)
    assert ds.count_rows(where) == len(wanted), where


def test_a_fill_sets_the_matched_rows_and_moves_none(make_dataset):
    ds = make_dataset(ROWS, rows_per_file=20)
    ds.delete("id = 4")
    before = layout(ds)
    source = {"new": ["a", "b", "c", "d", "e"], "id": [45, 3, 4, 999, None], "x": [None, -3, -4, -5, -6]}
    assert ds.merge(source, "id") == {"num_rows_updated": 2}

    changed = {3: {"x": -3, "new": "b"}, 45: {"x": None, "new": "a"}}
    wanted = [{**row, "new": None, **changed.get(row["id"], {})} for row in ROWS.to_pylist() if row["id"] != 4]
    assert (ds.to_table().to_pylist(), layout(ds), ds.validate()) == (wanted, before, [])
    assert ds.checkout_version(1).to_table() == ROWS


def test_a_fill_writes_only_its_columns_of_the_fragments_that_match(uri):
    rng = np.random.default_rng(0)
    rows = {"id": range(4000), "score": rng.random(4000), "blob": [rng.bytes(500) for _ in range(4000)]}
    ds = pilum.write_dataset(rows, uri, max_rows_per_file=1000)
    files, before = files_in(uri / "data"), size(uri)
    ds.merge({"id": [5, 900], "score": [2.0, 3.0]}, "id")
    assert size(uri) - before < 1000 * 8 + 5000
    assert files.items() < files_in(uri / "data").items()
    assert ds.take([5, 900, 6], ["score"])["score"].to_pylist() == [2.0, 3.0, rows["score"][6]]


def test_a_key_may_have_other_names_several_columns_and_many_matches(make_dataset):
    ds = make_dataset(pa.table({"a": [1, 1, 2, 1, None], "b": ["x", "y", "x", "x", "x"]}), rows_per_file=2)
    source = {"q": ["x", "x", "x"], "p": [1, 2, None], "v": [10, 20, 30]}
    assert ds.merge(source, ["a", "b"], ["p", "q"]) == {"num_rows_updated": 3}
    assert (ds.schema.names, column(ds, "v")) == (["a", "b", "v"], [10, None, 20, 10, None])


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0.0, -0.0, float("nan"), None]),
        pa.array(["a", "b", "c", None]).dictionary_encode(),
        pa.array([[1], [], [None, 2], None]),
        pa.array([{"p": 1, "q": ["a"]}, {"p": None, "q": None}, {"p": 3, "q": []}, None]),
        pa.array([[("k", 1)], [], [("j", None)], None], pa.map_(pa.string(), pa.int8())),
        pa.array([[1, 2], [3, 4], [5, 6], None], pa.list_(pa.float32(), 2)),
        pa.array(["a" * 40, "", "c", None], pa.large_string()),
    ],
    ids=lambda values: str(values.type),
)
def test_values_of_any_type_are_filled_exactly(uri, values):
    ds = pilum.write_dataset(numbered(values.take([0] * 6)), uri, max_rows_per_file=4)
    ds.merge(pa.table({"id": [5, 2, 1], "x": values[1:], "y": values[1:]}), "id")
    wanted = numbered(values.take([0, 3, 2, 0, 0, 1])).append_column("y", values.take([3, 3, 2, 3, 3, 1]))
    assert_same(ds.to_table(), wanted)
    ds.optimize.compact_files()
    assert_same(ds.to_table(), wanted)


def test_a_fill_replaces_the_value_of_a_partition(lake, uri):
    for year in (1, 2):
        put(lake / f"year={year}" / "a.parquet", {"id": [year * 10, year * 10 + 1]})
    ds = pilum.adopt(lake, uri)
    ds.merge({"id": [11], "year": [2]}, "id")
    assert_finds(ds, "year = 1", [10])
    assert_finds(ds, "year = 2", [11, 20, 21])


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_an_index_has_the_new_values_and_not_the_old(make_dataset, kind):
    ds = make_dataset(ROWS, rows_per_file=20)
    ds.create_scalar_index("x", kind)
    ds.merge({"id": [3, 45, 46], "x": [1000, 7, None]}, "id")
    assert (unindexed_rows(ds), searched(ds, "x = 7", **BY_INDEX)) == (0, ["x_idx"])
    for upkeep in (lambda: None, ds.optimize.optimize_indices, ds.optimize.compact_files):
        upkeep()
        for where, wanted in {"x = 3": [], "x = 1000": [3], "x = 7": [7, 45], "x IS NULL": [46]}.items():
            assert_finds(ds, where, wanted)
        assert ds.validate() == []


def test_a_covering_index_returns_the_new_values(make_dataset):
    ds = make_dataset(ROWS, rows_per_file=20)
    ds.create_scalar_index(["note", "id"], "BTREE", include=["x"])
    ds.merge({"id": [3], "x": [-3]}, "id")
    scanner = ds.scanner(["x"], "note IN ('note 3', 'note 4', 'note 50')", **BY_INDEX)
    assert (scanner.to_table()["x"].to_pylist(), scanner.profile()["data_bytes_read"]) == ([-3, 4, 50], 0)


def test_a_vector_index_finds_the_new_vectors(uri):
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(400, np.float32), 2)
    ds = pilum.write_dataset(numbered(vectors), uri, max_rows_per_file=100)
    ds.create_index("x", "IVF_SQ")
    ds.merge({"id": [7], "x": [[50.0, 50.0]]}, "id")
    nearest = [ids(ds, None, nearest={"column": "x", "q": q, "k": 1}) for q in ([50, 50], vectors[7].as_py())]
    assert nearest[0] == [7] != nearest[1]


def test_the_index_of_another_column_is_left_alone(uri):
    ds = pilum.write_dataset(ROWS, uri, primary_key="id")
    files = files_in(uri / "_indices")
    ds.merge({"id": [3], "x": [-3]}, "id")
    assert (files_in(uri / "_indices"), unindexed_rows(ds), ds.get([3])["x"].to_pylist()) == (files, 0, [-3])


@pytest.mark.parametrize("is_restored", [False, True], ids=["filled since", "restored and filled otherwise"])
def test_a_segment_built_of_other_values_changes_no_answer(uri, is_restored):
    ds = pilum.write_dataset(ROWS, uri)
    ds.merge({"id": [3], "x": [1000]}, "id")
    part = ds.build_index_segment("x", "BTREE", ds.get_fragments())
    if is_restored:
        ds.checkout_version(1).restore()
    ds.merge({"id": [3], "x": [2000]}, "id")
    ds.commit_index_segments([part])
    assert_finds(ds, "x = 1000", [])
    assert_finds(ds, "x = 2000", [3])


@pytest.mark.parametrize("seed", range(4))
def test_fills_among_other_changes_agree_with_a_model(make_dataset, seed):
    rng, ds = random.Random(seed), make_dataset(ROWS.select(["id", "x"]), rows_per_file=16)
    ds.create_scalar_index("x", INDEX_KINDS[seed % 4])
    model = {key: key for key in range(60)}
    history = {ds.version: dict(model)}
    for step in range(1, 16):
        keys = rng.sample(sorted(model), 4)
        match rng.choice(["fill", "fill", "fill", "delete", "append", "compact", "reindex", "restore"]):
            case "fill":
                values = [rng.choice([None, *range(0, 100, 20)]) for _ in keys]
                ds.merge({"id": keys, "x": values}, "id")
                model.update(zip(keys, values, strict=True))
            case "delete":
                ds.delete(f"id IN {tuple(keys)}")
                model = {key: value for key, value in model.items() if key not in keys}
            case "append":
                ds.insert({"id": [step * 100], "x": [20]})
                model[step * 100] = 20
            case "compact":
                ds.optimize.compact_files(target_rows_per_fragment=30)
            case "reindex":
                ds.optimize.optimize_indices(retrain=step % 2)
            case "restore":
                version = rng.choice(list(history))
                ds, model = ds.checkout_version(version), dict(history[version])
                ds.restore()
        history[ds.version] = dict(model)

        assert list(zip(column(ds, "id"), column(ds, "x"), strict=True)) == list(model.items())
        for wanted in (0, 20, 80):
            assert_finds(ds, f"x = {wanted}", [key for key, value in model.items() if value == wanted])
    assert ds.validate() == []


RIVALS = {
    "append": lambda ds: ds.insert([{"id": 99, "x": 0, "note": ""}]),
    "delete": lambda ds: ds.delete("id = 3"),
    "update": lambda ds: ds.update({"note": "'moved'"}, "id = 3"),
    "fill": lambda ds: ds.merge({"id": [3, 4], "x": [7, 7], "note": ["a", "b"]}, "id"),
    "compaction": lambda ds: ds.optimize.compact_files(),
    "index": lambda ds: ds.create_scalar_index("x", "BITMAP"),
}


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("stage", ["reading rows", "filling rows"])
def test_a_fill_that_a_rival_interrupts_comes_after_it(tmp_path, rival, stage):
    raced, serial = (pilum.write_dataset(ROWS, tmp_path / name, max_rows_per_file=20) for name in ("raced", "serial"))
    source = pa.table({"id": [3, 45, 99], "x": [-1, -2, -3]})
    RIVALS[rival](serial)
    counts = serial.merge(source, "id")

    def interrupt(progress):
        if progress.stage == stage and raced.latest_version == 1:
            RIVALS[rival](pilum.dataset(raced.uri))

    assert raced.merge(source, "id", progress=interrupt) == counts
    assert (raced.version, raced.to_table()) == (3, serial.to_table())
    assert_finds(raced, "x = -2", [45])


def test_published_tables_have_the_filled_values(uri):
    ds = publish(pilum.write_dataset(ROWS, uri, max_rows_per_file=20))
    ds.merge({"id": [3], "x": [-3], "new": [1]}, "id")
    assert (ids(ds, None), ids(ds, "x = -3 AND new = 1")) == (list(range(60)), [3])
    assert_published(ds)


@pytest.mark.parametrize(
    ("source", "on", "complaint"),
    [
        ({"id": [3, 3], "x": [1, 2]}, "id", "3"),
        ({"id": [3]}, "id", "nothing to fill"),
        ({"x": [3]}, "id", "id"),
        ({"x": [3], "id": [99]}, "x", "primary key"),
        (pa.table({"id": [3], "x": ["three"]}), "id", "x"),
        (pa.table({"id": [3], "note": pa.nulls(1, pa.string())}), "id", "null"),
    ],
)
def test_a_bad_source_fills_nothing(uri, source, on, complaint):
    schema = ROWS.schema.set(2, pa.field("note", pa.string(), nullable=False))
    ds = pilum.write_dataset(ROWS, uri, schema, primary_key="id")
    with pytest.raises(pilum.InvalidInputError, match=complaint):
        ds.merge(source, on)
    assert ds.latest_version == 1


def test_a_followed_table_is_not_filled(lake, uri):
    append(lake, events(0, 10))
    with pytest.raises(pilum.InvalidInputError, match="follow"):
        pilum.adopt(lake, uri).merge({"id": [1], "code": [0]}, "id")


def test_a_fill_with_no_match_or_a_repeated_transaction_commits_nothing(uri):
    ds = pilum.write_dataset(ROWS, uri)
    assert ds.merge({"id": [999], "x": [0]}, "id") == {"num_rows_updated": 0}
    counts = [ds.merge({"id": [3], "x": [x]}, "id", transaction=("job", 1))["num_rows_updated"] for x in (-1, -2)]
    assert (counts, ds.version, ids(ds, "x = -1")) == ([1, 0], 2, [3])


def test_one_merge_inserts_updates_and_deletes(make_dataset):
    ds = make_dataset(ROWS.slice(0, 6), rows_per_file=2)
    batch = {"id": [0, 1, 2, 70, 71, 72], "x": [-1] * 6, "op": ["d", "u", None, "u", "d", None]}
    merge = ds.merge_insert("id").when_matched_delete("source.op = 'd'").when_matched_update_all("source.op = 'u'")
    counts = merge.when_not_matched_insert_all("op != 'd'").when_not_matched_by_source_delete("id = 5").execute(batch)
    assert (ds.version, counts) == (2, {"num_inserted_rows": 1, "num_updated_rows": 1, "num_deleted_rows": 2})

    changed = [{"id": 1, "x": -1, "note": "note 1"}, {"id": 70, "x": -1, "note": None}]
    assert ds.to_table().to_pylist() == ROWS.slice(2, 3).to_pylist() + changed


@pytest.mark.parametrize(("first", "wanted"), [("delete", [0, 1, 30]), ("update", [0, 20, 30])])
def test_a_row_gets_the_first_clause_that_holds(uri, first, wanted):
    ds = pilum.write_dataset(ROWS.slice(0, 4), uri)
    merge = ds.merge_insert("id")
    if first == "delete":
        merge.when_matched_delete("target.x = 2").when_matched_update_all("source.x >= 20")
    else:
        merge.when_matched_update_all("source.x >= 20").when_matched_delete("target.x >= 1")
    merge.execute({"id": [0, 1, 2, 3], "x": [5, 10, 20, 30]})
    assert column(ds, "x") == wanted


def test_a_column_that_neither_the_dataset_nor_a_condition_has_is_refused(uri):
    ds = pilum.write_dataset(ROWS, uri)
    with pytest.raises(pilum.InvalidInputError, match="nots"):
        ds.merge_insert("id").when_matched_update_all("source.op = 1").execute({"id": [1], "op": [1], "nots": ["a"]})


class Doubler:
    """Computes `y`, notes the ids of each batch, and fails at the one with the id `fails_at`."""

    def __init__(self, fails_at=None):
        self.fails_at, self.batches = fails_at, []

    def __call__(self, batch):
        keys = batch["id"].to_pylist()
        if self.fails_at in keys:
            raise ZeroDivisionError
        self.batches.append(keys)
        return pa.table({"y": pc.multiply(batch["x"], 2)})

    @property
    def seen(self):
        return [key for batch in self.batches for key in batch]


def fail_backfill(ds, checkpoint, at):
    """The ids that were computed before the failure."""
    failing, version = Doubler(at), ds.version
    with pytest.raises(ZeroDivisionError):
        ds.add_columns(failing, batch_size=8, checkpoint=checkpoint)
    assert ds.latest_version == version
    return failing.seen


def resume_backfill(ds, checkpoint, batch_size=8):
    """The ids that were computed this time."""
    ds, doubler = pilum.dataset(ds.uri), Doubler()
    ds.add_columns(doubler, batch_size=batch_size, checkpoint=checkpoint)
    assert column(ds, "y") == [x * 2 for x in column(ds, "x")]
    assert not checkpoint.exists()
    return doubler.seen


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "checkpoint"


def test_a_function_gets_each_live_row_once_in_batches_of_the_size(make_dataset):
    ds, doubler = make_dataset(ROWS, rows_per_file=20), Doubler()
    ds.delete("id % 10 = 0")
    ds.add_columns(doubler, batch_size=7)
    assert (doubler.seen, list(map(len, doubler.batches))) == (ids(ds, "y = x * 2"), [7, 7, 4] * 3)
    with pytest.raises(pilum.InvalidInputError, match=r"batch.size"):
        ds.add_columns(doubler, batch_size=0)


@pytest.mark.parametrize("at", [0, 9, 20, 59])
@pytest.mark.parametrize("batch_size", [8, 5])
def test_a_backfill_resumes_with_the_rows_that_it_had_not_computed(make_dataset, checkpoint, at, batch_size):
    ds = make_dataset(ROWS, rows_per_file=20)
    assert fail_backfill(ds, checkpoint, at) + resume_backfill(ds, checkpoint, batch_size) == list(range(60))


@pytest.mark.parametrize("change", RIVALS)
def test_a_resumed_backfill_is_of_the_rows_as_they_have_become(uri, checkpoint, change):
    ds = pilum.write_dataset(ROWS, uri, max_rows_per_file=20)
    fail_backfill(ds, checkpoint, 59)
    RIVALS[change](ds)
    assert (25 in resume_backfill(ds, checkpoint)) == (change == "compaction")


def test_a_checkpoint_of_values_that_a_restore_undid_is_not_used(uri, checkpoint):
    ds = pilum.write_dataset(ROWS, uri)
    ds.merge({"id": [3], "x": [1000]}, "id")
    fail_backfill(ds, checkpoint, 59)
    ds.checkout_version(1).restore()
    ds.merge({"id": [3], "x": [2000]}, "id")
    resume_backfill(ds, checkpoint)


def test_a_checkpoint_of_another_dataset_is_not_used(tmp_path, checkpoint):
    fail_backfill(pilum.write_dataset(ROWS, tmp_path / "one"), checkpoint, 59)
    other = pilum.write_dataset(ROWS.take(list(range(59, -1, -1))), tmp_path / "other")
    assert len(resume_backfill(other, checkpoint)) == 60


def test_a_damaged_checkpoint_is_named(uri, checkpoint):
    ds = pilum.write_dataset(ROWS, uri)
    fail_backfill(ds, checkpoint, 59)
    file = max(checkpoint.iterdir())
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(pilum.CorruptDataError, match=file.name):
        ds.add_columns(Doubler(), checkpoint=checkpoint)
