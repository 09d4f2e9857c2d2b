"""The training loop for a model with one large embedding table."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from ctrflow.config.training import TrainConfig, TrainingPlan
from ctrflow.modules.embedding import Embedded, EmbeddingModel, IndexedBatch, embed_listed_rows
from ctrflow.training import distributed
from ctrflow.training.datasets import Dataset
from ctrflow.training.device import Hardware
from ctrflow.training.examples import Examples
from ctrflow.training.sparse_adam import SparseAdam
from ctrflow.training.static_step import MIN_QUEUE_STEPS, StaticStep
from ctrflow.training.step_replay import Replay, select_replay
from ctrflow.training.trainer import Trainer

SORT_BATCH_SIZE = {"cpu": 1 << 12, "cuda": 1 << 19}
"""Examples per sort: cache-sized on a CPU, and on a GPU enough to hide the synchronization."""


class EmbeddingTrainer(Trainer[EmbeddingModel]):
    """Updates only the table rows that a batch reads."""

    def __init__(
        self,
        model: EmbeddingModel,
        dataset: Examples | Dataset,
        config: TrainConfig,
        hardware: Hardware,
    ) -> None:
        super().__init__(model, dataset, config, hardware)
        rate, table_rate = self.plan.learning_rate, config.table_learning_rate
        self.table_learning_rate = rate if table_rate == "auto" else table_rate
        self.table_optimizer = SparseAdam(
            model.table.weight,
            self.plan.table_l2,
            config.weight_decay,
            self.table_learning_rate / rate,
        )

    def resolve_plan(self) -> TrainingPlan:
        embedded = self.model.table(self.model.create_lookup(*self.dataset.read_head(1).features))
        return self.config.resolve_plan(
            sum(self.dataset.buffer_sizes), field_count=embedded.vectors.shape[1]
        )

    def get_state_tensors(self) -> list[Tensor]:
        return [*super().get_state_tensors(), *self.table_optimizer.get_state_tensors()]

    def update_averages(self, fraction: float) -> None:
        super().update_averages(fraction)
        # The optimizer updates a copy, so the model's table holds the average.
        self.table_optimizer.flush_weights(fraction)


class SparseTrainer(EmbeddingTrainer):
    """Deduplicates each batch's rows, which is fastest on a CPU.

    With several processes, each keeps the whole table and runs the network on a slice of a batch.
    """

    def describe_step(self) -> dict[str, str]:
        return {} if self.hardware.device.type == "cpu" else {"step": "sparse"}

    def train_batches(self, examples: Examples, order: Tensor) -> Iterator[None]:
        size, table = self.plan.batch_size, self.model.table
        if self.model.create_lookup(*examples.take_rows(slice(1)).features).bags:
            for indices in order.split(size):
                self._run_listed_step(examples.select_rows(indices))
                yield
            return
        for indices in order.split(max(SORT_BATCH_SIZE[order.device.type] // size, 1) * size):
            chunk = examples.select_rows(indices)
            for index, batch in enumerate(
                table.index_batches(self.model.create_lookup(*chunk.features), size)
            ):
                self._run_indexed_step(
                    batch, chunk.take_rows(slice(index * size, (index + 1) * size))
                )
                yield

    def _run_indexed_step(self, batch: IndexedBatch, examples: Examples) -> None:
        table, (weight, moment) = self.model.table, self.table_optimizer.read_rows(batch.rows)
        leaves = [tensor.requires_grad_() for tensor in table(batch.lookup, weight)[:2]]
        local_slice, fraction = self._select_local_rows(len(examples.targets))
        vectors, first_order = leaves
        if fraction != 1:
            vectors, first_order = vectors[local_slice], first_order[local_slice]
        local_examples = examples if fraction == 1 else examples.take_rows(local_slice)
        loss, gradients = self._update_network(
            Embedded(vectors, first_order), local_examples, fraction, leaves
        )
        gradient = table.compute_row_gradients(batch, Embedded(gradients[0], gradients[1]))
        self._update_table(batch.rows, weight, moment, gradient, loss, len(examples.targets))

    def _run_listed_step(self, examples: Examples) -> None:
        """The step for list-valued fields, in which autograd also differentiates the lookup."""
        lookup = self.model.create_lookup(*examples.features)
        rows, indices = lookup.list_rows().unique(return_inverse=True)
        local_slice, fraction = self._select_local_rows(len(examples.targets))
        local_examples = examples.take_rows(local_slice)
        if distributed.get_world_size() > 1:
            lookup = self.model.create_lookup(*local_examples.features)
            indices = torch.searchsorted(rows, lookup.list_rows())
        weight, moment = self.table_optimizer.read_rows(rows)
        leaf = weight.detach().requires_grad_()
        # Both have a deterministic gradient on their device, where each is the faster one.
        values = leaf.index_select(0, indices) if leaf.is_cpu else embedding(indices, leaf)
        loss, (gradient,) = self._update_network(
            embed_listed_rows(lookup, values), local_examples, fraction, [leaf]
        )
        self._update_table(rows, weight, moment, gradient, loss, len(examples.targets))

    def _select_local_rows(self, row_count: int) -> tuple[slice, float]:
        """Return this process's rows of a batch, and the weight of their loss."""
        if distributed.get_world_size() == 1:
            return slice(None), 1
        # Dropout then differs by process, and a checkpoint needs no generator state for each.
        seed_offset = self.step_count * distributed.get_world_size() + distributed.get_rank()
        self.hardware.get_generator().manual_seed(self.config.seed * 2654435761 + seed_offset)
        return distributed.get_local_slice(row_count)

    def _update_network(
        self, embedded: Embedded, examples: Examples, fraction: float, leaves: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Return this process's term of the loss, and its gradients with respect to `leaves`."""
        with self.hardware.create_autocast():
            loss = self.model.compute_loss(embedded, examples.targets, examples.weights)
        loss = loss if fraction == 1 else fraction * loss
        gradients, leaf_gradients = self.optimizer.compute_gradients(loss, leaves)
        learning_rate = self.get_learning_rate(self.step_count)
        self.optimizer.apply_gradients(distributed.all_reduce_sum(gradients), learning_rate)
        return loss.detach(), leaf_gradients

    def _update_table(
        self,
        rows: Tensor,
        weight: Tensor,
        moment: Tensor,
        gradient: Tensor,
        loss: Tensor,
        example_count: int,
    ) -> None:
        learning_rate = self.get_learning_rate(self.step_count)
        gradient, loss = distributed.all_reduce_sum([gradient, loss])
        self.table_optimizer.advance_clock(learning_rate)
        self.table_optimizer.update_rows(rows, weight, moment, gradient, learning_rate)
        self.loss_sum.add_(loss, alpha=example_count)


class StaticTrainer(EmbeddingTrainer):
    """Replays a static step for each full batch, and runs it eagerly for a partial one."""

    def __init__(
        self,
        model: EmbeddingModel,
        dataset: Examples | Dataset,
        config: TrainConfig,
        hardware: Hardware,
    ) -> None:
        super().__init__(model, dataset, config, hardware)
        size, optimizers = max(self.batch_sizes), (self.optimizer, self.table_optimizer)
        head = self.dataset.read_head(MIN_QUEUE_STEPS * size)
        self.step = StaticStep(model.train(), *optimizers, hardware, self.loss_sum, head, size)
        self.replay = Replay("static", self.step.run_step)
        if config.step != "static":
            indices = torch.arange(MIN_QUEUE_STEPS * size, device=hardware.device)
            # Distinct learning rates, so that the comparison detects a frozen one.
            learning_rates = [self.get_learning_rate(0) * 4**i for i in range(MIN_QUEUE_STEPS)]
            self.step.fill_queue(head, indices % len(head.targets), learning_rates)
            mode = None if config.step == "auto" else config.step
            self.replay = select_replay(self.step, mode, self.expected_steps)

    def describe_step(self) -> dict[str, str]:
        reason = self.replay.fallback_reason
        return {"step": self.replay.mode} | ({"step_fallback": reason} if reason else {})

    def train_batches(self, examples: Examples, order: Tensor) -> Iterator[None]:
        size = self.step.batch_size
        for indices in order.split(self.step.capacity * size):
            full_count, remainder = divmod(len(indices), size)
            steps = range(self.step_count, self.step_count + full_count + bool(remainder))
            self.step.fill_queue(examples, indices, list(map(self.get_learning_rate, steps)))
            for _ in range(full_count):
                self.replay.run_step()
                yield
            if remainder:
                self.step.run_step(remainder)
                yield


def create_embedding_trainer(
    model: EmbeddingModel, dataset: Examples | Dataset, config: TrainConfig, hardware: Hardware
) -> EmbeddingTrainer:
    """By default, one GPU trains with the static step, and CPUs or several GPUs with the sparse."""
    is_sparse = config.step == "sparse"
    if config.step == "auto":
        is_sparse = hardware.device.type == "cpu" or distributed.get_world_size() > 1
    return (SparseTrainer if is_sparse else StaticTrainer)(model, dataset, config, hardware)
