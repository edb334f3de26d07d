"""What a training loop uses: shuffled batches, samples, and scanners that go to other processes."""

import pickle

import numpy as np
import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support import ids, orders, put, rows_of


@pytest.fixture
def dataset(make_dataset):
    dataset = make_dataset(orders(1000), 300)
    dataset.create_scalar_index("code", "BTREE")
    dataset.delete("id % 7 = 0 OR id BETWEEN 300 AND 599")
    return dataset


def shuffled(dataset, batch_size=64, **options):
    return [row for batch in dataset.shuffled_batches(batch_size, ["id"], **options) for row in batch["id"].to_pylist()]


@pytest.mark.parametrize("where", [None, "code < 500", "amount > 0.5", "id = 1", "id < 0", pc.field("id") > 900])
def test_each_row_that_passes_comes_once_and_whole(dataset, where):
    batches = list(dataset.shuffled_batches(64, filter=where))
    assert pa.Table.from_batches(batches, dataset.schema).sort_by("id") == dataset.to_table(filter=where)
    assert all(len(batch) == 64 for batch in batches[:-1])
    assert all(len(batch) for batch in batches)


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 5, 16, 17, 255, 256, 257])
def test_shards_share_no_row_and_differ_by_one_at_most(uri, rows):
    dataset = pilum.write_dataset(orders(rows), uri)
    shards = [shuffled(dataset, shard=shard, num_shards=3) for shard in range(3)]
    assert sorted(row for shard in shards for row in shard) == list(range(rows))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_shards_of_a_filter_are_even_too(dataset):
    shards = [shuffled(dataset, filter="code < $n", params={"n": 500}, shard=at, num_shards=4) for at in range(4)]
    assert sorted(row for shard in shards for row in shard) == ids(dataset, "code < 500")
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_the_seed_and_the_epoch_decide_the_order_and_the_layout_does_not(dataset):
    orders_seen = {tuple(shuffled(dataset, seed=seed, epoch=epoch)) for seed in range(3) for epoch in range(3)}
    assert len(orders_seen) == 9
    before = shuffled(dataset, seed=5)
    dataset.optimize.compact_files()
    assert shuffled(dataset, 7, seed=5) == before


def test_a_dataset_of_several_windows_is_mixed_throughout(uri):
    rows = 150_000
    dataset = pilum.write_dataset({"id": np.arange(rows)}, uri, max_rows_per_file=40_000)
    batches = [batch["id"].to_numpy() for batch in dataset.shuffled_batches(7000)]
    order = np.concatenate(batches)
    assert [len(batch) for batch in batches] == [7000] * 21 + [3000]
    assert np.array_equal(np.sort(order), np.arange(rows))
    assert abs(np.corrcoef(order, np.arange(rows))[0, 1]) < 0.02
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.02


def test_any_row_of_a_few_is_as_likely_to_come_first(uri):
    dataset = pilum.write_dataset(orders(5), uri)
    counts = np.bincount([shuffled(dataset, epoch=epoch)[0] for epoch in range(500)], minlength=5)
    assert counts.min() > 65


def test_a_shuffle_stays_on_its_version_and_computes_columns(dataset):
    wanted = [2 * row for row in ids(dataset, None)]
    batches = dataset.shuffled_batches(1 << 40, {"twice": "id * 2"})
    dataset.delete("true")
    assert [sorted(batch["twice"].to_pylist()) for batch in batches] == [wanted]


@pytest.mark.parametrize(
    "wrong", [{"batch_size": 0}, {"num_shards": 0}, {"shard": 1}, {"shard": -1}, {"seed": -1}, {"filter": "amont > 1"}]
)
def test_a_wrong_argument_is_refused_at_the_call(uri, wrong):
    dataset = pilum.write_dataset(orders(3), uri)
    with pytest.raises(pilum.InvalidInputError):
        dataset.shuffled_batches(**{"batch_size": 2, **wrong})


def test_a_sample_with_a_seed_repeats(dataset):
    sample = dataset.sample(50, seed=1)
    chosen = set(sample["id"].to_pylist())
    assert len(chosen) == 50 and chosen <= set(ids(dataset, None))
    assert dataset.sample(50, seed=1) == sample != dataset.sample(50, seed=2)
    assert dataset.sample(50, randomize_order=False, seed=1) == sample.sort_by("id")
    assert dataset.sample(50) != dataset.sample(50)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": {"twice": "id * 2"}, "filter": "code < $n", "params": {"n": 99}},
        {"filter": pc.field("id") > 900, "limit": 5, "offset": 2},
        {"order_by": [{"column_name": "code", "ascending": False}], "limit": 3},
        {"row_ranges": rows_of([1, 2, 50]), "batch_size": 2},
    ],
)
def test_a_pickled_scanner_keeps_its_options_and_its_version(dataset, options):
    scanner = dataset.scanner(**options)
    wanted = scanner.to_table()
    dataset.delete("true")
    assert pickle.loads(pickle.dumps(scanner)).to_table() == wanted


def test_a_pickled_scanner_is_not_changed_by_later_changes_to_its_arguments(dataset):
    columns, params = ["id"], {"keys": [1, 2]}
    scanner = dataset.scanner(columns, "id IN ($keys)", params=params)
    columns.append("code")
    params["keys"].append(3)
    assert pickle.loads(pickle.dumps(scanner)).to_table() == scanner.to_table()


def test_a_pickled_scanner_of_a_fresh_handle_has_the_files_that_were_not_synced(lake, uri):
    put(lake / "a.parquet", {"id": [1]})
    pilum.adopt(lake, uri)
    put(lake / "b.parquet", {"id": [2]})
    scanner = pilum.dataset(uri, fresh=True).scanner()
    assert pickle.loads(pickle.dumps(scanner)).to_table()["id"].to_pylist() == [1, 2]


@pytest.mark.parametrize("rows", [[], [0], [1, 2, 3, 1 << 40]])
def test_row_ranges_can_be_pickled(rows):
    assert pickle.loads(pickle.dumps(rows_of(rows))) == rows_of(rows)
