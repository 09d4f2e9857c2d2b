import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kstest

from ctrflow.arrays import PADDING
from ctrflow.modules.bags import PackedLists
from ctrflow.tasks.classification import memory_estimate
from ctrflow.tasks.classification.training import train_variant
from ctrflow.training import datasets
from ctrflow.training.datasets import DiskDataset
from ctrflow.training.device import CPU
from ctrflow.training.examples import Examples
from tests.support.steps import (
    encode_frame,
    make_small_variant,
)


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(memory_estimate, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 1 << 13)
    monkeypatch.setattr(datasets, "BLOCKS_PER_BUFFER", 8)


def shuffle_sorted_rows(rows, part_rows):
    numbers = torch.arange(rows, dtype=torch.int32)
    examples = Examples((numbers[:, None].repeat(1, 2),), numbers.float(), 2 * numbers.float())
    parts = (
        examples.take_rows(slice(start, start + part_rows)) for start in range(0, rows, part_rows)
    )
    with tempfile.TemporaryFile() as file:
        dataset, generator = (
            DiskDataset(parts, rows, 0, file, CPU),
            torch.Generator().manual_seed(0),
        )
        return dataset.buffer_sizes, [
            [source.take_rows(order) for source, order in dataset.shuffle_epoch(generator)]
            for _ in range(2)
        ]


@pytest.mark.parametrize("rows", [1, 512, 4096, 30_001])
def test_disk_epoch_has_each_row_once_for_any_part_size(small_buffers, rows):
    (sizes, epochs), (_, repeated) = (shuffle_sorted_rows(rows, size) for size in (999, rows))
    torch.testing.assert_close(epochs, repeated, rtol=0, atol=0)
    for buffers in epochs:
        assert [len(buffer.targets) for buffer in buffers] == sizes
        (codes,), targets, weights = Examples.concatenate_parts(buffers, rows, CPU)
        assert targets.sort().values.tolist() == list(range(rows))
        assert codes[:, 1].tolist() == targets.tolist() == (weights / 2).tolist()


def test_lists_stay_with_their_rows_on_disk(small_buffers):
    numbers = torch.arange(3000, dtype=torch.int32)[:, None]
    codes = (numbers + torch.arange(5)).masked_fill(torch.arange(5) > numbers % 5, PADDING).int()
    examples = Examples((numbers, PackedLists.from_padded(codes)), numbers[:, 0].float())
    parts = (examples.take_rows(slice(start, start + 999)) for start in range(0, 3000, 999))
    with tempfile.TemporaryFile() as file:
        buffers = DiskDataset(parts, 3000, 0, file, CPU).shuffle_epoch(torch.Generator())
        shuffled = [source.take_rows(order) for source, order in buffers]
    (_, lists), targets, _ = Examples.concatenate_parts(shuffled, 3000, CPU)
    assert torch.equal(lists[targets.argsort()].pad_rows(), codes)


def test_shuffle_buffers_are_uniform_samples_that_differ_by_epoch(small_buffers):
    _, (first, second) = shuffle_sorted_rows(30_001, 999)
    for buffer in first:
        assert kstest(buffer.targets.numpy() / 30_001, "uniform").pvalue > 1e-3
    assert np.isin(first[0].targets, second[0].targets).mean() < 0.6


def test_label_sorted_file_trains_equally_well_from_disk(tmp_path, request):
    rng = np.random.default_rng(0)
    ids, tags = rng.integers(40, size=(2, 20_000))
    clicks = rng.logistic(size=len(ids)) < rng.standard_normal(40)[ids] - 1
    frame = pd.DataFrame({"label": clicks, "id": ids, "w": 1 + ids % 2})
    frame["tags"] = ["|".join("abc"[: tag % 4]) for tag in tags]
    columns = {"categorical": ["id"], "multi_valued": ["tags"], "weight": "w"}
    encoded = encode_frame(frame.sort_values("label"), tmp_path, **columns)

    def compute_validation_losses():
        variant = make_small_variant(
            "fm", max_epochs=3, batch_size=100, average=False, learning_rate=0.01
        )
        return [record.val_loss for record in train_variant(encoded, variant)[1].training.history]

    in_memory = compute_validation_losses()
    request.getfixturevalue("small_buffers")
    assert in_memory != compute_validation_losses() == pytest.approx(in_memory, abs=0.005)
