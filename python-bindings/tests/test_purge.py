"""After a purge no file holds a deleted value, as it is stored or once it is decoded.

Each test first finds the value where it expects it, so that a search which sees nothing cannot pass.
"""

import contextlib
import itertools
import json
import random
import struct
import warnings
from pathlib import Path

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import EVENT_COLUMNS, HandMade, events, files_in
from fixtures.b11eb71.archive import unpack
from fixtures.b11eb71.histories import Place
from published_logs import read_avro
from published_tables import assert_published, publish
from support import BY_INDEX, INDEX_KINDS, comparable, ids, json_index, numbered, put

# It is the greatest value, shares no prefix with another and is short, so bounds and keys hold it whole.
SECRET = "zq7Xk2Vw9j"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def zstd_frames(data):
    """The content of each Zstandard frame in `data`, whatever lies around it."""
    start = -1
    while (start := data.find(ZSTD_MAGIC, start + 1)) >= 0:
        stream, content = pa.CompressedInputStream(pa.BufferReader(data[start:]), "zstd"), bytearray()
        with contextlib.suppress(OSError):
            while byte := stream.read(1):
                content += byte
        yield bytes(content)


def contents(file):
    """The bytes of a file, and all that they decode to."""
    data = file.read_bytes()
    yield data
    if data.startswith(b"PAR1"):
        parquet = pq.ParquetFile(file)
        table = parquet.read()
        categories = [chunk.dictionary for each in table for chunk in each.chunks if hasattr(chunk, "dictionary")]
        yield repr([table.to_pydict(), table.schema.metadata, [each.to_pylist() for each in categories]]).encode()
    if data.startswith(b"Obj\x01"):
        yield repr(read_avro(data)).encode()
    yield from zstd_frames(data)


def holders(ds, *forms):
    """The folders of `ds` with a file that holds any of `forms`, or else the secret."""
    root, forms = Path(ds.uri), forms or [SECRET.encode()]
    files = (file for file in root.rglob("*") if file.is_file())
    found = (file for file in files if any(form in data for data in contents(file) for form in forms))
    return {file.relative_to(root).parts[0] for file in found}


def assert_purges(ds, *forms, held_in=("data",)):
    rows = comparable(ds.to_table().to_pylist())
    assert holders(ds, *forms) >= set(held_in)
    ds.optimize.purge()
    assert holders(ds, *forms) == set()
    assert comparable(pilum.dataset(ds.uri).to_table().to_pylist()) == rows
    assert ds.validate() == []


def mails(count=60):
    """The row with the id 7 has the secret."""
    return pa.array([SECRET if n == 7 else f"user{n}" for n in range(count)])


def people(uri, **options):
    rows = numbered(mails()).append_column("n", pa.array(range(60)))
    return pilum.write_dataset(rows, uri, max_rows_per_file=20, **options)


ERASURES = {
    "delete": lambda ds: ds.delete("id = 7"),
    "delete of the fragment": lambda ds: ds.delete("id < 20"),
    "delete of all": lambda ds: ds.delete("true"),
    "update": lambda ds: ds.update({"x": "'user'"}, "id = 7"),
    "merge": lambda ds: ds.merge_insert("id").when_matched_update_all().execute({"id": [7], "x": ["user"]}),
    "fill": lambda ds: ds.merge({"id": [7], "x": ["user"]}, "id"),
    "dropped column": lambda ds: ds.drop_columns("x"),
    "overwrite": lambda ds: ds.insert({"id": [1], "x": ["user"]}, mode="overwrite"),
}


@pytest.mark.parametrize("erasure", ERASURES)
def test_a_value_leaves_data_indexes_and_bounds_however_it_was_erased(uri, erasure):
    ds = people(uri)
    for kind in INDEX_KINDS:
        ds.create_scalar_index("x", kind)
    ds.create_scalar_index(["n", "x"], "BTREE")
    ds.create_scalar_index("id", "BTREE", include=["x"])
    ERASURES[erasure](ds)
    assert_purges(ds, held_in=["data", "_indices", "_versions"])
    assert len(ds.versions()) == 1


@pytest.mark.parametrize("compression", ["auto", "zstd", "snappy", "none"])
def test_a_value_leaves_pages_of_any_compression(uri, compression):
    ds = pilum.write_dataset(
        numbered([[value] * 9 for value in mails().to_pylist()]), uri, config={"compression": compression}
    )
    ds.delete("id = 7")
    assert_purges(ds)


