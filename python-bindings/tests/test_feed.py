"""The change feed tells what each commit did to the rows, and nothing of rows that only moved."""

import itertools
import random
import shutil
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import pilum
import pyarrow as pa
import pytest
from delta_tables import EVENT_COLUMNS, HandMade, append, events
from deltalake import DeltaTable
from fixtures.b11eb71.archive import unpack
from fixtures.b11eb71.histories import Place
from published_tables import publish
from support import comparable, numbered, put

LABELS = ["_commit_version", "_change_type"]
ROWS = numbered([n * 10 for n in range(12)])


def told(ds, since, until=None, columns=None):
    """Each row of the feed as its type and its values."""
    rows = ds.changes(since, until, columns).read_all().drop_columns(LABELS[0]).to_pylist()
    return [(row.pop(LABELS[1]), *row.values()) for row in rows]


def frozen(row, names):
    return repr(comparable([row.get(name) for name in names]))


def assert_replays(ds, since):
    """Asserts that each commit's rows in the feed, applied to the version before it, give its own."""
    feed, names = ds.changes(since).read_all().to_pylist(), ds.schema.names
    versions = [row["_commit_version"] for row in feed]
    assert versions == sorted(versions)

    def rows_at(version):
        rows = ds.checkout_version(version).to_table().to_pylist() if version else []
        return Counter(frozen(row, names) for row in rows)

    rows = rows_at(since)
    for version in range(since + 1, ds.version + 1):
        changes = [row for row in feed if row["_commit_version"] == version]
        is_old = [row["_change_type"] in ("delete", "update_preimage") for row in changes]
        gone = Counter(frozen(row, names) for row in itertools.compress(changes, is_old))
        come = Counter(frozen(row, names) for row in changes) - gone
        commit = version, ds.read_transaction(version).operation
        assert gone <= rows, commit
        rows = rows - gone + come
        assert rows == rows_at(version), commit
        assert_paired(changes, ds.primary_key, is_keyed=has_key(ds, version))


def has_key(ds, version):
    return version > 1 and all(ds.checkout_version(each).primary_key for each in (version - 1, version))


def assert_paired(changes, key, is_keyed):
    """Asserts that a key is in one commit's `changes` once, or as the two images of an update in a row."""
    if not is_keyed:
        assert {row["_change_type"] for row in changes} <= {"insert", "delete"}
        return
    runs = [(value, list(run)) for value, run in itertools.groupby(changes, lambda row: frozen(row, key))]
    assert len(runs) == len({value for value, _ in runs})
    for _, run in runs:
        assert [row["_change_type"] for row in run] in (["insert"], ["delete"], ["update_preimage", "update_postimage"])


