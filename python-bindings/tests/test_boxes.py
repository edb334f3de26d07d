"""Box columns: predicates, pruning, the R-tree, and clustering on write."""

import math
import subprocess
import sys

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same, ids, numbered

LEAVES = ("xmin", "ymin", "xmax", "ymax")
WINDOW = (2.1, 2.2, 3.1, 3.2)
WIDE_WINDOW = (2, 2, 9, 9)
NOWHERE = (100, 100, 101, 101)
ALWAYS = {"use_scalar_index": "always"}


def box(*corners):
    return f"ST_MakeBox2D({', '.join(map(str, corners))})"


def structs(corners, kind="f8", order=LEAVES, mask=None):
    """A box column from rows of xmin, ymin, xmax and ymax. A leaf of another name holds zeros."""
    leaves = dict(zip(LEAVES, np.array(corners, kind).T.copy(), strict=True))
    children = [leaves.get(name, np.zeros(len(corners), kind)) for name in order]
    return pa.StructArray.from_arrays(children, order, mask=None if mask is None else pa.array(mask))


def table_of(corners, start=0, **layout):
    return pa.table({"id": np.arange(start, start + len(corners)), "b": structs(corners, **layout)})


def listed(*boxes):
    """A table of boxes that are given one by one, so that a box or a leaf can be null."""
    rows = [corners and dict(zip(LEAVES, corners, strict=True)) for corners in boxes]
    column = pa.array(rows, pa.struct(dict.fromkeys(LEAVES, pa.float64())))
    return pa.table({"id": range(len(boxes)), "b": column})


def scattered(rows, side=4.0, span=10.0, seed=0):
    low = np.random.default_rng(seed).uniform(0, span, (rows, 2))
    return np.hstack([low, low + side])


def quadrants(rows):
    """Four runs of `rows` boxes, one run in each quadrant."""
    shifts = np.repeat([(1, 1), (-15, 1), (-15, -15), (1, -15)], rows, axis=0)
    return scattered(4 * rows) + np.hstack([shifts, shifts])


def intersects(a, b):
    a, b = np.asarray(a, "f8"), np.asarray(b, "f8")
    return ((a[..., 2:] >= b[..., :2]) & (a[..., :2] <= b[..., 2:])).all(axis=-1)


def contains(a, b):
    a, b = np.asarray(a, "f8"), np.asarray(b, "f8")
    return ((a[..., :2] <= b[..., :2]) & (a[..., 2:] >= b[..., 2:])).all(axis=-1)


def where_true(mask):
    assert mask.any(), "the case selects nothing, so it would prove little"
    return np.flatnonzero(mask).tolist()


def predicates(column, corners):
    """Both predicates in both argument orders, and which rows pass each."""
    return {
        f"ST_BoxIntersects({column}, {box(*WINDOW)})": intersects(corners, WINDOW),
        f"ST_BoxIntersects({box(*WINDOW)}, {column})": intersects(corners, WINDOW),
        f"ST_BoxContains({column}, {box(*WINDOW)})": contains(corners, WINDOW),
        f"ST_BoxContains({box(*WIDE_WINDOW)}, {column})": contains(WIDE_WINDOW, corners),
    }


def profile(ds, where, **options):
    return ds.scanner(columns=["id"], filter=where, **options).profile()


def share_read(ds, where, **options):
    counts = profile(ds, where, **options)
    return counts["row_groups_read"] / counts["row_groups_total"]


def test_a_box_is_an_immutable_value():
    window = pilum.Box2D(1, 2.5, 3, 4)
    assert (window.xmin, window.ymin, window.xmax, window.ymax) == (1.0, 2.5, 3.0, 4.0)
    assert window == pilum.Box2D(xmin=1.0, ymin=2.5, xmax=3.0, ymax=4.0)
    assert window != pilum.Box2D(1, 2.5, 3, 5)
    assert len({window, pilum.Box2D(1.0, 2.5, 3.0, 4.0)}) == 1
    with pytest.raises(AttributeError):
        window.xmin = 0


@pytest.mark.parametrize(("corners", "leaf"), [((2, 0, 1, 1), "xmin"), ((0, 2, 1, 1), "ymin")])
def test_an_inverted_constant_is_an_error_even_if_nothing_would_be_read(uri, corners, leaf):
    with pytest.raises(pilum.InvalidInputError, match=leaf):
        pilum.Box2D(*corners)
    ds = pilum.write_dataset(table_of(scattered(10)), uri)
    with pytest.raises(pilum.InvalidInputError, match=leaf):
        ids(ds, f"id < 0 AND ST_BoxIntersects(b, {box(*corners)})")


