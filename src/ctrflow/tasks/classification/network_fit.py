"""Fit an additive network: open its training rows, select its settings, and train it."""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter

import numpy as np
import torch

from ctrflow.artifacts.manifest import hash_json, read_summary
from ctrflow.config.training import estimate_epoch_count
from ctrflow.config.variant import format_setting_value
from ctrflow.data.io.partitions import read_columns
from ctrflow.data.schema import LABEL, WEIGHT, get_label_column
from ctrflow.errors import TrainingError
from ctrflow.progress import report_progress
from ctrflow.tasks.classification.adaptation import ADAPTED_KEYS, Settings, select_settings
from ctrflow.tasks.classification.config import DEFAULT_HIDDEN
from ctrflow.tasks.classification.dataset import read_examples
from ctrflow.tasks.classification.memory_estimate import fits_on_gpu, is_in_memory_dataset
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.base import FitContext, FitResult
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.tasks.classification.warm_start import WARM_START_SETTINGS, WarmStart
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.datasets import Dataset, DiskDataset, MemoryDataset, ResidentBlockDataset
from ctrflow.training.embedding_trainer import EmbeddingTrainer, create_embedding_trainer
from ctrflow.training.examples import Examples


class CandidateRuns:
    """Interleaves runs of one variant with different settings. Only one is in memory at a time.

    Each run gives exactly the result that it would give alone.
    """

    def __init__(
        self,
        context: FitContext,
        dataset: Dataset,
        swap_directory: str,
        warm_start: WarmStart | None,
    ) -> None:
        self._warm_start = warm_start
        self._context, self._dataset, self._swap_directory = context, dataset, swap_directory
        self._click_rate, *self._auxiliary_rates = _compute_label_rates(context)
        self._reported_count = 0
        self._scores: dict[str, list[float]] = {}
        self._start_run({})

    @property
    def run_count(self) -> int:
        return len(self._scores)

    def train_probe(self, settings: Settings, validation_count: int) -> list[float]:
        self.train_run(settings, validation_count, is_reported=not settings)
        return self._scores[hash_json(settings)][:validation_count]

    def train_run(self, settings: Settings, validation_count: float, is_reported: bool) -> None:
        """Continue the run with `settings`, which becomes that of `model` and `trainer`.

        A reported run passes on the records beyond those that earlier runs reported.
        """
        if settings != self._settings:
            if self.trainer.history:
                self._get_swap_file().save(*self.trainer.get_state())
            del self.trainer, self.model
            self._start_run(settings)
        history = self.trainer.history
        new_records = self.trainer.train_and_validate(
            self._context.validate, self._checkpoint, validation_count
        )
        while True:
            while is_reported and self._reported_count < len(history):
                self._reported_count += 1
                self._context.on_validation(history[self._reported_count - 1])
            if next(new_records, None) is None:
                break
        self._scores[hash_json(settings)] = [record.val_score for record in history]

    def _start_run(self, settings: Settings) -> None:
        context, self._settings = self._context, settings
        variant = context.variant.replace_settings(settings)
        torch.manual_seed(variant.train.seed)
        self.model = AdditiveModel(variant, context.fields, self._click_rate, self._auxiliary_rates)
        if self._warm_start:
            self._warm_start.initialize_model(self.model, context.logit_correction)
        row_count, field_count = sum(self._dataset.buffer_sizes), len(context.fields.names)
        config = variant.resolve_train_config(row_count, field_count)
        self.trainer: EmbeddingTrainer = create_embedding_trainer(
            self.model.to(context.hardware.device), self._dataset, config, context.hardware
        )
        self._checkpoint = context.checkpoint
        if context.checkpoint and settings:
            self._checkpoint = context.checkpoint.with_label(hash_json(settings)[:8])
        if state := self._get_swap_file().load():
            self.trainer.load_state(*state)
        else:
            self.trainer.resume_from(self._checkpoint)

    def _get_swap_file(self) -> Checkpoint:
        return Checkpoint(self._swap_directory, hash_json(self._settings))


