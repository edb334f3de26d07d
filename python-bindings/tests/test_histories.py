"""Random histories of every operation equal an in-memory model: in rows, in every index, and in old versions."""

import json
import random

import pilum
import pyarrow as pa
import pytest
from support import BY_INDEX, ids, json_index

BOX = pa.struct([(name, pa.float64()) for name in ("xmin", "ymin", "xmax", "ymax")])
TYPES = {
    "id": pa.int64(),
    "n": pa.int16(),
    "kind": pa.dictionary(pa.int32(), pa.string()),
    "text": pa.string_view(),
    "labels": pa.list_(pa.string()),
    "doc": pa.string(),
    "box": BOX,
    "s": pa.struct([("v", pa.int32()), ("w", pa.string())]),
}
WIDER = {pa.int16(): pa.int32(), pa.int32(): pa.float64()}
WORDS = ["alpha", "beta", "gamma", "delta"]
# A column, a kind, a filter that it serves, and that filter on one value which is not null.
INDEXES = [
    ("id", "BTREE", "id >= 40", lambda value: value >= 40),
    ("n", "BTREE", "n < 4", lambda value: value < 4),
    ("n", "BLOOMFILTER", "n = 3", lambda value: value == 3),
    ("n", "ZONEMAP", "n > 6", lambda value: value > 6),
    ("kind", "BITMAP", "kind = 'beta'", lambda value: value == "beta"),
    ("text", "NGRAM", "text LIKE '%amm%'", lambda value: "amm" in value),
    ("labels", "LABEL_LIST", "array_has(labels, 'alpha')", lambda value: "alpha" in value),
    ("doc", json_index("btree", "a"), "json_get_int(doc, 'a') = 2", lambda value: json.loads(value)["a"] == 2),
    ("box", "RTREE", "ST_BoxIntersects(box, ST_MakeBox2D(0, 0, 3, 9))", lambda value: value["xmin"] <= 3),
    ("s.v", "BTREE", "s.v = 1", lambda value: value["v"] == 1),
]