def test_a_parameter_selects_and_prunes_as_a_literal_does(make_dataset):
    corners = quadrants(200)
    ds = make_dataset(table_of(corners), 200)
    params = {"window": pilum.Box2D(*WINDOW), **dict(zip("abcd", WINDOW, strict=True))}
    for where, rows in {
        "ST_BoxIntersects(b, $window)": intersects(corners, WINDOW),
        "ST_BoxIntersects($window, b)": intersects(corners, WINDOW),
        "ST_BoxContains(b, $window)": contains(corners, WINDOW),
        "ST_BoxIntersects(b, ST_MakeBox2D($a, $b, $c, $d))": intersects(corners, WINDOW),
    }.items():
        bound = {name: value for name, value in params.items() if f"${name}" in where}
        assert ids(ds, where, params=bound) == where_true(rows), where
        assert share_read(ds, where, params=bound) <= 1 / 4, where


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize(
    "order",
    [LEAVES, ("ymax", "xmax", "xmin", "ymin"), ("xmin", "ymin", "zmin", "xmax", "ymax", "zmax")],
    ids=["usual", "reordered", "with_z"],
)
def test_leaves_are_bound_by_name_and_prune(make_dataset, kind, order):
    corners = quadrants(200).astype(kind)
    ds = make_dataset(table_of(corners, kind=kind, order=order), 200)
    for where, rows in predicates("b", corners).items():
        assert ids(ds, where) == ids(ds, where, use_stats=False) == where_true(rows), where
        assert ids(ds, f"NOT {where}") == where_true(~rows), where
        assert share_read(ds, where) <= 1 / 4, where


@pytest.mark.parametrize("rtree", [False, True])
def test_a_nested_box_is_null_where_it_or_its_parent_is(make_dataset, rtree):
    corners, row = quadrants(200), np.arange(800)
    children = [structs(corners, mask=row % 3 == 0), structs(corners + 500)]
    parent = pa.StructArray.from_arrays(children, ["b", "other"], mask=pa.array(row % 5 == 0))
    ds = make_dataset(pa.table({"id": row, "s": parent, "b": structs(corners + 500)}), 200)
    if rtree:
        ds.create_scalar_index("s.b", "RTREE", name="tree")
    valid = (row % 3 != 0) & (row % 5 != 0)
    for where, rows in predicates("s.b", corners).items():
        assert ids(ds, where, **ALWAYS) == where_true(rows & valid), where
        assert ids(ds, f"NOT {where}", **ALWAYS) == where_true(~rows & valid), where
        assert profile(ds, where, **ALWAYS)["indexes_used"] == ["tree"] * rtree, where
        assert share_read(ds, where, **ALWAYS) <= 1 / 4, where


@pytest.mark.parametrize("rtree", [False, True])
def test_edges_are_closed_null_is_unknown_and_nan_is_false(make_dataset, rtree):
    table = listed(
        (0, 0, 1, 1),
        (2, 2, 2, 2),
        (0, 0, math.nextafter(1, 0), 1),
        None,
        (None, 50, 60, 60),
        (1, 1, math.nan, 2),
        (-math.inf, -math.inf, math.inf, math.inf),
        (1.8, 1, 1.2, 2),
        (5, 1, 0, 2),
    )
    ds = make_dataset(table)
    if rtree:
        ds.create_scalar_index("b", "RTREE")
    window = box(1, 1, 2, 2)
    for where, true, false in [
        (f"ST_BoxIntersects(b, {window})", [0, 1, 6, 7], [2, 5, 8]),
        (f"ST_BoxContains(b, {window})", [6], [0, 1, 2, 5, 7, 8]),
        (f"ST_BoxContains({window}, b)", [1, 7, 8], [0, 2, 5, 6]),
    ]:
        assert ids(ds, where, **ALWAYS) == true, where
        assert ids(ds, f"NOT {where}", **ALWAYS) == false, where
        assert ids(ds, f"{where} IS NULL", **ALWAYS) == [3, 4], where


