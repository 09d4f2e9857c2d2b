"""The training loop, with weight averaging, early stopping and checkpoints."""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

import torch
from torch import Tensor, nn

from ctrflow.concurrency import prefetch_items
from ctrflow.config.training import (
    TrainConfig,
    TrainingPlan,
    ValidationRecord,
    count_stalled_validations,
    estimate_epoch_count,
)
from ctrflow.errors import TrainingError
from ctrflow.progress import report_progress
from ctrflow.resource_limits import configure_allocator
from ctrflow.training import distributed
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.datasets import Dataset, DiskDataset, MemoryDataset, ShuffleBuffer
from ctrflow.training.dense_adam import DenseAdam
from ctrflow.training.device import Hardware
from ctrflow.training.examples import Examples

PROGRESS_INTERVAL_SECONDS = 0.25
FINITE_CHECK_INTERVAL_STEPS = 256
SNAPSHOTS_PER_EPOCH, SINGLE_EPOCH_SNAPSHOTS = 8, 32

Validate = Callable[[nn.Module], tuple[float, float]]
"""Returns a model's validation loss, and the score to maximise."""


class Trainer[Model: nn.Module]:
    """Runs epochs over shuffled batches of the training examples.

    The validated and saved weights are an average of snapshots, in which the nth has weight n.
    That removes the noise of the steps as a decaying learning rate would, but at any step, so the
    validation rows alone decide how long to train.

    During training, the model is called with a batch of `Examples` and returns their mean loss.
    No parameter or optimizer state is ever reallocated, as a CUDA graph holds their addresses.
    """

    def __init__(
        self,
        model: Model,
        dataset: Examples | Dataset,
        config: TrainConfig,
        hardware: Hardware,
    ) -> None:
        self.model, self.config, self.hardware = model, config, hardware
        self.dataset = MemoryDataset(dataset) if isinstance(dataset, Examples) else dataset
        configure_allocator()
        self.plan = self.resolve_plan()
        self.batch_sizes = [
            min(self.plan.batch_size, row_count - start)
            for row_count in self.dataset.buffer_sizes
            for start in range(0, row_count, self.plan.batch_size)
        ]
        self.step_count, self.steps_per_epoch = 0, len(self.batch_sizes)
        self.total_steps = self.plan.max_epochs * self.steps_per_epoch
        expected_epochs = estimate_epoch_count(sum(self.dataset.buffer_sizes))
        if config.max_epochs != "auto":
            expected_epochs = self.plan.max_epochs
        self.expected_steps = expected_epochs * self.steps_per_epoch
        self.checkpoint_time = time.monotonic()
        self.optimizer = DenseAdam(model.parameters(), config.weight_decay)
        self.averages = [parameter.detach().clone() for parameter in self.optimizer.parameters]
        self.loss_sum = torch.zeros(1, dtype=torch.float64, device=hardware.device)
        """Over the examples since the last validation."""
        self.snapshot_count = 0
        self.history: list[ValidationRecord] = []
        self.best_weights: dict[str, Tensor] = {}
        # A separate generator gives every model of one seed the same batches.
        self.shuffle_state = torch.Generator().manual_seed(config.seed).get_state()
        """At the start of the epoch of the last step."""

    def resolve_plan(self) -> TrainingPlan:
        return self.config.resolve_plan(sum(self.dataset.buffer_sizes))

    def describe_step(self) -> dict[str, str]:
        """Return what the terminal and MLflow show about how the steps run."""
        return {} if self.hardware.device.type == "cpu" else {"step": "eager"}

    def fit(
        self,
        validate: Validate,
        on_validation: Callable[[ValidationRecord], None] = lambda record: None,
        checkpoint: Checkpoint | None = None,
    ) -> list[ValidationRecord]:
        """Train until the validation score stalls, and load the best weights into the model."""
        self.resume_from(checkpoint)
        for record in self.history:
            on_validation(record)
        for record in self.train_and_validate(validate, checkpoint):
            on_validation(record)
        self.load_best_weights()
        return self.history

    def resume_from(self, checkpoint: Checkpoint | None) -> None:
        if state := checkpoint and checkpoint.load():
            self.load_state(*state)
            report_progress(f"resuming at epoch {self.history[-1].epoch:g}", is_logged=True)

    def train_and_validate(
        self, validate: Validate, checkpoint: Checkpoint | None, max_count: float = math.inf
    ) -> Iterator[ValidationRecord]:
        """Yield new records until the score stalls, or `history` has `max_count` of them.

        A later call continues exactly where this one ended.
        """
        with closing(self.train_intervals()) as intervals:
            while len(self.history) < max_count and (
                count_stalled_validations(self.history, self.config.min_gain) < self.config.patience
            ):
                started = time.perf_counter()
                if (train_loss := next(intervals, None)) is None:
                    break
                self._validate_averages(validate, train_loss, time.perf_counter() - started)
                is_due = time.monotonic() - self.checkpoint_time >= self.config.checkpoint_seconds
                if checkpoint and is_due and distributed.get_rank() == 0:
                    checkpoint.save(*self.get_state())
                    self.checkpoint_time = time.monotonic()
                yield self.history[-1]

    def load_best_weights(self) -> None:
        """End the training: this overwrites the weights that further steps would continue from."""
        self.model.load_state_dict(self.best_weights)
        self.model.eval()

    def describe_exhausted_limit(self) -> str | None:
        """Return the setting that ended the training while the score still improved, if any."""
        stalled_count = count_stalled_validations(self.history, self.config.min_gain)
        is_exhausted = self.step_count == self.total_steps and not stalled_count
        return f"train.max_epochs={self.plan.max_epochs}" if is_exhausted else None

    def train_intervals(self) -> Generator[float]:
        """Train, and whenever a validation is due yield the mean loss since the previous one."""
        validation_steps = self._space_steps(self.plan.checks_per_epoch)
        snapshot_steps = self._select_snapshot_steps(validation_steps)
        example_count, next_report = 0, 0.0
        with closing(self.train_steps()) as steps:
            for _ in steps:
                epoch, batch_index = divmod(self.step_count - 1, self.steps_per_epoch)
                example_count += self.batch_sizes[batch_index]
                is_validation_due = batch_index in validation_steps
                # Reading the loss synchronizes with a GPU, so it is not checked at every step.
                if is_validation_due or self.step_count % FINITE_CHECK_INTERVAL_STEPS == 0:
                    self._require_finite(self.loss_sum.item(), "training")
                if time.perf_counter() > next_report:
                    fraction = self.step_count / self.expected_steps
                    report_progress(f"epoch {epoch + 1}", fraction if fraction <= 1 else None)
                    next_report = time.perf_counter() + PROGRESS_INTERVAL_SECONDS
                if batch_index in snapshot_steps:
                    self.snapshot_count += 1
                    self.update_averages(2 / (self.snapshot_count + 1))
                elif is_validation_due:
                    self.update_averages(1.0)
                if is_validation_due:
                    mean_loss = self.loss_sum.item() / example_count
                    self.loss_sum.zero_()
                    yield mean_loss
                    example_count = 0

    def train_steps(self) -> Generator[None]:
        """Run the remaining steps of all epochs, and yield after each."""
        self.model.train()
        # A checkpoint belongs to the epoch of its last step, even if that step ended the epoch.
        first_epoch = max(self.step_count - 1, 0) // self.steps_per_epoch
        skipped_steps = self.step_count - first_epoch * self.steps_per_epoch
        batch_size = self.plan.batch_size
        buffers = self._shuffle_epochs(first_epoch)
        # A thread starts a second OpenMP pool, which slows a CPU's steps, so only I/O repays it.
        if self.hardware.device.type == "cuda" or isinstance(self.dataset, DiskDataset):
            buffers = prefetch_items(buffers)
        with closing(buffers):
            for self.shuffle_state, buffer in buffers:
                if len(order := buffer.order[skipped_steps * batch_size :]):
                    remaining = buffer._replace(order=order).move_to(self.hardware.device)
                    for _ in self.train_batches(*remaining):
                        self.step_count += 1
                        yield
                skipped_steps = max(skipped_steps - math.ceil(len(buffer.order) / batch_size), 0)

    def train_batches(self, examples: Examples, order: Tensor) -> Iterator[None]:
        """For each batch of `order`: take a step, add its loss to `loss_sum`, and yield."""
        for indices in order.split(self.plan.batch_size):
            with self.hardware.create_autocast():
                loss = self.model(examples.take_rows(indices))
            gradients, _ = self.optimizer.compute_gradients(loss)
            self.optimizer.apply_gradients(gradients, self.get_learning_rate(self.step_count))
            self.loss_sum.add_(loss.detach(), alpha=len(indices))
            yield

    @torch.no_grad()
    def update_averages(self, fraction: float) -> None:
        """Interpolate the averages towards the current weights by `fraction`."""
        for average, parameter in zip(self.averages, self.optimizer.parameters, strict=True):
            average.lerp_(parameter, fraction)

    def get_learning_rate(self, step_index: int) -> float:
        learning_rate = self.plan.learning_rate
        if self.config.schedule == "cosine":
            learning_rate *= (1 + math.cos(math.pi * step_index / self.total_steps)) / 2
        warm_up_steps = self.config.warm_up * self.steps_per_epoch
        return learning_rate * (step_index + 1) / max(warm_up_steps, step_index + 1)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return all that later steps depend on. It is complete only just after a validation."""
        tensors = {f"best/{name}": tensor for name, tensor in self.best_weights.items()}
        tensors |= {f"live/{i}": tensor for i, tensor in enumerate(self.get_state_tensors())}
        tensors["shuffler"] = self.shuffle_state
        tensors[f"random/{self.hardware.device.type}"] = self.hardware.get_generator().get_state()
        history = [record.model_dump() for record in self.history]
        counts = {"steps": self.step_count, "snapshots": self.snapshot_count}
        return tensors, counts | {"history": history}

    def load_state(self, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
        for index, tensor in enumerate(self.get_state_tensors()):
            tensor.copy_(tensors[f"live/{index}"])
        self.best_weights = {
            name: tensors[f"best/{name}"].clone() for name in self.model.state_dict()
        }
        self.shuffle_state = tensors["shuffler"].clone()
        if (name := f"random/{self.hardware.device.type}") in tensors:
            self.hardware.get_generator().set_state(tensors[name])
        self.step_count, self.snapshot_count = metadata["steps"], metadata["snapshots"]
        self.history = [ValidationRecord(**record) for record in metadata["history"]]

    def get_state_tensors(self) -> list[Tensor]:
        """Return the tensors that training updates in place."""
        weights = self.model.state_dict().values()
        return [*weights, *self.averages, *self.optimizer.get_state_tensors()]

    def _shuffle_epochs(self, first_epoch: int) -> Generator[tuple[Tensor, ShuffleBuffer]]:
        """Yield each buffer, with the generator's state at the start of its epoch."""
        generator = torch.Generator().set_state(self.shuffle_state)
        for _ in range(first_epoch, self.plan.max_epochs):
            state, buffers = generator.get_state(), self.dataset.shuffle_epoch(generator)
            if self.hardware.device.type == "cuda":
                buffers = map(ShuffleBuffer.pin_memory, buffers)
            yield from zip(itertools.repeat(state), buffers)

    def _validate_averages(self, validate: Validate, train_loss: float, seconds: float) -> None:
        self._swap_averages()
        with self.hardware.create_autocast():
            val_loss, score = distributed.broadcast_values(
                validate(self.model.eval()), self.hardware.device
            )
        self._require_finite(val_loss, "validation")
        if all(score > record.val_score for record in self.history):
            self.best_weights.clear()
            self.best_weights |= {name: t.clone() for name, t in self.model.state_dict().items()}
        self._swap_averages()
        self.model.train()
        epoch = round(self.step_count / self.steps_per_epoch, 3)
        losses = {"train_loss": train_loss, "val_loss": val_loss}
        self.history.append(
            ValidationRecord(epoch=epoch, val_score=score, seconds=seconds, **losses)
        )

    def _select_snapshot_steps(self, validation_steps: set[int]) -> set[int]:
        """Return the batch indices after which the weights are added to the average."""
        if not self.config.average:
            return set()
        if self.plan.max_epochs > 1:
            return validation_steps | self._space_steps(SNAPSHOTS_PER_EPOCH)
        # The first half of the only epoch is far from converged, and would bias the average.
        steps = validation_steps | self._space_steps(SINGLE_EPOCH_SNAPSHOTS)
        return {index for index in steps if index >= self.steps_per_epoch / 2}

    def _space_steps(self, count: int) -> set[int]:
        """Return `count` evenly spaced batch indices of an epoch, including the last."""
        return {math.ceil(part * self.steps_per_epoch / count) - 1 for part in range(1, count + 1)}

    @torch.no_grad()
    def _swap_averages(self) -> None:
        for average, parameter in zip(self.averages, self.optimizer.parameters, strict=True):
            current = parameter.clone()
            parameter.copy_(average)
            average.copy_(current)

    def _require_finite(self, loss: float, stage: str) -> None:
        if not math.isfinite(loss):
            raise TrainingError(
                f"the {stage} loss became {'NaN' if math.isnan(loss) else 'infinite'}; "
                f"reduce train.learning_rate (currently {self.plan.learning_rate:g})"
            )