class History:
    """Changes a dataset at random. Without a primary key, ids and whole rows repeat."""

    STEPS = "append append delete update upsert apply fill fill widen narrow compact cluster restore restore overwrite"

    def __init__(self, uri, seed, key):
        self.rng, self.key, self.numbers = random.Random(seed), key, itertools.count()
        self.ds = pilum.write_dataset(self.rows(self.new_ids(24)), uri, max_rows_per_file=8, primary_key=key)

    def step(self):
        getattr(self, self.rng.choice(self.STEPS.split()))()

    def new_ids(self, count):
        return [next(self.numbers) if self.key else self.rng.randrange(20) for _ in range(count)]

    def some_ids(self):
        present = sorted(set(self.ds.to_table(["id"])["id"].to_pylist()))
        return sorted({*self.rng.sample(present, min(4, len(present))), *self.new_ids(1)})

    def rows(self, keys):
        def drawn(values, kind):
            return pa.array([self.rng.choice([None, *values]) for _ in keys], kind)

        kinds = drawn("ab", pa.string()).dictionary_encode()
        return pa.table({"id": keys, "x": drawn([0.0, -0.0, float("nan")], pa.float64()), "kind": kinds})

    def whole_rows(self, keys):
        rows = self.rows(keys)
        for name in self.ds.schema.names[3:]:
            rows = rows.append_column(name, pa.array(keys))
        return rows

    def append(self):
        self.ds.insert(self.whole_rows(self.new_ids(5)))

    def delete(self):
        self.ds.delete(f"id % 7 = {self.rng.randrange(7)} OR id / 8 = {self.rng.randrange(9)}")

    def update(self):
        self.ds.update(self.rng.choice([{"x": "-x"}, {"id": "-1 - id"}]), f"id % 5 = {self.rng.randrange(5)}")

    def upsert(self):
        merge = self.ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        merge.execute(self.rows(self.some_ids()))

    def apply(self):
        merge = self.ds.merge_insert("id").when_matched_delete("source.kind = 'a'").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(self.rows(self.some_ids()))

    def fill(self):
        self.ds.merge(self.rows(self.some_ids()).select(["id", self.rng.choice(["x", "kind"])]), "id")

    def widen(self):
        name, keys = f"c{self.ds.version}", self.some_ids()
        if self.rng.random() < 0.5:
            self.ds.add_columns({name: "CASE WHEN id % 2 = 0 THEN id END"})
        else:
            self.ds.merge({"id": keys, name: keys}, "id")

    def narrow(self):
        if len(self.ds.schema.names) > 3:
            self.ds.drop_columns(self.ds.schema.names[3])

    def compact(self):
        self.ds.optimize.compact_files(target_rows_per_fragment=16)

    def cluster(self):
        self.ds.optimize.cluster("kind", target_rows_per_fragment=10)

    def restore(self):
        self.ds = self.ds.checkout_version(self.rng.randint(max(1, self.ds.version - 4), self.ds.version))
        self.ds.restore()

    def overwrite(self):
        self.ds.insert(self.rows(self.some_ids()), mode="overwrite", max_rows_per_file=3)


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::pilum.errors.PublishWarning")
def test_replaying_the_feed_on_an_old_version_gives_the_new(uri, seed, key):
    history = History(uri, seed, key)
    for number in range(20):
        if number == 8 and seed % 4 == 3:
            publish(history.ds)
        history.step()
    assert_replays(history.ds, 0)
    until = history.rng.randint(2, history.ds.version)
    assert_replays(history.ds.checkout_version(until), history.rng.randint(1, until))


def test_a_key_pairs_the_images_of_an_update(uri):
    ds = pilum.write_dataset(ROWS, uri, primary_key="id")
    ds.update({"x": "x + 1"}, "id = 1")
    ds.update({"id": "50"}, "id = 2")
    ds.merge({"id": [3, 4], "x": [31, 40]}, "id")
    assert told(ds, 1, 2) == [("update_preimage", 1, 10), ("update_postimage", 1, 11)]
    assert told(ds, 2, 3) == [("delete", 2, 20), ("insert", 50, 20)]
    assert told(ds, 3, columns=["x"]) == [("update_preimage", 30), ("update_postimage", 31)]


def test_without_a_key_an_update_is_a_delete_and_an_insert(make_dataset):
    ds = make_dataset(ROWS, rows_per_file=4)
    ds.update({"x": "x + 1"}, "id = 1")
    ds.merge({"id": [5], "x": [51]}, "id")
    assert told(ds, 1) == [("delete", 1, 10), ("insert", 1, 11), ("delete", 5, 50), ("insert", 5, 51)]


@pytest.mark.parametrize("key", [None, "id"])
def test_maintenance_gives_no_rows(make_dataset, key):
    ds = make_dataset(ROWS, rows_per_file=3)
    ds.delete("id = 1")
    since = ds.version
    ds.set_primary_key(key)
    ds.create_scalar_index("x", "BITMAP")
    ds.optimize.compact_files(target_rows_per_fragment=6)
    ds.optimize.cluster("x")
    ds.optimize.optimize_indices(retrain=True)
    ds.alter_columns({"path": "x", "name": "y"})
    ds.update_metadata({"owner": "me"})
    ds.checkout_version(since).restore()
    ds.checkout_latest()
    publish(ds)
    assert ds.version > since + 7
    assert told(ds, since) == []


@pytest.mark.parametrize("key", [None, "id"])
def test_upkeep_within_small_changes_adds_nothing_to_them(uri, key):
    ds = pilum.write_dataset(ROWS, uri, primary_key=key)
    for n in range(60):
        ds.insert({"id": [100 + n, 200 + n], "x": [n, n]})
        ds.delete(f"id = {100 + n}")
    assert len(ds.get_fragments()) < 40
    steps = [[("insert", 100 + n, n), ("insert", 200 + n, n), ("delete", 100 + n, n)] for n in range(60)]
    assert told(ds, 1) == list(itertools.chain(*steps))


