import pytest
import torch
from torch.testing import assert_close

from ctrflow.arrays import PADDING
from ctrflow.modules.bags import Bag, PackedLists
from ctrflow.modules.embedding import Embedded, EmbeddingTable, Lookup


@pytest.mark.parametrize("batch_size", [1, 4, 11, 64])
def test_batches_and_row_gradients_equal_dense_autograd(batch_size):
    torch.manual_seed(batch_size)
    table = EmbeddingTable(row_count=30, embedding_dim=3)
    lookup = Lookup(torch.randn(2, 4, 11), torch.randint(8, 30, (11, 3), dtype=torch.int32))
    slices = zip(
        lookup.interpolation_weights.split(batch_size, 2), lookup.ids.split(batch_size), strict=True
    )
    for batch, (interpolation_weights, ids) in zip(
        table.index_batches(lookup, batch_size), slices, strict=True
    ):
        dense = table.weight.clone().requires_grad_()
        numeric = [
            sum(interpolation_weights[f, k, :, None] * dense[4 * f + k] for k in range(4))
            for f in range(2)
        ]
        fields = torch.cat([torch.stack(numeric, dim=1), dense[ids]], dim=1)
        expected = Embedded(fields[..., :3], fields[..., 3].sum(1))
        assert batch.rows.tolist() == [*range(8), *ids.unique().tolist()]
        assert_close(table(batch.lookup, table.weight[batch.rows]), expected)

        upstream = Embedded(*map(torch.randn_like, expected[:2]))
        (gradient,) = torch.autograd.grad(expected[:2], dense, upstream[:2])
        assert_close(table.compute_row_gradients(batch, upstream), gradient[batch.rows])


@pytest.mark.parametrize("is_packed", [False, True])
def test_bags_are_averaged_and_a_sequence_has_no_first_order_weight(is_packed):
    torch.manual_seed(0)
    table = EmbeddingTable(row_count=30, embedding_dim=3)
    ids, *lists = torch.randint(4, 30, (3, 11, 5), dtype=torch.int32)
    lists = [x.masked_fill(torch.arange(5) > torch.randint(5, (11, 1)), PADDING) for x in lists]
    bags = tuple(Bag.from_lists(PackedLists.from_padded(x) if is_packed else x) for x in lists)
    lookup = Lookup(torch.randn(1, 4, 11), ids[:, :1], bags, sequence_count=1)
    actual = table(lookup)
    for row in range(11):
        fields = [
            lookup.interpolation_weights[0, :, row] @ table.weight[:4],
            table.weight[ids[row, 0]],
        ]
        fields += [table.weight[x[row][x[row] != PADDING]].mean(0) for x in lists]
        assert_close(actual.vectors[row], torch.stack(fields)[:, :3])
        assert_close(actual.first_order[row], sum(fields[:3])[3])
    ((bag, vectors),) = actual.sequences
    assert_close(bag.average_entries(vectors), actual.vectors[:, 3])