def fit_network(context: FitContext) -> FitResult:
    """The `fit` function of every additive network."""
    variant = context.variant
    warm_start = WarmStart.find_for_variant(context.encoded_directory, variant)
    keys = [
        key
        for key in ADAPTED_KEYS
        if variant.spec.reads_setting(key)
        and attrgetter(key)(variant) == "auto"
        and key not in variant.varied
    ]
    network_settings: Settings = (
        {"network.hidden": DEFAULT_HIDDEN} if "network.hidden" in keys else {}
    )
    if warm_start:
        network_settings = dict.fromkeys(network_settings, warm_start.variant.network.hidden)
        train_settings = {
            k: v for k, v in WARM_START_SETTINGS.items() if attrgetter(k)(variant) == "auto"
        }
        context = replace(
            context, variant=variant.replace_settings(network_settings | train_settings)
        )
    with (
        _open_dataset(context) as dataset,
        tempfile.TemporaryDirectory(dir=context.scratch_directory) as swap_directory,
    ):
        start_time, settings = time.perf_counter(), {}
        runs = CandidateRuns(context, dataset, swap_directory, warm_start)
        plan, probe_epochs = runs.trainer.plan, estimate_epoch_count(sum(dataset.buffer_sizes))
        # Probes would multiply the cost of a run that `train.max_epochs` is meant to keep short.
        if plan.max_epochs > probe_epochs and not warm_start:
            checks_per_epoch = min(plan.checks_per_epoch, runs.trainer.steps_per_epoch)
            settings = select_settings(
                runs.train_probe, plan, keys, probe_epochs * checks_per_epoch
            )
        runs.train_run(settings, math.inf, is_reported=True)
    trainer = runs.trainer
    trainer.load_best_weights()
    hyperparameters = trainer.plan._asdict() | trainer.describe_step()
    hyperparameters["table_learning_rate"] = trainer.table_learning_rate
    hyperparameters["probes"] = runs.run_count - 1
    if variant.train.warm_start:
        hyperparameters["warm_start"] = warm_start.variant.name if warm_start else "none"
    if network_settings:
        network_settings |= {
            key: settings[key] for key in network_settings.keys() & settings.keys()
        }
        hyperparameters["hidden"] = format_setting_value(network_settings["network.hidden"])
    return FitResult(
        runs.model,
        time.perf_counter() - start_time,
        hyperparameters,
        trainer.history,
        trainer.describe_exhausted_limit(),
        variant.replace_settings(network_settings),
    )


def _compute_label_rates(context: FitContext) -> list[float]:
    """Raise TrainingError if a conditional model's auxiliary label occurs without the main one."""
    names, directory = context.fields.list_label_columns(), context.encoded_directory / "train"
    table = read_columns(directory, [*names, WEIGHT]).filter(context.train_mask)
    for name in context.fields.auxiliary_labels if context.variant.spec.is_conditional else ():
        if count := np.count_nonzero(np.greater(table[get_label_column(name)], table[LABEL])):
            raise TrainingError(
                f"{context.variant.model} needs auxiliary labels that can only follow the main "
                f"label, and {name} is positive without it in {count:,} training rows; use mmoe"
            )
    weights = table[WEIGHT].to_numpy().astype(float) if WEIGHT in table.column_names else None
    return [float(np.average(table[name], weights=weights)) for name in names]


@contextmanager
def _open_dataset(context: FitContext) -> Iterator[Dataset]:
    """The batches depend on the size of the training set, but not on where it is stored."""
    variant, hardware = context.variant, context.hardware
    row_count, seed = int(context.train_mask.sum()), variant.train.seed
    label_columns = context.fields.list_label_columns()
    parts = read_examples(
        context.encoded_directory, "train", context.train_mask, variant.without, label_columns
    )
    all_fields = read_summary(context.encoded_directory, EncodedSummary).fields
    row_bytes = context.validation_examples.count_row_bytes()
    if is_in_memory_dataset(row_count, all_fields, context.entry_count):
        yield MemoryDataset(Examples.concatenate_parts(parts, row_count, hardware.device))
    elif fits_on_gpu(variant, all_fields, row_count, row_bytes, hardware):
        examples = Examples.concatenate_parts(parts, row_count, hardware.device)
        yield ResidentBlockDataset(examples, seed)
    else:
        report_progress("shuffling the rows on disk")
        with tempfile.TemporaryFile(dir=context.scratch_directory) as file:
            yield DiskDataset(parts, row_count, seed, file, hardware.device)
