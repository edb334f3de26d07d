"""WKB columns: their boxes, pruning on what bounds them, and GeoParquet metadata."""

import json
import struct

import geopandas
import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sedonadb
import shapely
from support import ids

LEAVES = ("xmin", "ymin", "xmax", "ymax")
ALWAYS = {"use_scalar_index": "always"}
WINDOW = (2.1, 2.2, 3.1, 3.2)
MEETS = "ST_BoxIntersects(ST_Box2D(geometry), $window)"

# `@` stands for the dimensions after a type, and `~` for a vertex's further coordinates.
SHAPES = [
    "POINT @ (1.5 -2.25 ~)",
    "LINESTRING @ (3 1 ~, -4 7 ~, 0.1 -9 ~)",
    "POLYGON @ ((0 0 ~, 9 -1 ~, 8 7 ~, 0 0 ~), (5 1 ~, 6 1 ~, 6 2 ~, 5 1 ~))",
    "MULTIPOINT @ ((1 2 ~), (-3 4 ~))",
    "MULTILINESTRING @ ((0 0 ~, 1 1 ~), (-5 2 ~, 3 -8 ~))",
    "MULTIPOLYGON @ (((0 0 ~, 1 0 ~, 1 1 ~, 0 0 ~)), ((10 10 ~, 12 10 ~, 12 13 ~, 10 10 ~)))",
    "GEOMETRYCOLLECTION @ (POINT @ (7 7 ~), LINESTRING @ (-1 2 ~, 3 -4 ~))",
    "GEOMETRYCOLLECTION @ (GEOMETRYCOLLECTION @ (MULTIPOINT @ ((20 -20 ~)), POINT @ EMPTY), POINT @ (1 1 ~))",
]
TYPES = ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"]


class Wkb(pa.ExtensionType):
    """Makes PyArrow write Parquet's own geometry type, with its statistics."""

    def __init__(self):
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return b'{"crs": "OGC:CRS84"}'

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()


def plain(shapes, **flavor):
    wkb = shapely.to_wkb(shapes, **{"flavor": "iso", **flavor})
    return pa.table({"id": range(len(shapes)), "geometry": pa.array(wkb, pa.binary())})


def geoarrow(shapes):
    """A table that says only by its extension type that it has a geometry."""
    table = plain(shapes)
    return table.set_column(1, "geometry", Wkb().wrap_array(table["geometry"]))


def with_box(table, name, corners, kind="f8"):
    return table.append_column(name, pa.StructArray.from_arrays(list(np.array(corners, kind).T.copy()), LEAVES))


