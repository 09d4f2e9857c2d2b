"""A training step in which no shape depends on the data and no value is read on the host."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ctrflow.modules.bags import PackedLists
from ctrflow.modules.embedding import EmbeddingModel, Lookup, embed_listed_rows
from ctrflow.training.dense_adam import DenseAdam
from ctrflow.training.device import Hardware
from ctrflow.training.examples import Examples
from ctrflow.training.sparse_adam import SparseAdam

FIXED_POINT_SCALE = 2.0**44
"""Gradients are rounded to multiples of 6e-14, whose float64 sums are exact up to 512. Exact sums
do not depend on the order of the atomic additions. Unlike int64, they keep NaN and cannot wrap."""
MAX_QUEUE_BYTES, MAX_QUEUE_STEPS = 1 << 26, 256
MIN_QUEUE_STEPS = 2


class Gathered(NamedTuple):
    """A batch, and the table's state at `rows`, which are `lookup.list_rows()`."""

    lookup: Lookup
    targets: Tensor
    example_weights: Tensor | None
    rows: Tensor
    weight: Tensor
    moment: Tensor
    learning_rate: Tensor


class Stages(NamedTuple):
    """The parts of a step that `torch.compile` can fuse."""

    gather_batch: Callable[[int], Gathered]
    compute_loss: Callable[[Gathered, Tensor], Tensor]
    update_table: Callable[[Gathered, Tensor, Tensor], None]


class StaticStep:
    """Reads batches and learning rates from a queue on the device, so that a call has no input.

    Rows are not deduplicated. Every occurrence of a row receives the row's whole gradient, and
    computes and writes the same update.
    """

    def __init__(
        self,
        model: EmbeddingModel,
        optimizer: DenseAdam,
        table_optimizer: SparseAdam,
        hardware: Hardware,
        loss_sum: Tensor,
        template: Examples,
        batch_size: int,
    ) -> None:
        """`template` has the dtypes and row shapes of the examples."""
        self.model, self.optimizer, self.table_optimizer = model, optimizer, table_optimizer
        self.hardware, self.loss_sum, self.batch_size = hardware, loss_sum, batch_size
        capacity = MAX_QUEUE_BYTES // (batch_size * template.count_row_bytes())
        self.capacity = min(max(capacity, MIN_QUEUE_STEPS), MAX_QUEUE_STEPS)
        template = template.take_rows(slice(1)).pad_lists()
        self.queue = template.replace_arrays(
            [a.new_zeros(self.capacity * batch_size, *a.shape[1:]) for a in template.get_arrays()]
        )
        self.learning_rates = loss_sum.new_zeros(self.capacity, dtype=torch.float64)
        self.queue_index = loss_sum.new_zeros(1, dtype=torch.int64)
        self.row_slots = loss_sum.new_zeros(len(model.table.weight), dtype=torch.int32)
        self.stages = Stages(self._gather_batch, self._compute_loss, self._update_table)
        self.streams = torch.get_device_module(hardware.device)
        self.side_stream = self.streams.Stream()

    def fill_queue(self, examples: Examples, indices: Tensor, learning_rates: list[float]) -> None:
        """Queue up to `capacity` batches, of which the last may be partial."""
        for source, target in zip(examples.get_arrays(), self.queue.get_arrays(), strict=True):
            if isinstance(source, PackedLists):
                target[: len(indices)] = source[indices].pad_rows()
            else:
                torch.index_select(source, 0, indices, out=target[: len(indices)])
        values = torch.tensor(learning_rates, dtype=torch.float64, device="cpu")
        self.learning_rates[: len(values)].copy_(values, non_blocking=True)
        self.queue_index.zero_()

    def run_step(self, example_count: int | None = None, stages: Stages | None = None) -> None:
        """Train on the next queued batch, which by default is a full one."""
        stages = stages or self.stages
        with torch.no_grad():
            batch = stages.gather_batch(example_count or self.batch_size)
        weight = batch.weight.detach().requires_grad_()
        loss = stages.compute_loss(batch, weight)
        gradients, (row_gradients,) = self.optimizer.compute_gradients(loss, [weight])
        # The dense update occupies few multiprocessors, so it runs beside the table's.
        stream = self.streams.current_stream()
        self.side_stream.wait_stream(stream)
        with self.streams.stream(self.side_stream):
            self.optimizer.apply_gradients(gradients, batch.learning_rate.float())
        with torch.no_grad():
            stages.update_table(batch, row_gradients, loss.detach())
        stream.wait_stream(self.side_stream)

    def _gather_batch(self, example_count: int) -> Gathered:
        offsets = torch.arange(example_count, device=self.hardware.device)
        batch = self.queue.select_rows(offsets.add(self.queue_index, alpha=self.batch_size))
        learning_rate = self.learning_rates.index_select(0, self.queue_index).squeeze(0)
        lookup = self.model.create_lookup(*batch.features)
        rows = lookup.list_rows()
        weight, moment = self.table_optimizer.read_rows(rows)
        self.table_optimizer.advance_clock(learning_rate)
        # One occurrence of each row wins this race, and its index is where the row's gradient is
        # summed. The sum does not depend on which.
        slots = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
        self.row_slots.index_copy_(0, rows, slots)
        return Gathered(lookup, batch.targets, batch.weights, rows, weight, moment, learning_rate)

    def _compute_loss(self, batch: Gathered, weight: Tensor) -> Tensor:
        embedded = embed_listed_rows(batch.lookup, weight)
        with self.hardware.create_autocast():
            return self.model.compute_loss(embedded, batch.targets, batch.example_weights)

    def _update_table(self, batch: Gathered, row_gradients: Tensor, loss: Tensor) -> None:
        slots = self.row_slots.index_select(0, batch.rows)
        quantized = (row_gradients * FIXED_POINT_SCALE).round_().double()
        sums = torch.zeros_like(quantized).index_add_(0, slots, quantized)
        gradient = sums.float().index_select(0, slots).div_(FIXED_POINT_SCALE)
        self.table_optimizer.update_rows(
            batch.rows, batch.weight, batch.moment, gradient, batch.learning_rate
        )
        self.loss_sum.add_(loss, alpha=len(batch.targets))
        self.queue_index.add_(1)
