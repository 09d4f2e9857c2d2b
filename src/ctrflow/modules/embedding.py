"""One embedding table for all fields, read and differentiated only in the rows that a batch uses.

With T the table, a field's row vector is one of:

    numeric       sum_k interpolation_weights[field, k] T[knot k of the field]
    categorical   T[id]
    list-valued   mean_j T[id_j]

The numeric form is piecewise-linear encoding (Gorishniy et al., 2022). The last column of T is the
first-order weight of FM (Rendle, 2010), and is summed over the fields. A sequence reads the rows of
another field, and is left out of that sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from ctrflow.modules.bags import Bag

PARTITION_COUNTS = range(1, 33)


class Lookup(NamedTuple):
    """The table rows that examples read.

    The table starts with the knot rows of the numeric fields, field by field, and every batch
    reads all of them.
    """

    interpolation_weights: Tensor  # (numeric fields, knots, examples)
    ids: Tensor  # (examples, categorical fields), int32
    bags: tuple[Bag, ...] = ()
    sequence_count: int = 0
    """This many last bags are sequences."""

    @property
    def knot_row_count(self) -> int:
        return self.interpolation_weights.shape[0] * self.interpolation_weights.shape[1]

    def list_rows(self) -> Tensor:
        """Return the knot rows, then the row of every id and of every bag's entries."""
        knot_rows = torch.arange(self.knot_row_count, device=self.ids.device)
        ids = [self.ids, *(bag.ids for bag in self.bags)]
        return torch.cat([knot_rows, *(each.flatten().long() for each in ids)])


class EmbeddedSequence(NamedTuple):
    bag: Bag
    vectors: Tensor  # (*entry shape, size)


class Embedded(NamedTuple):
    vectors: Tensor  # (examples, fields, size): numeric fields first, and list-valued ones last
    first_order: Tensor  # (examples,)
    sequences: tuple[EmbeddedSequence, ...] = ()