def test_a_restore_from_one_fill_to_another_is_a_change(uri):
    ds = pilum.write_dataset(ROWS, uri, primary_key="id")
    ds.merge({"id": [3], "x": [31]}, "id")
    ds.checkout_version(1).restore()
    ds.merge({"id": [3], "x": [32]}, "id")
    ds.checkout_version(2).restore()
    assert told(pilum.dataset(uri), 4) == [("update_preimage", 3, 32), ("update_postimage", 3, 31)]


@pytest.mark.filterwarnings("ignore::pilum.errors.PublishWarning")
def test_rows_that_a_restore_copies_for_a_published_table_are_no_change(uri):
    ds = pilum.write_dataset(ROWS, uri)
    ds.add_columns({"y": "x"})
    ds.publish("delta")
    ds.checkout_version(2).restore()
    assert told(pilum.dataset(uri), 2) == []


def test_rows_that_an_adoption_copies_for_a_published_table_are_inserts(lake, uri):
    ds = publish(pilum.write_dataset(ROWS, uri))
    since = ds.version
    put(lake / "x=5" / "a.parquet", {"id": [50]})
    with pytest.warns(pilum.errors.PublishWarning, match="copied"):
        pilum.adopt(lake, ds, mode="append")
    assert told(ds, since) == [("insert", 50, 5)]


@pytest.mark.parametrize("is_renamed_first", [False, True])
def test_a_column_is_followed_through_a_rename_and_an_overwrite(uri, is_renamed_first):
    ds = pilum.write_dataset({"id": [1], "x": [10]}, uri)
    if is_renamed_first:
        ds.alter_columns({"path": "x", "name": "y"})
    ds.insert(pa.table([[2], [20]], ds.schema.names), mode="overwrite")
    if not is_renamed_first:
        ds.alter_columns({"path": "x", "name": "y"})
    assert told(ds, 1) == [("delete", 1, 10), ("insert", 2, 20)]


def test_earlier_rows_have_the_last_names_and_types(uri):
    ds = pilum.write_dataset({"id": pa.array([1], pa.int32()), "gone": [1], "s": [{"p": 1, "q": 2}]}, uri)
    ds.alter_columns({"path": "id", "name": "code", "data_type": pa.int64()})
    ds.drop_columns(["gone", "s.q"])
    ds.add_columns(pa.field("gone", pa.string()))
    assert ds.changes(0).schema.types == [*ds.schema.types, pa.uint64(), pa.string()]
    assert ds.changes(0).schema.names == ["code", "s", "gone", *LABELS]
    assert told(ds, 0) == [("insert", 1, {"p": 1}, None)]
    assert told(ds, 0, until=1, columns=["s.q", "gone"]) == [("insert", 2, 1)]


def test_a_column_whose_type_an_overwrite_changed_must_be_left_out(uri):
    ds = pilum.write_dataset({"id": [1], "x": ["a"]}, uri)
    ds.insert({"id": [2], "x": [0.5]}, mode="overwrite")
    with pytest.raises(pilum.InvalidInputError, match="leave it out"):
        told(ds, 1)
    assert told(ds, 1, columns=["id"]) == [("delete", 1), ("insert", 2)]


@pytest.mark.parametrize("key", [None, "id"])
def test_the_feed_of_a_delta_table_has_only_the_rows_that_differ(lake, uri, key):
    append(lake, events(0, 50))
    append(lake, events(50, 100))
    ds = pilum.adopt(lake, uri)
    ds.set_primary_key(key)
    since = ds.version
    DeltaTable(lake).update({"code": "-1"}, predicate="id = 0")
    ds.sync()
    DeltaTable(lake).optimize.compact()
    ds.sync()
    DeltaTable(lake).delete("id = 70")
    ds.sync()
    assert sorted(row[1] for row in told(ds, since)) == [0, 0, 70]
    assert_replays(ds, 0)


def test_a_deletion_vector_deletes_rows_and_brings_them_back(lake, uri):
    table = HandMade(lake, EVENT_COLUMNS)
    file = table.append(events(0, 10))
    ds = pilum.adopt(lake, uri)
    for deleted in ([1], [1, 2], [2, 3], range(10), [0, *range(2, 10)]):
        table.set_deleted({file: deleted})
        ds.sync()
    assert told(ds, 1, 4, ["id"]) == [("delete", 1), ("delete", 2), ("insert", 1), ("delete", 3)]
    assert_replays(ds, 0)


