"""Fragments and index segments are written apart, and committed together."""

import pilum
import pyarrow as pa
import pytest
from support import BY_INDEX, INDEX_KINDS, ids, orders, pages, searched


def test_parts_are_unseen_until_one_commit_adds_them_in_order(uri):
    pilum.write_dataset(orders(10), uri)
    second, first, _abandoned = (pilum.write_fragments(orders(10, start), uri) for start in (20, 10, 90))
    assert pilum.dataset(uri).count_rows() == 10
    dataset = pilum.commit_fragments([first, second], uri)
    assert (dataset.version, ids(dataset, None)) == (2, list(range(30)))
    dataset.validate()


@pytest.mark.parametrize("mode", ["create", "overwrite", "append"])
def test_parts_can_start_a_dataset(uri, mode):
    parts = [pilum.write_fragments(orders(10, start), uri, mode=mode) for start in (0, 10)]
    with pytest.raises(pilum.NotFoundError):
        pilum.dataset(uri)
    assert ids(pilum.commit_fragments(parts, uri, mode), None) == list(range(20))


def test_a_part_is_laid_out_as_a_write_with_the_same_options(uri, tmp_path):
    table = orders(4000)
    narrow = table.schema.set(0, pa.field("id", pa.int32()))
    options = {"schema": narrow, "max_rows_per_file": 3000, "page_size": 1 << 16, "cluster_by": "code"}
    committed = pilum.commit_fragments([pilum.write_fragments(table, uri, **options)], uri)
    written = pilum.write_dataset(table, tmp_path / "written", **options)
    assert committed.to_table() == table.cast(narrow).sort_by("code")
    assert (committed.get_fragments(), pages(committed)) == (written.get_fragments(), pages(written))


def test_a_commit_does_upkeep_unless_it_or_its_handle_declines(uri):
    declining = pilum.write_dataset(orders(40), uri, max_rows_per_file=1, auto_optimize=False)

    def fragments_after(place, **options):
        return len(pilum.commit_fragments([pilum.write_fragments(orders(1), uri)], place, **options).get_fragments())

    assert fragments_after(uri, auto_optimize=False) == 41
    assert fragments_after(declining) == 42
    assert fragments_after(uri) < 40


def test_parts_commit_after_another_writer(uri):
    pilum.write_dataset(orders(10), uri)
    part = pilum.write_fragments(orders(10, 20), uri)
    pilum.write_dataset(orders(10, 10), uri, mode="append")
    assert ids(pilum.commit_fragments([part], uri), None) == list(range(30))


@pytest.mark.parametrize("fault", ["damaged", "twice", "again", "other dataset", "other columns"])
def test_bad_parts_commit_nothing(uri, tmp_path, fault):
    dataset = pilum.write_dataset(orders(10), uri)
    part, mode = pilum.write_fragments(orders(10, 10), uri), "append"
    parts = {"damaged": [part[:-5]], "twice": [part, part]}.get(fault, [part])
    if fault == "again":
        pilum.commit_fragments(parts, dataset)
    elif fault == "other dataset":
        parts = [pilum.write_fragments(orders(10), pilum.write_dataset(orders(10), tmp_path / "other"))]
    elif fault == "other columns":
        mode = "overwrite"
        parts = [pilum.write_fragments(pa.table({"id": [value]}), uri, mode=mode) for value in (1, "a")]
    with pytest.raises(pilum.PilumError):
        pilum.commit_fragments(parts, uri, mode)
    assert dataset.latest_version == dataset.version


def fragmented(uri):
    dataset = pilum.write_dataset(orders(300), uri, max_rows_per_file=100, auto_optimize=False)
    return dataset, dataset.get_fragments()


def test_fragments_hold_the_live_rows_of_their_version(uri):
    dataset, before = fragmented(uri)
    dataset.delete("id % 10 = 0")
    after = dataset.get_fragments()
    assert [each.count_rows() for each in before + after] == [100] * 3 + [90] * 3
    assert pa.concat_tables(each.to_table() for each in after) == dataset.to_table()
    assert ids(dataset, "id % 100 = 1", fragments=after[1:]) == [101, 201]


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_segments_commit_as_one_index(uri, kind):
    dataset, fragments = fragmented(uri)
    parts = [pilum.dataset(uri).build_index_segment("id", kind, [each.fragment_id]) for each in fragments[:2]]
    assert pilum.dataset(uri).describe_indices() == []
    dataset.commit_index_segments(parts)
    [index] = dataset.describe_indices()
    assert (dataset.version, index.num_rows_indexed, index.num_unindexed_rows) == (2, 200, 100)
    assert ids(dataset, "id IN (5, 105, 205)", **BY_INDEX) == [5, 105, 205]
    assert searched(dataset, "id = 5", **BY_INDEX) == ["id_idx"]


def test_segments_of_a_vector_index_keep_their_name_and_settings(uri):
    vectors = pa.array([[row, 1] for row in range(600)], pa.list_(pa.float32(), 2))
    dataset = pilum.write_dataset({"v": vectors}, uri)
    part = dataset.build_index_segment("v", "IVF_FLAT", [0], metric="dot", num_partitions=2, name="near")
    dataset.commit_index_segments([part])
    dataset.create_index("v", "IVF_FLAT", "dot", 2, name="whole")
    near, whole = dataset.describe_indices()
    assert (near.name, near.details["metric"], near.details) == ("near", "dot", whole.details)
    with pytest.raises(pilum.InvalidInputError, match="near"):
        dataset.create_index("v", "IVF_FLAT", name="near", replace=False)


def test_segments_that_overlap_give_each_row_once(uri):
    dataset, fragments = fragmented(uri)
    dataset.commit_index_segments(dataset.build_index_segment("id", "BTREE", fragments[:end]) for end in (1, 2))
    assert ids(dataset, "id IN (5, 105, 205)", **BY_INDEX) == [5, 105, 205]
    assert dataset.count_rows("id < 200", **BY_INDEX) == 200


def test_segments_of_fragments_that_were_since_rewritten_give_no_wrong_rows(uri):
    dataset, fragments = fragmented(uri)
    part = dataset.build_index_segment("id", "BTREE", fragments)
    dataset.delete("id < 50")
    dataset.optimize.compact_files()
    dataset.commit_index_segments([part])
    assert ids(dataset, "id IN (5, 105, 205)", **BY_INDEX) == [105, 205]


@pytest.mark.parametrize("fault", ["none", "two columns", "other dataset"])
def test_bad_segments_commit_nothing(uri, tmp_path, fault):
    dataset, (first, second, _) = fragmented(uri)
    build = dataset.build_index_segment
    parts = {
        "none": lambda: [],
        "two columns": lambda: [build("id", "BTREE", [first]), build("code", "BTREE", [second])],
        "other dataset": lambda: [fragmented(tmp_path / "other")[0].build_index_segment("id", "BTREE", [first])],
    }[fault]()
    with pytest.raises(pilum.PilumError):
        dataset.commit_index_segments(parts)
    assert dataset.latest_version == 1
