"""The rows and the threads that the scikit-learn baselines are fitted with."""

from contextlib import AbstractContextManager

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ctrflow.tasks.classification.dataset import load_examples
from ctrflow.tasks.classification.models.base import FitContext
from ctrflow.training.examples import Examples


def load_train_examples(context: FitContext) -> Examples:
    return load_examples(
        context.encoded_directory,
        "train",
        context.hardware.device,
        context.train_mask,
        context.variant.without,
        context.label_column,
    )


def limit_threads() -> AbstractContextManager[object]:
    """Use one BLAS thread, because a multithreaded sum depends on the number of threads."""
    limits: AbstractContextManager[object] = threadpool_limits(
        {"blas": 1, "openmp": torch.get_num_threads()}
    )
    return limits


def get_sample_weights(examples: Examples) -> NDArray[np.float32] | None:
    return None if examples.weights is None else examples.weights.numpy()