INDEXES = {
    "BTREE": (mails(), lambda ds: ds.create_scalar_index("x", "BTREE"), "x = 'user8'"),
    "BITMAP": (mails(), lambda ds: ds.create_scalar_index("x", "BITMAP"), "x = 'user8'"),
    "ZONEMAP": (mails(), lambda ds: ds.create_scalar_index("x", "ZONEMAP"), "x = 'user8'"),
    "composite": (mails(), lambda ds: ds.create_scalar_index(["id", "x"], "BTREE"), "id = 8"),
    "covering": (mails(), lambda ds: ds.create_scalar_index("id", "BTREE", include=["x"]), "id = 8"),
    "primary key": (mails(), lambda ds: ds.set_primary_key("x"), "x = 'user8'"),
    "LABEL_LIST": (
        [[value] for value in mails().to_pylist()],
        lambda ds: ds.create_scalar_index("x", "LABEL_LIST"),
        "array_has(x, 'user8')",
    ),
    "JSON": (
        pa.array([json.dumps({"to": value}) for value in mails().to_pylist()], pa.json_()),
        lambda ds: ds.create_scalar_index("x", json_index("btree", "to")),
        "json_get_string(x, 'to') = 'user8'",
    ),
}
UPKEEP = {
    "none": lambda ds: None,
    "merged": lambda ds: ds.optimize.optimize_indices(),
    "compacted": lambda ds: ds.optimize.compact_files(),
}


@pytest.mark.parametrize("kind", INDEXES)
@pytest.mark.parametrize(("doomed", "upkeep"), [("id = 7", "compacted"), ("id < 8", "none"), ("id < 8", "merged")])
def test_a_value_leaves_an_index_which_still_answers(uri, kind, upkeep, doomed):
    values, create, where = INDEXES[kind]
    ds = pilum.write_dataset(numbered(values).slice(0, 40), uri, max_rows_per_file=8)
    create(ds)
    ds.insert(numbered(values).slice(40))
    ds.delete(doomed)
    UPKEEP[upkeep](ds)
    assert_purges(ds, held_in=["_indices"])
    assert (ids(ds, where, **BY_INDEX), len(ds.describe_indices())) == ([8], 1)


def boxes(count):
    return [{"xmin": n, "ymin": n, "xmax": n + 1.0, "ymax": n + 1.0} for n in map(float, range(count))]


