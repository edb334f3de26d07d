"""Random changes to a folder and its dataset leave the rows that a model has."""

import itertools
import random

import pilum
import pytest
from support import BY_INDEX, ids
from synced_files import content, keys, move, put, rows, touch

pytestmark = pytest.mark.filterwarnings("error::pilum.SourceWarning")


class History:
    """Changes a folder and its dataset at random, and knows which rows that must have."""

    def __init__(self, seed, folder):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.lake, self.uri = folder / "lake", folder / "dataset"
        # The ids in each file, by its name, and the `x` of each id that the dataset is to have.
        self.files, self.rows = {}, {}
        # The ids that the dataset has in its own files, and the ids that were edited in any way.
        self.copied, self.edited = set(), set()
        for _ in range(3):
            self.add_file()
        self.ds = pilum.adopt(self.lake, self.uri, config={"auto_optimize": False})
        self.ds.create_scalar_index("id", "BTREE")
        self.ds.create_scalar_index("x", "BITMAP")

    def new_name(self):
        return f"{self.random.choice(['', 'a/', 'b/'])}{next(self.numbers)}.parquet"

    def some_file(self):
        return self.random.choice(sorted(self.files))

    def some_ids(self):
        return self.random.sample(sorted(self.rows), min(2, len(self.rows)))

    def add_file(self, name=None):
        name, new = name or self.new_name(), [next(self.numbers) for _ in range(3)]
        put(self.lake / name, rows(*new))
        self.files[name] = new
        self.rows |= {key: 10 * key for key in new}

    def remove_file(self, name):
        (self.lake / name).unlink()
        for key in set(self.files.pop(name)) - self.copied:
            self.rows.pop(key, None)

    def replace_unedited_file(self):
        if self.edited.isdisjoint(self.files[name := self.some_file()]):
            self.remove_file(name)
            self.add_file(self.random.choice([name, None]))

    def touch_file(self):
        touch(self.lake / self.some_file())

    def rename_file(self):
        old, new = self.some_file(), self.new_name()
        move(self.lake / old, self.lake / new)
        self.files[new] = self.files.pop(old)

    def swap_files(self):
        a, b = self.random.sample(sorted(self.files), 2)
        for old, new in [(a, "spare"), (b, a), ("spare", b)]:
            move(self.lake / old, self.lake / new)
        self.files[a], self.files[b] = self.files[b], self.files[a]

    def change_files(self):
        changes = [self.add_file, self.replace_unedited_file, self.touch_file, self.rename_file, self.swap_files]
        for change in self.random.choices(changes, k=3):
            change()
        self.check(pilum.dataset(self.uri, fresh=True))
        self.ds.sync()

    def lose_file(self):
        if len(self.files) > 2:
            self.remove_file(self.some_file())
            self.ds.sync()

    def move_folder(self):
        self.lake = move(self.lake, self.lake.with_name(f"lake-{next(self.numbers)}"))
        self.ds.sync(self.lake) if self.random.random() < 0.5 else pilum.adopt(self.lake, self.ds, "sync")

    def delete(self):
        for key in self.some_ids():
            self.ds.delete(f"id = {key}")
            self.edited.add(key)
            del self.rows[key]

    def update(self):
        for key in self.some_ids():
            self.ds.update({"x": "x + 1"}, f"id = {key}")
            self.edited.add(key)
            self.copied.add(key)
            self.rows[key] += 1

    def compact(self):
        self.ds.optimize.compact_files(rewrite_all=True)
        self.edited |= self.rows.keys()
        self.copied |= self.rows.keys()

    def discard(self):
        self.ds.sync(discard_edits=True)
        self.rows = {key: 10 * key for keys in self.files.values() for key in keys}
        self.copied, self.edited = set(), set()

    def step(self):
        steps = [self.change_files, self.lose_file, self.move_folder, self.delete, self.update]
        (step,) = self.random.choices([*steps, self.compact, self.discard], [8, 2, 2, 3, 3, 1, 1])
        step()
        self.check(self.ds)

    def check(self, ds):
        assert content(ds) == [{"id": key, "x": x} for key, x in sorted(self.rows.items())]
        assert keys(ds) == sorted(self.rows)
        for key in self.some_ids():
            assert ids(ds, f"x = {self.rows[key]}", **BY_INDEX) == [key]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_history_has_the_rows_of_its_model(tmp_path, seed):
    history = History(seed, tmp_path)
    for _ in range(20):
        history.step()
    history.ds.validate()
