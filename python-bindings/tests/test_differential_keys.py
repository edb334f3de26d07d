"""Random queries through composite and covering indexes, with and without an order, give what they do in DuckDB."""

import random

import duckdb
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BY_INDEX, BY_SCAN, comparable, ids
from test_differential import ROWS, SCALARS, literal, random_filter, random_table, random_test

SEEDS = range(3)
QUERIES = 20


class Case:
    """A dataset with a history and with random composite indexes, and its rows in DuckDB with their `place`."""

    def __init__(self, seed, folder):
        self.rng = rng = random.Random(seed)
        table = random_table(rng)
        if seed % 2:
            pq.write_table(table[:-400], folder / "source.parquet", row_group_size=700, write_page_index=True)
            ds = pilum.adopt(folder / "source.parquet", folder / "dataset", auto_optimize=False)
        else:
            ds = pilum.write_dataset(table[:-400], folder / "dataset", max_rows_per_file=900, auto_optimize=False)
        ds.insert(table[-400:-100])

        names = rng.sample(list(SCALARS), len(SCALARS))
        fragments = [fragment.fragment_id for fragment in ds.get_fragments()]
        self.indexes = []
        for key in (names[:2], names[2:4], names[4:7], names[7:11], names[11:], [names[1], names[0]]):
            included = ["id", *rng.sample([name for name in [*SCALARS, "tags"] if name not in key], 2)]
            include = rng.choice([included, included, None])
            segments = rng.choice([[fragments], [fragments[:1], fragments[1:]], [fragments[::2], fragments[1::2]]])
            ds.commit_index_segments([ds.build_index_segment(key, "BTREE", each, include=include) for each in segments])
            self.indexes.append((key, included))
        ds.create_scalar_index(names[2], "BITMAP")

        ds.delete(f"id % 7 = 3 OR id BETWEEN {ROWS // 2} AND {ROWS // 2 + 150}")
        filled = table.select([rng.choice(names)])[:60].append_column("id", pa.array(range(ROWS - 200, ROWS - 140)))
        ds.merge(filled, "id")
        if seed % 4 == 2:
            ds.optimize.compact_files()
        ds.update({"id": f"id + {ROWS}"}, "id % 97 = 0")
        ds.insert(table[-100:])

        self.ds, rows = ds, ds.to_table()
        self.rows = {row["id"]: row for row in comparable(rows.to_pylist())}
        self.oracle = duckdb.connect(config={"threads": 1})
        self.oracle.from_arrow(rows.append_column("place", pa.array(range(len(rows))))).create("t")
        self.values = rows.to_pylist()

    def some_rows(self, count):
        return self.rng.choices(self.values, k=count)

    def listing(self, name):
        """A predicate that allows a few values of a column, most of which occur."""
        values = [row[name] for row in self.some_rows(self.rng.choice([1, 1, 3]))]
        known = [literal(value) for value in values if value is not None]
        parts = [f"{name} IN ({', '.join(known)})"] * bool(known) + [f"{name} IS NULL"] * (None in values)
        return f"({' OR '.join(parts)})"

    def row_listing(self, names):
        """`(a, b) IN (…)`, and the same for DuckDB, whose rows treat two nulls as equal."""
        rows = [["NULL" if row[name] is None else literal(row[name]) for name in names] for row in self.some_rows(4)]
        ours = f"({', '.join(names)}) IN ({', '.join('({})'.format(', '.join(row)) for row in rows)})"
        theirs = " OR ".join(" AND ".join(map("{} = {}".format, names, row)) for row in rows)
        return self.rng.choice([(ours, theirs)] * 3 + [(f"NOT ({ours})", f"NOT ({theirs})")])

    def filter_on(self, key, listed):
        """A filter that lists values of the first columns of `key`, as Pilum and as DuckDB spell it."""
        rng = self.rng
        if listed > 1 and rng.random() < 0.5:
            parts = [self.row_listing(rng.sample(key[:listed], listed))]
        else:
            parts = [(self.listing(name),) * 2 for name in key[:listed]]
        if rng.random() < 0.5:
            name = rng.choice([key[min(listed, len(key) - 1)]] * 2 + key)
            parts.append((f"{name} {random_test(rng, SCALARS[name][1])}",) * 2)
        if rng.random() < 0.25:
            parts.append(random_filter(rng, 1))
        rng.shuffle(parts)
        return [" AND ".join(f"({part[side]})" for part in parts) or "true" for side in range(2)]

    def order_from(self, first):
        """An `order_by`, and the same in SQL."""
        names = [first, *self.rng.sample(list(SCALARS), self.rng.randrange(3))]
        order = [pilum.ColumnOrdering(name, self.rng.random() < 0.5, self.rng.random() < 0.5) for name in names]
        return order, ", ".join(
            f"{by.column_name} {'ASC' if by.ascending else 'DESC'} NULLS {'FIRST' if by.nulls_first else 'LAST'}"
            for by in order
        )

    def answer(self, where, order="place"):
        # As a column, the condition is evaluated on each row, and never on DuckDB's statistics.
        found = self.oracle.execute(f"SELECT id, {where} FROM t ORDER BY {order}, place").fetchall()
        return [row for row, passes in found if passes]

    def assert_gives(self, want, columns, **query):
        rows = [{name: self.rows[row][name] for name in columns} for row in want]
        for options in (BY_INDEX, BY_SCAN, {}):
            assert comparable(self.ds.to_table(columns, **query, **options).to_pylist()) == rows, (query, options)