VECTORS = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(120, np.float32), 2)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("BLOOMFILTER", mails()),
        ("NGRAM", mails()),
        ("RTREE", boxes(60)),
        *((kind, VECTORS) for kind in ["IVF_SQ", "IVF_RQ", "IVF_PQ", "IVF_FLAT"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("upkeep", UPKEEP)
def test_an_index_of_digests_becomes_that_of_a_dataset_which_never_had_the_value(tmp_path, kind, values, upkeep):
    """Two datasets differ only in a fragment that is deleted, so any difference that stays tells of it."""
    rows, indexes = numbered(values), []
    for number in (7, 59):
        ds = pilum.write_dataset(rows.slice(number, 1), tmp_path / str(number))
        ds.insert(rows.slice(10, 20))
        ds.create_index("x", kind)
        ds.insert(rows.slice(30, 20))
        ds.delete(f"id = {number}")
        UPKEEP[upkeep](ds)
        ds.optimize.purge()
        indexes.append(sorted(file.read_bytes() for file in files_in(Path(ds.uri, "_indices"))))
    assert indexes[0] == indexes[1] != []


@pytest.mark.parametrize("erasure", ["delete", "delete of the fragment", "update", "fill", "dropped column"])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_value_leaves_the_categories_and_the_others_keep_their_order(uri, erasure, is_ordered):
    codes = pa.array([1 if n == 7 else n % 2 * 2 for n in range(60)], pa.int8())
    values = pa.DictionaryArray.from_arrays(codes, ["user", SECRET, "admin"], ordered=is_ordered)
    ds = pilum.write_dataset(numbered(values), uri, max_rows_per_file=20)
    ERASURES[erasure](ds)
    assert_purges(ds, held_in=["_versions"])
    if is_ordered and erasure != "dropped column":
        assert ds.to_table()["x"].chunk(0).dictionary.to_pylist() == ["user", "admin"]


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_value_leaves_the_categories_of_a_frame(uri, is_ordered):
    frame = numbered(mails()).to_pandas()
    frame["x"] = frame["x"].astype("category").cat.set_categories(mails().to_pylist(), ordered=is_ordered)
    ds = pilum.write_dataset(frame, uri, max_rows_per_file=20)
    ds.delete("id = 7")
    assert_purges(ds)


@pytest.mark.parametrize(
    "wrap",
    [lambda x: pa.StructArray.from_arrays([x], ["to"]), lambda x: pa.ListArray.from_arrays(range(61), x)],
    ids=["struct", "list"],
)
def test_a_value_leaves_nested_categories(uri, wrap):
    ds = pilum.write_dataset(numbered(wrap(mails().dictionary_encode())), uri, max_rows_per_file=20)
    ds.delete("id = 7")
    assert_purges(ds)


def test_a_dropped_field_of_a_struct_leaves(uri):
    ds = pilum.write_dataset(numbered(pa.StructArray.from_arrays([mails(), range(60)], ["to", "n"])), uri)
    ds.drop_columns("x.to")
    assert_purges(ds)


def test_a_value_leaves_the_bounds_of_a_list_of_many_fragments(uri):
    ds = pilum.write_dataset(numbered(mails(300)), uri, max_rows_per_file=1, auto_optimize=False)
    ds.create_scalar_index("x", "BTREE")
    ds.delete("id = 7")
    assert_purges(ds)


def test_a_point_leaves_the_extent_of_a_geometry(uri):
    far, geo = 123.456789, {"encoding": "WKB", "geometry_types": ["Point"]}
    points = [struct.pack("<BIdd", 1, 1, far if n == 7 else n, 0) for n in range(60)]
    described = {"version": "1.1.0", "primary_column": "x", "columns": {"x": {**geo, "bbox": [0, 0, far, 0]}}}
    ds = pilum.write_dataset(
        numbered(points).replace_schema_metadata({"geo": json.dumps(described)}), uri, max_rows_per_file=20
    )
    ds.create_scalar_index("x", "RTREE")
    ds.delete("id = 7")
    assert_purges(ds, str(far).encode(), struct.pack("<d", far))


@pytest.mark.parametrize("erasure", ERASURES)
def test_a_value_leaves_published_tables_which_are_still_read(uri, erasure):
    ds = publish(people(uri))
    ERASURES[erasure](ds)
    assert_purges(ds, held_in=["_delta_log", "metadata"])
    ds.insert(ds.head(1))
    assert_published(ds)


def test_a_value_leaves_the_checkpoint_and_the_manifests_that_an_earlier_purge_wrote(uri):
    ds = publish(people(uri))
    ds.delete("id = 30")
    ds.optimize.purge()
    assert list(uri.glob("_delta_log/*.checkpoint.parquet"))
    ds.delete("id = 7")
    assert_purges(ds, held_in=["_delta_log", "metadata"])
    assert_published(ds)


@pytest.mark.filterwarnings("ignore::pilum.errors.PublishWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_value_leaves_whatever_happened_before_and_after_its_row_was_erased(uri, seed):
    rng, ds, keys = random.Random(seed), people(uri), itertools.count(100)
    steps = [
        lambda: ds.insert({"id": [next(keys)], "x": ["user"], "n": [0]}),
        lambda: ds.delete(f"id = {rng.randrange(8, 60)}"),
        lambda: ds.update({"n": "n + 1"}, f"id % 3 = {rng.randrange(3)}"),
        lambda: ds.merge({"id": [rng.randrange(8, 60)], "x": ["user"]}, "id"),
        lambda: ds.create_scalar_index("x", rng.choice(INDEX_KINDS)),
        lambda: ds.create_scalar_index(["n", "id"], "BTREE", include=["x"]),
        lambda: ds.optimize.optimize_indices(),
        lambda: ds.optimize.compact_files(target_rows_per_fragment=25),
        lambda: ds.publish(rng.choice(["delta", "iceberg"])),
        lambda: ds.optimize.purge(),
    ]
    erase = ERASURES[rng.choice(["delete", "update", "fill"])]
    for step in [*rng.choices(steps, k=8), lambda: erase(ds), *rng.choices(steps[:-1], k=4)]:
        step()
    assert_purges(ds)


def test_a_value_leaves_a_dataset_of_format_1(tmp_path):
    ds = Place(unpack("changes", tmp_path)).open()
    for tag in ds.tags.list():
        ds.tags.delete(tag)
    assert_purges(ds, b"merged")


def test_a_purge_rewrites_no_fragment_that_has_only_live_values(uri):
    ds = people(uri)
    clean = {Path(file) for file in ds.data_files()[1:]}
    ds.delete("id = 7")
    stats = ds.optimize.purge()
    files = files_in(uri / "data")
    assert (stats.data_files_removed, len(files)) == (1, 3)
    assert clean < files.keys()

    ds.optimize.purge()
    assert files_in(uri / "data") == files


def assert_refused(ds, match):
    files = files_in(Path(ds.uri))
    with pytest.raises(pilum.InvalidInputError, match=match):
        ds.optimize.purge()
    assert files_in(Path(ds.uri)) == files


@pytest.mark.parametrize("erasure", ERASURES)
@pytest.mark.parametrize("tagged", [1, 2], ids=["before", "after"])
def test_a_tag_that_would_keep_a_value_is_named(uri, erasure, tagged):
    ds = people(uri)
    ERASURES[erasure](ds)
    ds.tags.create("audit", tagged)
    if tagged == 1 or erasure in ("delete", "update", "merge", "fill", "dropped column"):
        assert_refused(ds, '"audit"')
        ds.tags.delete("audit")
    assert_purges(ds)


def test_a_tag_on_a_fill_that_a_restore_undid_is_named(uri):
    ds = pilum.write_dataset({"id": [7]}, uri)
    ds.add_columns(pa.field("x", pa.string()))
    ds.merge({"id": [7], "x": [SECRET]}, "id")
    ds.tags.create("audit", ds.version)
    ds.checkout_version(2).restore()
    ds.merge({"id": [7], "x": ["user"]}, "id")
    assert_refused(ds, '"audit"')


def test_a_tag_from_before_the_value_came_stays(uri):
    ds = pilum.write_dataset({"id": [1], "x": ["user"]}, uri)
    ds.tags.create("first", 1)
    ds.insert({"id": [7], "x": [SECRET]})
    ds.delete("id = 7")
    assert_purges(ds)
    assert ids(ds.checkout_version("first"), None) == [1]


@pytest.mark.parametrize("erasure", ["delete", "delete of the fragment", "update", "fill", "overwrite"])
def test_an_adopted_file_that_would_keep_a_value_is_named_until_it_is_gone(lake, uri, erasure):
    put(lake / "a.parquet", numbered(mails()).slice(0, 20))
    ds = pilum.adopt(lake, uri)
    ds.create_scalar_index("x", "BTREE")
    ERASURES[erasure](ds)
    assert_refused(ds, r"a\.parquet")

    ds.optimize.compact_files()
    assert_refused(ds, r"a\.parquet")
    (lake / "a.parquet").unlink()
    assert_purges(ds, held_in=["_indices"])


def test_a_value_of_a_file_that_left_a_folder_leaves_the_indexes(lake, uri):
    put(lake / "a.parquet", numbered(mails()).slice(0, 20))
    put(lake / "b.parquet", numbered(mails()).slice(20))
    ds = pilum.adopt(lake, uri)
    ds.create_scalar_index("x", "BTREE")
    (lake / "a.parquet").unlink()
    ds.sync()
    files = files_in(lake)
    assert_purges(ds, held_in=["_indices", "_versions"])
    assert files_in(lake) == files


def test_a_followed_table_must_rewrite_a_file_before_its_value_can_leave(lake, uri):
    table = HandMade(lake, EVENT_COLUMNS)
    file = table.append(events(0, 8).set_column(2, "kind", mails(8)), name="a.parquet")
    table.append(events(8, 20))
    ds = pilum.adopt(lake, uri)
    ds.create_scalar_index("kind", "BITMAP")
    table.set_deleted({file: [7]})
    ds.sync()
    assert_refused(ds, r"a\.parquet.*have the table rewrite it")

    table.remove(file)
    table.append(events(0, 7))
    ds.sync()
    assert_purges(ds, held_in=["_indices"])


def test_files_that_were_never_committed_are_warned_of_or_removed(uri):
    ds = pilum.write_dataset({"x": ["user"]}, uri)
    pilum.write_fragments({"x": [SECRET]}, uri)
    with pytest.warns(pilum.errors.UpkeepWarning, match="delete_unverified"):
        ds.optimize.purge()
    assert holders(ds) == {"data"}

    with warnings.catch_warnings(record=True) as caught:
        ds.optimize.purge(delete_unverified=True)
    assert (holders(ds), caught) == (set(), [])


def test_a_row_that_a_rival_appends_during_a_purge_stays(uri):
    ds = people(uri, primary_key="id")
    ds.delete("id = 7")

    def rival(_progress):
        if ds.latest_version == 2:
            pilum.dataset(uri).insert({"id": [100], "x": ["user"], "n": [0]})

    ds.optimize.purge(progress=rival)
    assert (holders(ds), ds.get([100, 7])["id"].to_pylist()) == (set(), [100, None])