class History:
    """A dataset and its model, which is a list of rows in dataset order. Each `do_` method changes both."""

    def __init__(self, seed, make_dataset):
        self.rng, self.types, self.last_id, self.last_name = random.Random(seed), dict(TYPES), 0, 0
        self.rows = self.new_rows(60)
        self.ds = make_dataset(self.table(self.rows), rows_per_file=20)
        self.past = {}
        for number in range(len(INDEXES)):
            self.do_index(number)

    def row(self, key):
        rng, x = self.rng, float(self.rng.randrange(9))
        values = {
            "n": rng.randrange(10),
            "kind": rng.choice(WORDS),
            "text": " ".join(rng.choices(WORDS, k=3)),
            "labels": rng.sample(WORDS, rng.randrange(3)),
            "doc": json.dumps({"a": rng.randrange(4)}),
            "box": {"xmin": x, "ymin": x, "xmax": x + 1, "ymax": x + 1},
            "s": {"v": rng.randrange(3), "w": rng.choice([None, *WORDS])},
        }
        return {name: values.get(name, 7) if rng.random() < 0.9 else None for name in self.types} | {"id": key}

    def new_rows(self, count):
        self.last_id += count
        return [self.row(key) for key in range(self.last_id - count, self.last_id)]

    def table(self, rows, names=None):
        return pa.Table.from_pylist(rows, pa.schema([(name, self.types[name]) for name in names or self.types]))

    def condition(self):
        if self.rng.random() < 0.5:
            low = self.rng.randrange(self.last_id)
            return f"id BETWEEN {low} AND {low + 25}", lambda row: low <= row["id"] <= low + 25
        value = self.rng.randrange(10)
        return f"n = {value}", lambda row: row["n"] == value

    def extra(self):
        return self.rng.choice([name for name in self.types if name not in TYPES] or [None])

    def new_name(self):
        self.last_name += 1
        return f"c{self.last_name}"

    def do_append(self):
        new = self.new_rows(self.rng.randrange(1, 25))
        pilum.write_dataset(self.table(new), self.ds, mode="append", max_rows_per_file=self.rng.choice([2, 100]))
        self.rows = self.rows + new

    def do_delete(self):
        where, holds = self.condition()
        assert self.ds.delete(where) == {"num_deleted_rows": sum(map(holds, self.rows))}
        self.rows = [row for row in self.rows if not holds(row)]

    def do_update(self):
        (where, holds), word = self.condition(), self.rng.choice(WORDS)
        done = self.ds.update({"n": "9 - n", "kind": f"'{word}'", "labels": f"['{word}']"}, where)
        moved = [
            row | {"n": None if row["n"] is None else 9 - row["n"], "kind": word, "labels": [word]}
            for row in filter(holds, self.rows)
        ]
        assert done == {"num_rows_updated": len(moved)}
        self.rows = [row for row in self.rows if not holds(row)] + moved

    def do_merge(self):
        names = ["id", *self.rng.sample(list(self.types)[1:], self.rng.choice([2, len(self.types) - 1]))]
        source = [self.row(key) for key in self.rng.sample(range(self.last_id), 12)] + self.new_rows(4)
        given = {row["id"]: {name: row[name] for name in names} for row in source}
        where, holds = self.condition() if self.rng.random() < 0.4 else ("false", lambda _: False)
        merge = self.ds.merge_insert("id").when_matched_update_all("target.id % 3 > 0").when_not_matched_insert_all()
        done = merge.when_not_matched_by_source_delete(where).execute(self.table(source, names))
        old = {row["id"]: row for row in self.rows}
        updated = [old[key] | given[key] for key in sorted(old.keys() & given.keys()) if key % 3]
        inserted = [dict.fromkeys(self.types) | row for key, row in given.items() if key not in old]
        kept = [row for key, row in old.items() if (key % 3 == 0 if key in given else not holds(row))]
        assert list(done.values()) == [len(inserted), len(updated), len(old) - len(kept) - len(updated)]
        self.rows = kept + updated + inserted

    def do_add_column(self):
        name, values = self.new_name(), [row["id"] for row in self.rows]
        self.ds.checkout_latest()
        self.ds.add_columns(
            self.rng.choice(
                [{name: "id"}, lambda batch: pa.table({name: batch["id"]}), pa.table({name: pa.array(values, "int64")})]
            )
        )
        self.types = self.types | {name: pa.int64()}
        self.rows = [row | {name: row["id"]} for row in self.rows]

    def do_rename_or_drop(self):
        if old := self.extra():
            new = self.rng.choice([None, self.new_name()])
            self.ds.alter_columns({"path": old, "name": new}) if new else self.ds.drop_columns([old])
            self.types, *self.rows = (
                {new if name == old else name: value for name, value in each.items() if new or name != old}
                for each in [self.types, *self.rows]
            )

    def do_widen(self):
        if wider := WIDER.get(self.types["n"]):
            self.ds.alter_columns({"path": "n", "data_type": wider})
            self.types = self.types | {"n": wider}

    def do_compact(self):
        self.ds.optimize.compact_files(
            target_rows_per_fragment=self.rng.choice([15, 1000]),
            materialize_deletions_threshold=self.rng.choice([0, 0.5]),
        )

    def do_cluster(self):
        self.ds.optimize.cluster("n", target_rows_per_fragment=25)
        self.rows = sorted(self.rows, key=lambda row: (row["n"] is None, row["n"] or 0))

    def do_index(self, number=None):
        number = self.rng.randrange(len(INDEXES)) if number is None else number
        self.ds.create_scalar_index(*INDEXES[number][:2], name=f"index{number}")

    def do_optimize_indices(self):
        self.ds.optimize.optimize_indices()
        assert all(index.num_unindexed_rows == 0 for index in self.ds.describe_indices())

    def do_restore(self):
        if self.past:
            self.ds = self.ds.checkout_version(self.rng.choice(list(self.past)))
            self.types, self.rows = self.past[self.ds.version]
            self.ds.restore()

    def do_clean_up(self):
        self.ds.cleanup_old_versions(retain_versions=4)
        left = {version["version"] for version in self.ds.versions()}
        self.past = {version: state for version, state in self.past.items() if version in left}

    def check(self, ds, types, rows):
        table = ds.to_table()
        assert (table.schema, table.to_pylist()) == (pa.schema(types), rows)
        places = self.rng.sample(range(len(rows)), min(len(rows), 5))
        assert ds.take(places).to_pylist() == [rows[place] for place in places]
        names = [index.name for index in ds.describe_indices()]
        assert len(names) == len(INDEXES)
        for number, (column, _, where, holds) in enumerate(INDEXES):
            root = column.split(".")[0]
            want = [row["id"] for row in rows if row[root] is not None and holds(row[root])]
            others = [name for name in names if name != f"index{number}"]
            assert ids(ds, where, ignored_scalar_indices=others, **BY_INDEX) == want, where
            assert ds.count_rows(where) == len(want), where


@pytest.mark.parametrize("seed", range(1))
def test_a_history_equals_its_model(make_dataset, seed):
    history = History(seed, make_dataset)
    steps = [name for name in vars(History) if name.startswith("do_")]
    steps += ["do_append", "do_delete", "do_update", "do_merge"] * 2
    for step in history.rng.sample(steps, len(steps)):
        print(step)
        if history.past and history.rng.random() < 0.3:
            history.ds = history.ds.checkout_version(history.rng.choice(list(history.past)))
        getattr(history, step)()
        history.ds.checkout_latest()
        history.check(history.ds, history.types, history.rows)
        history.past[history.ds.version] = history.types, history.rows
    assert history.ds.validate() == []
    for version in history.rng.sample(list(history.past), 3):
        history.check(history.ds.checkout_version(version), *history.past[version])
