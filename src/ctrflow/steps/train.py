"""The train step: fit one variant, and score the validation and test rows."""

import os
from collections.abc import Sequence
from pathlib import Path

from ctrflow.config.variant import BaseVariant
from ctrflow.data.encoded_shards import link_encoded_shards
from ctrflow.environment import CHECKPOINT_SECONDS
from ctrflow.steps.attempts import run_attempt
from ctrflow.steps.variant_items import CHECKPOINT_SECONDS_KEY
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.variant_run import CurveLogger


def run_training(
    task_name: str,
    variant_json: str,
    encoded_directory: Path,
    weights_directory: Path,
    scores_directory: Path,
    shard_directories: Sequence[Path] = (),
) -> None:
    task = get_task(task_name)
    variant = _apply_checkpoint_seconds(task.parse_variant(variant_json))

    def train_variant() -> None:
        logger = CurveLogger(variant.get_key())
        with link_encoded_shards(encoded_directory, shard_directories) as directory:
            task.get_train_step().write_trained(
                directory, variant, weights_directory, scores_directory, logger.log_validation
            )

    run_attempt("train", train_variant, variant.get_key(), [weights_directory, scores_directory])


def _apply_checkpoint_seconds(variant: BaseVariant) -> BaseVariant:
    """Restore `train.checkpoint_seconds`, which runners pass outside the step's cache key."""
    seconds = os.environ.get(CHECKPOINT_SECONDS)
    if not seconds or CHECKPOINT_SECONDS_KEY in variant.varied:
        return variant
    train_config = variant.train.model_copy(update={"checkpoint_seconds": float(seconds)})
    return variant.model_copy(update={"train": train_config})
