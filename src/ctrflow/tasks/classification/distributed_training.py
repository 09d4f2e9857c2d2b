"""Train a classifier in `train.processes` processes. As a script, this is one of them."""

import sys
from contextlib import suppress
from pathlib import Path

from ctrflow.errors import TrainingError
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.training import train_variant, write_trained_model
from ctrflow.training.distributed import get_rank
from ctrflow.training.launcher import ValidationCallback, join_process_group, launch_workers


def launch_training(
    encoded: Path, variant: Variant, weights: Path, scores: Path, on_validation: ValidationCallback
) -> None:
    if variant.train.processes == 1:
        write_trained_model(encoded, variant, weights, scores, on_validation)
        return
    arguments = [variant.model_dump_json(), *map(str, (encoded, weights, scores))]
    launch_workers(__name__, arguments, variant.train.processes, variant.train, on_validation)


def _run_worker(variant: Variant, encoded: Path, weights: Path, scores: Path) -> None:
    """Only rank 0 writes the step's outputs."""
    with join_process_group(variant.train) as on_validation:
        if get_rank() == 0:
            write_trained_model(encoded, variant, weights, scores, on_validation)
        else:
            with suppress(TrainingError):  # Rank 0 gets the same error, and records it.
                train_variant(encoded, variant, scratch_directory=weights.parent)


if __name__ == "__main__":
    _run_worker(Variant.model_validate_json(sys.argv[1]), *map(Path, sys.argv[2:]))