def embed_listed_rows(lookup: Lookup, values: Tensor) -> Embedded:
    """Embed examples from the table's `values` at `lookup.list_rows()`. Differentiable."""
    numeric_count, knot_count, example_count = lookup.interpolation_weights.shape
    width = values.shape[1]
    knots, id_values, *bag_values = values.split(
        [lookup.knot_row_count, lookup.ids.numel(), *(bag.ids.numel() for bag in lookup.bags)]
    )
    # The knots' gradient is a sum over examples. Partitioning it gives a GPU parallel work.
    partitions = max(count for count in PARTITION_COUNTS if example_count % count == 0)
    weights = lookup.interpolation_weights.mT.unflatten(
        1, (partitions, example_count // partitions)
    )
    numeric = (weights @ knots.view(numeric_count, 1, knot_count, width)).flatten(1, 2)
    fields = torch.cat([numeric.transpose(0, 1), id_values.view(*lookup.ids.shape, width)], 1)
    entries = [
        each.view(*bag.ids.shape, width) for bag, each in zip(lookup.bags, bag_values, strict=True)
    ]
    return append_bags(fields, lookup.bags, entries, lookup.sequence_count)


def append_bags(
    fields: Tensor, bags: Sequence[Bag], entries: Sequence[Tensor], sequence_count: int
) -> Embedded:
    """`fields` has the table rows of the single-valued fields, and `entries` those of each bag."""
    pairs = list(zip(bags, entries, strict=True))
    if pairs:
        means = [bag.average_entries(rows)[:, None] for bag, rows in pairs]
        fields = torch.cat([fields, *means], 1)
    vectors, first_order = fields.split([fields.shape[2] - 1, 1], 2)
    if not sequence_count:
        return Embedded(vectors.contiguous(), first_order.sum((1, 2)))
    sequences = (EmbeddedSequence(bag, rows[..., :-1]) for bag, rows in pairs[-sequence_count:])
    first_order = first_order[:, :-sequence_count].sum((1, 2))
    return Embedded(vectors.contiguous(), first_order, tuple(sequences))


class IndexedBatch(NamedTuple):
    """A lookup without bags, indexed in both directions: from examples to rows, and back."""

    rows: Tensor  # the knot rows, then the distinct rows of the ids
    lookup: Lookup  # its ids are indices into `rows`
    order: Tensor  # positions in the flattened ids, grouped by row
    starts: Tensor  # the offset in `order` of each distinct row's group


class EmbeddingTable(nn.Module):
    """`weight` is (row_count, embedding_dim + 1): a vector and a first-order weight per row.

    It is a buffer: `SparseAdam` updates it, and autograd never sees the entire table.
    """

    weight: Tensor

    def __init__(self, row_count: int, embedding_dim: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(row_count, embedding_dim + 1).normal_(std=0.01))

    def forward(self, lookup: Lookup, values: Tensor | None = None) -> Embedded:
        """Embed examples from the table, or from the `values` gathered for an `IndexedBatch`."""
        values = self.weight if values is None else values
        if lookup.bags:
            with torch.autocast(values.device.type, enabled=False):
                return embed_listed_rows(lookup, values.index_select(0, lookup.list_rows()))
        interpolation_weights, ids = lookup[:2]
        numeric_count, knot_count, _ = interpolation_weights.shape
        knots = values[: lookup.knot_row_count]
        with torch.autocast(values.device.type, enabled=False):
            first_order = values.new_zeros(len(ids))
            if ids.shape[1]:
                # Summing entire rows, although one column is needed, loads them into the cache.
                first_order = embedding_bag(ids, values, mode="sum")[:, -1]
            first_order = first_order + knots[:, -1] @ interpolation_weights.flatten(0, 1)
            # Reading row 0 for the numeric fields and overwriting it avoids a concatenation.
            padded = nn.functional.pad(ids, (numeric_count, 0))
            vectors = values[:, :-1].index_select(0, padded.flatten()).unflatten(0, padded.shape)
            knot_vectors = knots[:, :-1].unflatten(0, (numeric_count, knot_count)).contiguous()
            numeric_vectors = vectors[:, :numeric_count].transpose(0, 1)
            torch.bmm(interpolation_weights.mT, knot_vectors, out=numeric_vectors)
            return Embedded(vectors, first_order)

    def compute_row_gradients(self, batch: IndexedBatch, gradient: Embedded) -> Tensor:
        """Backpropagate `gradient` through `forward`, to `batch.rows`."""
        interpolation_weights, ids = batch.lookup[:2]
        numeric_count, vectors = len(interpolation_weights), gradient.vectors
        result = vectors.new_empty(len(batch.rows), vectors.shape[2] + 1)
        knot_gradients, id_gradients = result.tensor_split([batch.lookup.knot_row_count])
        numeric_vectors = vectors[:, :numeric_count].transpose(0, 1)
        knot_gradients[:, :-1] = (interpolation_weights @ numeric_vectors).flatten(0, 1)
        knot_gradients[:, -1] = interpolation_weights.flatten(0, 1) @ gradient.first_order

        example_indices = batch.order // ids.shape[1]
        # In the flattened vectors, each example's numeric fields precede its ids.
        vector_indices = (batch.order + numeric_count).add_(example_indices, alpha=numeric_count)
        id_gradients[:, :-1] = embedding_bag(
            vector_indices, vectors.flatten(0, 1), batch.starts, mode="sum"
        )
        id_gradients[:, -1:] = embedding_bag(
            example_indices, gradient.first_order[:, None], batch.starts, mode="sum"
        )
        return result

    def index_batches(self, lookup: Lookup, batch_size: int) -> Iterator[IndexedBatch]:
        """Split `lookup` into batches, and deduplicate the rows of all of them with one sort."""
        example_count, id_count = lookup.ids.shape
        device, row_count = lookup.ids.device, len(self.weight)
        batch_count, ids_per_batch = -(-example_count // batch_size), batch_size * id_count
        # A key is `batch index * row_count + row`.
        dtype = torch.int32 if (batch_count + 1) * row_count < 2**31 else torch.int64
        batch_indices = torch.arange(example_count, dtype=dtype, device=device) // batch_size
        keys, order = (lookup.ids + batch_indices[:, None] * row_count).flatten().sort(stable=True)
        keys, key_indices, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        ids = lookup.ids.new_empty(len(order)).scatter_(0, order, key_indices.int())
        ids, order, starts = ids.view_as(lookup.ids), order.int(), (counts.cumsum(0) - counts).int()
        first_keys = torch.arange(batch_count + 1, dtype=dtype, device=device) * row_count
        key_bounds = torch.searchsorted(keys, first_keys).tolist()
        knot_rows = torch.arange(lookup.knot_row_count, device=device)
        for index in range(batch_count):
            key_slice = slice(key_bounds[index], key_bounds[index + 1])
            examples = slice(index * batch_size, (index + 1) * batch_size)
            id_offset = index * ids_per_batch
            yield IndexedBatch(
                rows=torch.cat([knot_rows, keys[key_slice] - index * row_count]),
                lookup=Lookup(
                    lookup.interpolation_weights[..., examples],
                    ids[examples] + (len(knot_rows) - key_slice.start),
                ),
                order=order[id_offset : id_offset + ids_per_batch] - id_offset,
                starts=starts[key_slice] - id_offset,
            )


class EmbeddingModel(nn.Module, ABC):
    """A network on top of one embedding table."""

    table: EmbeddingTable

    @abstractmethod
    def create_lookup(self, *features: Tensor) -> Lookup:
        """Return the table rows that the examples read."""

    @abstractmethod
    def compute_loss(self, embedded: Embedded, targets: Tensor, weights: Tensor | None) -> Tensor:
        """Return the mean loss of a batch."""