def test_a_file_that_moves_in_a_folder_changes_only_its_partition(lake, uri):
    put(lake / "year=1" / "a.parquet", {"id": [1]})
    put(lake / "year=2" / "b.parquet", {"id": [2]})
    ds = pilum.adopt(lake, uri)
    (lake / "year=2" / "b.parquet").rename(lake / "year=2" / "c.parquet")
    ds.sync()
    assert told(ds, 1) == []

    since = ds.version
    put(lake / "year=3" / "d.parquet", {"id": [3]})
    ds.sync()
    assert told(ds, since) == [("insert", 3, 3)]


def test_rows_of_an_adopted_file_that_is_gone_cannot_be_told(lake, uri):
    for name in "ab":
        put(lake / f"{name}.parquet", ROWS)
    ds = pilum.adopt(lake, uri)
    (lake / "b.parquet").unlink()
    ds.sync()
    with pytest.raises(pilum.CorruptDataError, match=r"b\.parquet.*version 2"):
        told(ds, 1)


def test_the_feed_reads_only_the_pages_of_the_rows_that_changed(uri):
    rows = {"id": range(60_000), "x": np.random.default_rng(0).random(60_000)}
    ds = pilum.write_dataset(rows, uri, max_rows_per_file=30_000, primary_key="id")
    changed, untouched = map(Path, ds.data_files())
    ds.delete("id = 5")
    ds.upsert({"id": [6, -1], "x": [2.0, 3.0]})
    ds.merge({"id": [7], "x": [4.0]}, "id")
    ds.optimize.compact_files()
    wanted = told(ds, 1)
    assert [row[1] for row in wanted] == [5, -1, 6, 6, 7, 7]

    copy = shutil.copytree(uri, uri.with_name("copy"))
    for file in (untouched, *map(Path, ds.data_files())):
        (copy / "data" / file.name).unlink()
    with open(copy / "data" / changed.name, "r+b") as file:
        file.seek(changed.stat().st_size // 10)
        file.write(bytes(changed.stat().st_size * 8 // 10))
    assert told(pilum.dataset(copy), 1) == wanted
    with pytest.raises(pilum.CorruptDataError):
        pilum.dataset(copy, 1).get_fragments()[0].to_table()


def test_the_feed_streams_one_commit_before_it_reads_the_next(uri):
    ds = pilum.write_dataset(ROWS, uri)
    first = set(ds.data_files())
    ds.insert(ROWS)
    (second,) = set(ds.data_files()) - first
    Path(second).unlink()
    reader = pilum.dataset(uri).changes(0)
    assert reader.read_next_batch().num_rows == 12
    with pytest.raises(pilum.CorruptDataError):
        reader.read_next_batch()


def test_a_range_ends_at_the_handle_and_may_be_empty_but_not_backwards(uri):
    ds = pilum.write_dataset(ROWS, uri)
    pilum.dataset(uri).delete("id = 1")
    assert (told(ds, 1), told(ds, 1, until=2)) == ([], [("delete", 1, 10)])
    with pytest.raises(pilum.InvalidInputError, match="earlier version"):
        ds.changes(2, 1)
    with pytest.raises(pilum.NotFoundError, match="9"):
        ds.changes(1, 9)


@pytest.mark.parametrize("since", [0, 1, 2])
def test_a_range_that_a_cleanup_has_broken_is_an_error(uri, since):
    ds = pilum.write_dataset(ROWS, uri)
    for key in range(4):
        ds.delete(f"id = {key}")
    for version in (1, 2):
        ds.tags.create(f"v{version}", version)
    ds.cleanup_old_versions(timedelta(0), retain_versions=2)
    assert told(ds, 4) == [("delete", 3, 30)]
    with pytest.raises(pilum.NotFoundError, match="cleanup has removed version 3"):
        ds.changes(since).read_all()


def test_format_1_cannot_tell_its_changes_but_later_commits_can(tmp_path):
    ds = Place(unpack("changes", tmp_path)).open()
    last = ds.version
    ds.delete("id = 5")
    ds.optimize.compact_files()
    assert told(ds, last, columns=["id"]) == [("delete", 5)]
    with pytest.raises(pilum.UnsupportedError, match=f"version {last} is of format 1"):
        ds.changes(last - 1)