@pytest.mark.parametrize("rtree", [False, True])
def test_float32_leaves_widen_and_the_window_is_not_rounded(make_dataset, rtree):
    # As float32, 0.1 is a little more and 0.7 a little less.
    ds = make_dataset(table_of([(0.1, 0, 0.7, 1)], kind="f4"))
    if rtree:
        ds.create_scalar_index("b", "RTREE")
    left, right = float(np.float32(0.1)), float(np.float32(0.7))
    for xmin, xmax, rows in [(0, 0.1, []), (0, left, [0]), (0.7, 1, []), (right, 1, [0])]:
        assert ids(ds, f"ST_BoxIntersects(b, {box(xmin, 0, xmax, 1)})", **ALWAYS) == rows, (xmin, xmax)


def test_predicates_between_two_columns(make_dataset):
    large, small = scattered(300), scattered(300, side=0.5, seed=1).astype("f4")
    ds = make_dataset(table_of(large).append_column("c", structs(small, "f4", LEAVES[::-1])), 100)
    assert ids(ds, "ST_BoxIntersects(b, c)") == where_true(intersects(large, small))
    assert ids(ds, "ST_BoxContains(b, c)") == where_true(contains(large, small))
    assert ids(ds, "ST_BoxContains(c, b)") == []


def test_a_box_can_be_made_of_columns(make_dataset):
    corners = scattered(300)
    ds = make_dataset(pa.table({"id": range(300), **dict(zip("wsen", corners.T.copy(), strict=True))}), 100)
    made = box(*"wsen")
    for where, rows in predicates(made, corners).items():
        assert ids(ds, where) == where_true(rows), where
    assert ds.to_table(columns={"b": made})["b"].to_pylist() == structs(corners).to_pylist()
    assert ids(ds, f"ST_BoxIntersects({box('id', 0, 'id + 1', 0)}, {box(5, 0, 6.5, 0)})") == [4, 5, 6]


@pytest.mark.parametrize(
    "values",
    [[{"xmin": 0.0, "ymin": 0.0, "xmax": 1.0}], [dict.fromkeys(LEAVES, "0")], [{"x": 0.0, "y": 0.0}]],
    ids=["three_leaves", "text_leaves", "point"],
)
def test_a_struct_that_is_no_box_is_named(uri, tmp_path, values):
    table = pa.table({"id": [0], "extent": values})
    ds = pilum.write_dataset(table, uri)
    with pytest.raises(pilum.InvalidInputError, match="extent"):
        ids(ds, f"ST_BoxIntersects(extent, {box(*WINDOW)})")
    with pytest.raises(pilum.InvalidInputError, match="extent"):
        ds.create_scalar_index("extent", "RTREE")
    with pytest.raises(pilum.InvalidInputError, match="extent"):
        pilum.write_dataset(table, tmp_path / "clustered", cluster_by="extent")


@pytest.mark.parametrize("switch", ["use_stats", "use_spatial_stats"])
def test_a_switch_turns_pruning_off(make_dataset, switch):
    ds = make_dataset(table_of(quadrants(200)), 200)
    where = f"ST_BoxIntersects(b, {box(*NOWHERE)})"
    assert (share_read(ds, where), share_read(ds, where, **{switch: False})) == (0, 1)
    assert ids(ds, where, **{switch: False}) == []


def test_other_predicates_prune_beside_a_box_and_without_spatial_statistics(make_dataset):
    corners, row = quadrants(200), np.arange(800)
    ds = make_dataset(table_of(corners), 200)
    upper = (-20, 2, 20, 3)
    where = f"ST_BoxIntersects(b, {box(*upper)}) AND id >= 200"
    rows = where_true(intersects(corners, upper) & (row >= 200))
    assert ids(ds, where) == ids(ds, where, use_spatial_stats=False) == rows
    assert (share_read(ds, where), share_read(ds, where, use_spatial_stats=False)) == (1 / 4, 3 / 4)


def test_or_prunes_only_if_both_sides_can(make_dataset):
    corners = quadrants(200)
    ds = make_dataset(table_of(corners), 200)
    near, meets = f"ST_BoxIntersects(b, {box(*WINDOW)})", intersects(corners, WINDOW)
    assert ids(ds, f"{near} OR id % 100 = 5") == where_true(meets | (np.arange(800) % 100 == 5))
    opposite = (-9, -9, -8, -8)
    either = f"{near} OR ST_BoxIntersects(b, {box(*opposite)})"
    assert ids(ds, either) == where_true(meets | intersects(corners, opposite))
    assert share_read(ds, either) == 1 / 2


