import pytest
import torch

from ctrflow.arrays import PADDING
from ctrflow.modules.bags import Bag, PackedLists


def generate_lists(seed):
    generator = torch.Generator().manual_seed(seed)
    codes = torch.randint(50, (23, 6), generator=generator, dtype=torch.int32)
    is_padding = torch.arange(6) > torch.randint(6, (23, 1), generator=generator)
    return codes.masked_fill(is_padding, PADDING), torch.randperm(23, generator=generator)[:9]


@pytest.mark.parametrize("seed", range(5))
def test_packed_lists_select_and_concatenate_as_the_padded_tensor_does(seed):
    codes, rows = generate_lists(seed)
    lists = PackedLists.from_padded(codes)
    assert len(lists.values) == (codes != PADDING).sum()
    assert torch.equal(lists[rows][2:7].pad_rows(), codes[rows][2:7])
    concatenated = PackedLists.concatenate_parts([lists[rows], *lists.split(10)])
    assert torch.equal(concatenated.pad_rows(), torch.cat([codes[rows], codes]))


@pytest.mark.parametrize("is_packed", [False, True])
def test_bag_counts_the_later_entries_of_each_list(is_packed):
    codes, rows = generate_lists(0)
    bag = Bag.from_lists(PackedLists.from_padded(codes)[rows] if is_packed else codes[rows])
    lengths = (codes[rows] != PADDING).sum(1).tolist()
    expected = [length - 1 - index for length in lengths for index in range(length)]
    assert bag.count_later_entries()[bag.weights > 0].tolist() == expected
    assert bag.ids.numel() == (sum(lengths) if is_packed else codes[rows].numel())