@pytest.fixture(scope="module", params=SEEDS)
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp("case"))


@pytest.fixture
def rng(case, request):
    """Seeded for each test, so that it asks the same whichever others run."""
    case.rng.seed(request.node.name)
    return case.rng


def test_random_filters_on_composite_keys_agree_with_duckdb(case, rng):
    served = covered = 0
    for _ in range(QUERIES):
        key, included = rng.choice(case.indexes)
        ours, theirs = case.filter_on(key, rng.randint(1, len(key)))
        if rng.random() < 0.3:
            shape, other = rng.choice(["({}) OR ({})", "({}) AND NOT ({})"]), case.filter_on(key, len(key))
            ours, theirs = shape.format(ours, other[0]), shape.format(theirs, other[1])

        want = case.answer(theirs)
        case.assert_gives(want, [*key, *included], filter=ours)
        assert case.ds.count_rows(ours) == len(want), ours
        assert ids(case.ds, ours, limit=5, offset=2, **BY_INDEX) == want[2:7], ours
        plan = case.ds.scanner(included, ours, **BY_INDEX).explain_plan()
        served += "chosen" in plan
        covered += "and gives" in plan
    assert served > QUERIES / 3
    assert covered > 0


def test_random_orders_agree_with_duckdb(case, rng):
    walked = 0
    for _ in range(QUERIES):
        key, included = rng.choice(case.indexes)
        listed = rng.randrange(len(key))
        ours, theirs = case.filter_on(key, listed)
        order, sql_order = case.order_from(rng.choice([key[listed]] * 5 + [rng.choice(key)]))
        limit, offset = rng.choice([1, 3, 20, 20, 300, None]), rng.choice([0, 0, 1, 60])

        query = {"filter": ours, "order_by": order, "limit": limit, "offset": offset}
        case.assert_gives(case.answer(theirs, sql_order)[offset:][:limit], [*key, *included], **query)
        walked += "walk" in case.ds.scanner(**query, **BY_INDEX).explain_plan()
    assert walked > QUERIES / 4


def test_random_tops_and_extremes_in_sql_agree_with_duckdb(case, rng):
    tables = {"t": case.ds}
    for _ in range(QUERIES // 2):
        key, _ = rng.choice(case.indexes)
        listed = rng.randrange(len(key))
        ours, theirs = case.filter_on(key, listed)
        name = key[listed]
        order, offset = case.order_from(name)[1] + ", id", rng.choice([0, 4])

        sql = f"SELECT id FROM t WHERE {ours} ORDER BY {order} LIMIT 9 OFFSET {offset}"
        assert pilum.sql(sql, tables).to_table()["id"].to_pylist() == case.answer(theirs, order)[offset:][:9], sql

        sql = f"SELECT min({name}) AS least, max({name}) AS most FROM t WHERE {ours}"
        only = f"FILTER (WHERE {theirs})"
        want = case.oracle.execute(f"SELECT min({name}) {only}, max({name}) {only} FROM t").fetchone()
        [got] = pilum.sql(sql, tables).to_table().to_pylist()
        assert all(a == b or (a != a and b != b) for a, b in zip(got.values(), want, strict=True)), (sql, got, want)