def test_a_window_reads_few_pages_of_a_row_group(uri):
    corners = scattered(20_000, side=0.01, span=100)
    corners = corners[np.argsort(corners[:, 0])]
    ds = pilum.write_dataset(table_of(corners), uri)
    strip = (50, 0, 50.5, 100)
    where = f"ST_BoxIntersects(b, {box(*strip)})"
    pruned, whole = profile(ds, where), profile(ds, where, use_spatial_stats=False)
    assert ids(ds, where) == where_true(intersects(corners, strip))
    assert 5 * (pruned["sparse_pages"] + pruned["dense_pages"]) < whole["sparse_pages"] + whole["dense_pages"]


@pytest.mark.parametrize(
    ("where", "inequalities"),
    [
        ("ST_BoxIntersects(b, {})", ["b.xmax >= 2.1", "b.xmin <= 3.1", "b.ymax >= 2.2", "b.ymin <= 3.2"]),
        ("ST_BoxIntersects({}, b)", ["b.xmax >= 2.1", "b.xmin <= 3.1", "b.ymax >= 2.2", "b.ymin <= 3.2"]),
        ("ST_BoxContains(b, {})", ["b.xmin <= 2.1", "b.xmax >= 3.1", "b.ymin <= 2.2", "b.ymax >= 3.2"]),
        ("ST_BoxContains({}, b)", ["b.xmin >= 2.1", "b.xmax <= 3.1", "b.ymin >= 2.2", "b.ymax <= 3.2"]),
    ],
)
def test_the_plan_shows_the_inequalities(uri, where, inequalities):
    ds = pilum.write_dataset(table_of(scattered(100)), uri)
    plan = ds.scanner(filter=where.format(box(*WINDOW))).explain_plan()
    assert [text for text in inequalities if text not in plan] == [], plan


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_an_rtree_serves_every_predicate(make_dataset, kind):
    corners = np.random.default_rng(0).permutation(quadrants(1000)).astype(kind)
    ds = make_dataset(table_of(corners, kind=kind, order=LEAVES[::-1]), 1500)
    ds.create_scalar_index("b", "RTREE")
    (index,) = ds.describe_indices()
    assert (index.name, index.index_type, index.field_names, index.num_rows_indexed) == ("b_idx", "RTREE", ["b"], 4000)
    for where, rows in predicates("b", corners).items():
        assert ids(ds, where, **ALWAYS) == where_true(rows), where
        assert ids(ds, f"NOT {where}", **ALWAYS) == where_true(~rows), where
        assert profile(ds, where, **ALWAYS)["indexes_used"] == ["b_idx"], where
        assert profile(ds, where, use_scalar_index=False)["indexes_used"] == [], where


def test_a_small_window_chooses_the_rtree_and_loads_part_of_it(uri):
    corners = scattered(50_000, side=0.01, span=100)
    ds = pilum.write_dataset(table_of(corners), uri)
    ds.create_scalar_index("b", "RTREE")
    where = f"ST_BoxIntersects(b, {box(*WINDOW)})"
    counts = profile(ds, where)
    assert counts["indexes_used"] == ["b_idx"]
    assert 5 * counts["index_bytes_read"] < ds.describe_indices()[0].total_size_bytes
    assert ids(ds, where) == where_true(intersects(corners, WINDOW))


def test_rows_appended_after_an_rtree_are_found(uri):
    corners = scattered(600)
    ds = pilum.write_dataset(table_of(corners[:400]), uri)
    ds.create_scalar_index("b", "RTREE")
    ds = pilum.write_dataset(table_of(corners[400:], start=400), uri, mode="append")
    for where, rows in predicates("b", corners).items():
        assert ids(ds, where, **ALWAYS) == where_true(rows), where
        assert profile(ds, where, **ALWAYS)["indexes_used"] == ["b_idx"], where


def test_an_rtree_combines_with_a_btree(make_dataset):
    corners, code = scattered(600), np.random.default_rng(1).permutation(600)
    ds = make_dataset(table_of(corners).append_column("code", pa.array(code)), 250)
    ds.create_scalar_index("b", "RTREE")
    ds.create_scalar_index("code", "BTREE")
    near, meets = f"ST_BoxIntersects(b, {box(*WINDOW)})", intersects(corners, WINDOW)
    for where, rows, indexes in [
        (f"{near} AND code < 200", meets & (code < 200), ["b_idx", "code_idx"]),
        (f"{near} OR code < 20", meets | (code < 20), ["b_idx", "code_idx"]),
        ("code < 20", code < 20, ["code_idx"]),
    ]:
        assert ids(ds, where, **ALWAYS) == where_true(rows), where
        assert sorted(profile(ds, where, **ALWAYS)["indexes_used"]) == indexes, where