def geoparquet(shapes, covering=None, kind="f8", **members):
    """A GeoParquet 1.1 table. Its covering column, `cover`, has the shapes' own bounds unless others are given."""
    table = with_box(plain(shapes), "cover", shapely.bounds(shapes) if covering is None else covering, kind)
    column = {
        "encoding": "WKB",
        "geometry_types": sorted(types_of(shapes)),
        "bbox": shapely.total_bounds(shapes).tolist(),
        "covering": {"bbox": {leaf: ["cover", leaf] for leaf in LEAVES}},
        **members,
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return table.replace_schema_metadata({"geo": json.dumps(geo)})


def types_of(shapes):
    return {shape.geom_type + " Z" * shape.has_z for shape in shapes if shape is not None}


def diagonals(corners):
    return shapely.linestrings(np.reshape(corners, (-1, 2, 2)))


def quadrants(rows):
    """Four runs of `rows` lines, one run in each quadrant."""
    low = np.repeat([(1, 1), (-15, 1), (-15, -15), (1, -15)], rows, axis=0)
    low = low + np.random.default_rng(0).uniform(0, 10, low.shape)
    return diagonals(np.hstack([low, low + 4]))


def meeting(shapes, window):
    return np.flatnonzero(shapely.intersects(shapely.envelope(shapes), shapely.box(*window))).tolist()


def at(*window):
    return {"params": {"window": pilum.Box2D(*window)}}


def predicates(shapes):
    """Each predicate on the shapes' boxes, its window, and the rows that pass it."""
    boxes, wide = shapely.envelope(shapes), (2, 2, 9, 9)
    for where, window, passes in [
        (MEETS, WINDOW, shapely.intersects(boxes, shapely.box(*WINDOW))),
        ("ST_BoxIntersects($window, ST_Box2D(geometry))", WINDOW, shapely.intersects(boxes, shapely.box(*WINDOW))),
        ("ST_BoxContains(ST_Box2D(geometry), $window)", WINDOW, shapely.covers(boxes, shapely.box(*WINDOW))),
        ("ST_BoxContains($window, ST_Box2D(geometry))", wide, shapely.covers(shapely.box(*wide), boxes)),
    ]:
        assert passes.any()
        yield where, at(*window), np.flatnonzero(passes).tolist()


def profile(ds, where, **options):
    return ds.scanner(columns=["id"], filter=where, **options).profile()


def share_read(ds, where, **options):
    counts = profile(ds, where, **options)
    return counts["row_groups_read"] / counts["row_groups_total"]


def boxes_of(ds):
    boxes = ds.to_table(columns={"box": "ST_Box2D(geometry)"})["box"].to_pylist()
    return [box and [box[leaf] for leaf in LEAVES] for box in boxes]


@pytest.mark.parametrize("byte_order", [0, 1], ids=["big_endian", "little_endian"])
@pytest.mark.parametrize("flavor", ["iso", "extended", "srid"])
def test_the_box_of_every_geometry_is_shapelys(uri, byte_order, flavor):
    dimensions = {"": "", "Z": "500", "M": "-500", "ZM": "500 -500"}
    texts = [shape.replace("@", name).replace("~", more) for name, more in dimensions.items() for shape in SHAPES]
    shapes = shapely.set_srid(shapely.from_wkt(texts), 4326)
    encoding = {"flavor": "extended", "include_srid": True} if flavor == "srid" else {"flavor": flavor}
    ds = pilum.write_dataset(plain(shapes, byte_order=byte_order, output_dimension=4, **encoding), uri)
    assert boxes_of(ds) == shapely.bounds(shapes).tolist()


def test_each_part_of_a_collection_has_its_own_byte_order(uri):
    wkb = struct.pack("<BII", 1, 7, 2) + struct.pack(">BIdd", 0, 1, 1, 8) + struct.pack("<BIdd", 1, 1, 3, 4)
    assert boxes_of(pilum.write_dataset(pa.table({"geometry": [wkb]}), uri)) == [[1, 4, 3, 8]]


@pytest.mark.parametrize("layout", [pa.binary(), pa.large_binary(), pa.binary_view()], ids=str)
def test_an_empty_or_null_geometry_has_a_null_box(uri, layout):
    empty = [*(f"{name} EMPTY" for name in TYPES), "GEOMETRYCOLLECTION (POINT EMPTY, POLYGON EMPTY)", None]
    table = plain(shapely.from_wkt(["POINT (1 2)", *empty]))
    ds = pilum.write_dataset(table.set_column(1, "geometry", table["geometry"].cast(layout)), uri)
    assert boxes_of(ds) == [[1, 2, 1, 2]] + [None] * len(empty)
    assert ids(ds, MEETS, **at(-9, -9, 9, 9)) == ids(ds, f"NOT {MEETS}", **at(5, 5, 6, 6)) == [0]


POINT = shapely.Point(1, 2).wkb
MALFORMED = {
    "no_bytes": b"",
    "text": b"POINT (1 2)",
    "truncated": POINT[:-1],
    "unknown_type": struct.pack("<BIdd", 1, 99, 1, 2),
    "count_past_the_end": struct.pack("<BIIdd", 1, 2, 0xFFFFFFFF, 1, 2),
    "missing_part": struct.pack("<BII", 1, 7, 2) + POINT,
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_wkb_is_an_error_that_names_the_column(uri, tmp_path, name):
    table = pa.table({"id": [0, 1], "outline": [POINT, MALFORMED[name]]})
    ds = pilum.write_dataset(table, uri)
    with pytest.raises(pilum.InvalidInputError, match="outline"):
        ids(ds, "ST_BoxIntersects(ST_Box2D(outline), $window)", **at(*WINDOW))
    with pytest.raises(pilum.InvalidInputError, match="outline"):
        ds.to_table(columns={"box": "ST_Box2D(outline)"})
    with pytest.raises(pilum.InvalidInputError, match="outline"):
        ds.create_scalar_index("outline", "RTREE")
    assert pilum.dataset(uri).version == 1
    with pytest.raises(pilum.InvalidInputError, match="outline"):
        pilum.write_dataset(table, tmp_path / "clustered", cluster_by="outline")


@pytest.mark.parametrize("table_of", [geoparquet, geoarrow], ids=["covering", "native_statistics"])
def test_a_geometry_prunes_on_what_bounds_it(make_dataset, table_of):
    shapes = quadrants(100)
    ds = make_dataset(table_of(shapes), 100)
    for where, window, rows in predicates(shapes):
        assert ids(ds, where, **window) == rows, where
        assert ids(ds, f"NOT {where}", **window) == sorted(set(range(400)) - set(rows)), where
        assert share_read(ds, where, **window) <= 1 / 4, where
        for switch in ("use_stats", "use_spatial_stats"):
            assert ids(ds, where, **window, **{switch: False}) == rows, where
            assert share_read(ds, where, **window, **{switch: False}) == 1, where


def test_a_wider_covering_neither_adds_nor_loses_rows(make_dataset):
    shapes = quadrants(100)
    ds = make_dataset(geoparquet(shapes, shapely.bounds(shapes) + np.array([-6, -6, 6, 6])), 100)
    for where, window, rows in predicates(shapes):
        assert ids(ds, where, **window) == rows, where
        assert ids(ds, f"NOT {where}", **window) == sorted(set(range(400)) - set(rows)), where


def test_a_covering_rounded_to_the_nearest_float32_loses_no_rows(make_dataset):
    # As float32, 0.1 is a little more and 0.7 a little less, so the covering is inside the line's box.
    ds = make_dataset(geoparquet(diagonals([(0.1, 0.1, 0.7, 0.7)]), kind="f4"))
    assert ids(ds, MEETS, **at(0, 0, 0.1, 0.1)) == ids(ds, MEETS, **at(0.7, 0.7, 1, 1)) == [0]
    assert ids(ds, "ST_BoxContains(ST_Box2D(geometry), $window)", **at(0.1, 0.1, 0.7, 0.7)) == [0]
    assert ids(ds, MEETS, **at(0.700000001, 0.7, 1, 1)) == []


@pytest.mark.parametrize("rows_per_file", [1, 4])
def test_a_covering_that_wraps_the_antimeridian_loses_no_rows(make_dataset, rows_per_file):
    shapes = shapely.from_wkt(
        ["MULTIPOINT (179 1, -179 2)", "LINESTRING (10 1, 11 2)", "LINESTRING (175 1, 176 2)", "LINESTRING (0 8, 1 9)"]
    )
    covering = [(179, 1, -179, 2), (10, 1, 11, 2), (170, 1, -170, 2), (0, 8, 1, 9)]
    ds = make_dataset(geoparquet(shapes, covering), rows_per_file)
    for window in [(178, 0, 180, 3), (-180, 0, -178, 3), (174, 0, 175, 3)]:
        assert ids(ds, MEETS, **at(*window)) == meeting(shapes, window) != [], window


def test_a_box_column_that_is_not_declared_says_nothing_of_the_geometry(make_dataset):
    shapes = quadrants(100)
    ds = make_dataset(with_box(plain(shapes), "bbox", shapely.bounds(shapes) + 50), 100)
    assert ids(ds, MEETS, **at(*WINDOW)) == meeting(shapes, WINDOW)


def test_a_box_predicate_never_prunes_on_the_geometry(make_dataset):
    shapes = quadrants(100)
    wider = shapely.bounds(shapes) + np.array([0, 0, 50, 50])
    table = geoparquet(shapes, wider).set_column(1, "geometry", geoarrow(shapes)["geometry"])
    ds = make_dataset(table, 100)
    beyond = (40, 40, 41, 41)
    assert ids(ds, MEETS, **at(*beyond)) == []
    assert ids(ds, "ST_BoxIntersects(cover, $window)", **at(*beyond)) == meeting(diagonals(wider), beyond) != []


def test_an_rtree_on_wkb_serves_every_predicate_and_later_rows_are_found(uri):
    shapes = np.random.default_rng(1).permutation(quadrants(300))
    shapes[::50], shapes[1::50] = None, shapely.Polygon()
    table = plain(shapes)
    ds = pilum.write_dataset(table[:900], uri, max_rows_per_file=400)
    ds.create_scalar_index("geometry", "RTREE")
    ds = pilum.write_dataset(table[900:], uri, mode="append")
    bounded = {row for row in range(1200) if row % 50 > 1}
    for where, window, rows in predicates(shapes):
        assert ids(ds, where, **window, **ALWAYS) == rows, where
        assert ids(ds, f"NOT {where}", **window, **ALWAYS) == sorted(bounded - set(rows)), where
        assert profile(ds, where, **window, **ALWAYS)["indexes_used"] == ["geometry_idx"], where


def test_an_rtree_on_wkb_tells_apart_what_float32_cannot(make_dataset):
    ds = make_dataset(plain(shapely.points([(100.1, 0), (100.1 + 1e-9, 0), (100.1 - 1e-9, 0)])))
    ds.create_scalar_index("geometry", "RTREE")
    assert ids(ds, MEETS, **at(100.1, 0, 101, 0), **ALWAYS) == [0, 1]


@pytest.mark.parametrize("table_of", [geoparquet, geoarrow], ids=["covering", "native_statistics"])
def test_clustering_on_a_geometry_lets_strips_in_both_directions_prune(uri, table_of):
    shapes = shapely.points(np.random.default_rng(2).uniform(0, 80, (3200, 2)))
    ds = pilum.write_dataset(table_of(shapes), uri, cluster_by="geometry", max_rows_per_file=50)
    assert ds.to_table().sort_by("id")["geometry"].to_pylist() == shapely.to_wkb(shapes).tolist()
    for strip in [(30, 0, 31, 80), (0, 30, 80, 31)]:
        assert sorted(ids(ds, MEETS, **at(*strip))) == meeting(shapes, strip)
        assert share_read(ds, MEETS, **at(*strip)) <= 1 / 3


def geo_of(file):
    """What a file's footer says of its `geometry` column."""
    geo = json.loads(pq.read_metadata(file).metadata[b"geo"])
    assert geo["primary_column"] == "geometry"
    return geo["columns"]["geometry"]


def assert_each_file_describes_itself(ds, shapes, rows_per_file):
    parts = [shapes[start : start + rows_per_file] for start in range(0, len(shapes), rows_per_file)]
    context = sedonadb.connect()
    for file, part in zip(ds.data_files(), parts, strict=True):
        geo, bounds = geo_of(file), shapely.total_bounds(part).tolist()
        assert sorted(geo["geometry_types"]) == sorted(types_of(part))
        # With Z, the box may have six numbers.
        half = len(geo["bbox"]) // 2
        assert geo["bbox"][:2] + geo["bbox"][half : half + 2] == bounds
        assert geopandas.read_parquet(file).geometry.to_wkt().tolist() == geopandas.GeoSeries(part).to_wkt().tolist()
        context.read_parquet(file).to_view("t", overwrite=True)
        # SedonaDB skips a file whose metadata puts it outside the window.
        window = f"ST_GeomFromText('{shapely.box(*bounds).buffer(1).envelope.wkt}', 'OGC:CRS84')"
        found = pa.table(context.sql(f"SELECT id FROM t WHERE ST_Intersects(geometry, {window})"))
        assert found.num_rows == sum(shape is not None and not shape.is_empty for shape in part)


MIXED = shapely.from_wkt(
    [
        *("POINT (1 2)", "POINT (3 -4)", None),
        *("LINESTRING (20 20, 21 25)", "POLYGON ((30 30, 31 30, 31 31, 30 30))", "LINESTRING EMPTY"),
        *("POINT Z (-50 -60 7)", "MULTIPOINT (-51 -61, -52 -62)"),
    ]
)


def test_geo_metadata_survives_adoption(uri, tmp_path):
    table = geoparquet(quadrants(5), epoch=2021.5)
    pq.write_table(table, tmp_path / "source.parquet")
    pilum.adopt(tmp_path / "source.parquet", uri)
    ds = pilum.dataset(uri)
    for schema in (ds.schema, ds.to_table().schema):
        assert json.loads(schema.metadata[b"geo"]) == json.loads(table.schema.metadata[b"geo"])


@pytest.mark.parametrize("table_of", [geoparquet, geoarrow], ids=["geo_key", "extension_only"])
def test_each_written_file_describes_itself(uri, table_of):
    ds = pilum.write_dataset(table_of(MIXED), uri, max_rows_per_file=3)
    assert_each_file_describes_itself(ds, MIXED, 3)


@pytest.mark.parametrize("with_geo_key", [True, False])
def test_an_appended_file_describes_itself(uri, with_geo_key):
    pilum.write_dataset(geoparquet(MIXED[:4]), uri)
    more = geoparquet(MIXED[4:])
    ds = pilum.write_dataset(more if with_geo_key else more.replace_schema_metadata(), uri, mode="append")
    assert_each_file_describes_itself(ds, MIXED, 4)
    assert ids(ds, MEETS, **at(-55, -65, -45, -55)) == [2, 3]


def test_a_dropped_covering_is_no_longer_declared(uri):
    ds = pilum.write_dataset(geoparquet(MIXED).drop_columns("cover"), uri, max_rows_per_file=3)
    assert_each_file_describes_itself(ds, MIXED, 3)
    assert ["covering" in geo_of(file) for file in ds.data_files()] == [False] * 3
    assert ids(ds, MEETS, **at(0, 0, 20, 20)) == [0, 3]


def test_a_written_file_keeps_the_crs_and_the_covering(uri, tmp_path):
    shapes = quadrants(5)
    frame = geopandas.GeoDataFrame({"id": range(20)}, geometry=shapes, crs="EPSG:3857")
    frame.to_parquet(tmp_path / "source.parquet", write_covering_bbox=True)
    (file,) = pilum.write_dataset(pq.read_table(tmp_path / "source.parquet"), uri).data_files()
    assert geo_of(file)["covering"] == geo_of(tmp_path / "source.parquet")["covering"]
    window = (0, 0, 20, 20)
    found = geopandas.read_parquet(file, bbox=window)
    assert (found.crs, found["id"].tolist()) == (frame.crs, meeting(shapes, window))


def test_the_crs_of_an_extension_type_reaches_the_file(uri):
    frame = geopandas.GeoDataFrame(geometry=quadrants(5), crs="EPSG:3857")
    (file,) = pilum.write_dataset(pa.table(frame.to_arrow()), uri).data_files()
    assert geopandas.read_parquet(file).crs == frame.crs


def marked(values, **extension):
    """A table whose column `g` is marked as WKB by GeoArrow."""
    metadata = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": json.dumps(extension)}
    schema = pa.schema([pa.field("id", pa.int64()), pa.field("g", pa.binary(), metadata=metadata)])
    return pa.table([range(len(values)), values], schema=schema)


@pytest.mark.parametrize(
    "wkb",
    [
        struct.pack("<BIII8d", 1, 17, 1, 4, 50, 50, 51, 50, 50, 51, 50, 50),
        struct.pack("<BII", 1, 4, 1) + struct.pack(">BIdd", 0, 1, 50, 50),
        struct.pack("<BIIBIIdd", 1, 4, 1, 1, 0x20000001, 4326, 50, 50),
    ],
    ids=["triangle", "mixed byte order", "part with SRID"],
)
def test_written_statistics_hold_every_geometry_that_filters_read(uri, wkb):
    ds = pilum.write_dataset(marked([shapely.Point(1, 1).wkb, wkb]), uri)
    assert ids(ds, "ST_BoxIntersects(ST_Box2D(g), ST_MakeBox2D(49, 49, 52, 52))") == [1]
    assert pq.read_metadata(ds.data_files()[0]).row_group(0).column(1).geo_statistics.xmin == 1


def test_a_crs_is_kept_and_another_is_refused(tmp_path, uri):
    frame = geopandas.GeoDataFrame({"id": [0]}, geometry=[shapely.Point(1, 2)], crs=4326)
    pilum.write_dataset(frame, uri)
    assert pilum.write_dataset(frame.to_crs("OGC:CRS84"), uri, mode="append").count_rows() == 2
    frame.to_crs(3857).to_parquet(tmp_path / "metres.parquet")
    with pytest.raises(pilum.InvalidInputError, match="EPSG:3857"):
        pilum.write_dataset(frame.to_crs(3857), uri, mode="append")
    with pytest.raises(pilum.InvalidInputError, match="EPSG:3857"):
        pilum.adopt(tmp_path / "metres.parquet", uri, mode="append")
    named = pilum.write_dataset(marked([shapely.Point(1, 2).wkb], crs="EPSG:3857"), tmp_path / "named")
    assert geopandas.read_parquet(named.data_files()[0]).crs.to_epsg() == 3857


@pytest.mark.parametrize(("how", "cover"), [("written", None), ("written", 500.0), ("adopted", None)])
def test_a_covering_that_does_not_cover_loses_no_row(tmp_path, uri, how, cover):
    source = tmp_path / "source.parquet"
    geopandas.GeoDataFrame({"id": [0]}, geometry=[shapely.Point(1, 2)]).to_parquet(source, write_covering_bbox=True)
    table = pq.read_table(source)
    field = table.field("bbox")
    box = None if cover is None else dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), cover)
    table = table.set_column(table.schema.get_field_index("bbox"), field, pa.array([box], field.type))
    pq.write_table(table, source)
    ds = pilum.write_dataset(table, uri) if how == "written" else pilum.adopt(source, uri)
    assert ids(ds, "ST_BoxIntersects(ST_Box2D(geometry), ST_MakeBox2D(0, 0, 5, 5))") == [0]
    assert ("covering" in geo_of(ds.data_files()[0])) == (how == "adopted")