@pytest.mark.parametrize(
    ("values", "order"),
    [
        ([3, None, -1, 3, None, -1], [2, 5, 0, 3, 1, 4]),
        (["b", None, "", "ab", "b", "B"], [2, 5, 3, 0, 4, 1]),
        ([True, None, False, True, False], [2, 4, 0, 3, 1]),
        ([math.nan, 0.0, None, math.inf, -0.0, -math.nan, -1.5], [6, 1, 4, 3, 0, 5, 2]),
    ],
    ids=["integers", "text", "booleans", "floats"],
)
def test_clustering_on_a_scalar_is_a_stable_sort_with_nulls_last(uri, values, order):
    table = numbered(values)
    ds = pilum.write_dataset(table.to_batches(2), uri, cluster_by="x", max_rows_per_file=4)
    assert_same(ds.to_table(), table, order)


def keyed(rows):
    """A table with many ties and some nulls in `town` and `floor`, and small boxes in no order."""
    rng = np.random.default_rng(2)
    town = pa.array(rng.integers(0, 20, rows).astype(str), pa.string(), mask=rng.random(rows) < 0.1)
    floor = pa.array(rng.integers(0, 5, rows), mask=rng.random(rows) < 0.1)
    boxes = table_of(scattered(rows, side=0.01, span=100), mask=rng.random(rows) < 0.01)
    return boxes.append_column("town", town).append_column("floor", floor)


def test_clustering_on_several_columns_sorts_by_each_in_turn(uri):
    table = keyed(2000)
    ds = pilum.write_dataset(table, uri, cluster_by=["town", "floor"], max_rows_per_file=700)
    assert ds.to_table().equals(table.sort_by([("town", "ascending"), ("floor", "ascending")]))


def test_clustering_an_append_orders_only_the_new_rows(uri):
    pilum.write_dataset(numbered([9, 1]), uri)
    ds = pilum.write_dataset(numbered([5, 0, 3]), uri, mode="append", cluster_by="x")
    assert ds.to_table()["x"].to_pylist() == [9, 1, 0, 3, 5]


def test_clustering_on_an_unknown_column_writes_nothing(uri):
    with pytest.raises(pilum.InvalidInputError, match="flor"):
        pilum.write_dataset(keyed(10), uri, cluster_by=["town", "flor"])
    with pytest.raises(pilum.NotFoundError):
        pilum.dataset(uri)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e5], ids=["one_street", "degrees", "metres"])
def test_clustering_on_a_box_lets_strips_in_both_directions_prune(uri, scale):
    corners, null = scattered(6400, side=0.01, span=100) * scale, np.arange(6400) % 100 == 0
    table = table_of(corners, mask=null)
    ds = pilum.write_dataset(table, uri, cluster_by="b", max_rows_per_file=100)
    assert ds.to_table().sort_by("id").equals(table)
    for strip in np.array([(30, 0, 31, 100), (0, 30, 100, 31)]) * scale:
        where = f"ST_BoxIntersects(b, {box(*strip)})"
        assert sorted(ids(ds, where)) == where_true(intersects(corners, strip) & ~null)
        assert share_read(ds, where) <= 1 / 3


CLUSTER_IN_A_MEBIBYTE = """
import sys, pilum, pyarrow.parquet as pq
source, uri, *columns = sys.argv[1:]
pilum.configure(memory_limit=1 << 20)
pilum.write_dataset(pq.ParquetFile(source).iter_batches(2000), uri, cluster_by=columns)
"""


@pytest.mark.parametrize("columns", [["town", "floor"], ["b"]], ids=["scalars", "box"])
def test_clustering_past_the_memory_limit_gives_the_same_order(uri, tmp_path, columns):
    table, source, spilled = keyed(60_000), tmp_path / "source.parquet", tmp_path / "spilled"
    assert table.nbytes > 3 << 20
    pq.write_table(table, source)
    command = [sys.executable, "-c", CLUSTER_IN_A_MEBIBYTE, source, spilled, *columns]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    got = pilum.dataset(spilled).to_table()
    assert got.sort_by("id").equals(table)
    assert got.equals(pilum.write_dataset(table, uri, cluster_by=columns).to_table())
