"""Fit `lr` with scikit-learn, and convert it to an additive model."""

import time
import warnings

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ctrflow.progress import report_progress
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.base import FitContext, FitResult
from ctrflow.tasks.classification.models.baseline_inputs import (
    get_sample_weights,
    limit_threads,
    load_train_examples,
)
from ctrflow.training.examples import Examples
from ctrflow.training.trainer import Validate

L2_PATH = 10.0 ** -np.arange(1, 8, 1 / 3)


def fit_logistic_regression(context: FitContext) -> FitResult:
    train = load_train_examples(context)
    start_time = time.perf_counter()
    with limit_threads():
        model = AdditiveModel(context.variant, context.fields).eval()
        l2 = fit_regularization_path(model, train, context.validate)
    return FitResult(model, time.perf_counter() - start_time, {"l2": float(f"{l2:.2g}")})


def fit_regularization_path(model: AdditiveModel, train: Examples, validate: Validate) -> float:
    """Reduce the L2 penalty until two steps in a row fail to improve the validation loss.

    Loads the best weights into `model`, and returns their penalty.
    """
    design_matrix = _build_design_matrix(model, train)
    estimator = LogisticRegression(solver="newton-cg", tol=1e-4, max_iter=30, warm_start=True)
    losses, states = [], []
    for l2 in L2_PATH:
        report_progress(f"L2 {l2:.1g}")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.set_params(alpha=l2 * len(train.targets))
            estimator.fit(design_matrix, train.targets, get_sample_weights(train))
        table_weight = torch.tensor(estimator.coef_.T / model.first_order_scale)
        states.append({"table.weight": table_weight, "bias": torch.tensor(estimator.intercept_)})
        model.load_state_dict(states[-1])
        losses.append(validate(model)[0])
        best_index = int(np.argmin(losses))
        if len(losses) - best_index > 2:
            break
    model.load_state_dict(states[best_index])
    return float(L2_PATH[best_index])


def _build_design_matrix(model: AdditiveModel, examples: Examples) -> sparse.csr_array:
    """Return a sparse matrix with a row per example and a column per table row."""
    lookup = model.create_lookup(*examples.features)
    numeric = lookup.interpolation_weights.flatten(0, 1)
    example_count, id_count = lookup.ids.shape
    values = np.ones(lookup.ids.numel(), np.float32)
    column_indices = (lookup.ids - len(numeric)).flatten().numpy()
    row_offsets = np.arange(example_count + 1) * id_count
    shape = (example_count, len(model.table.weight) - len(numeric))
    categorical = sparse.csr_array((values, column_indices, row_offsets), shape)
    for bag in lookup.bags:
        coordinates = (np.asarray(bag.example_indices), bag.ids.numpy() - len(numeric))
        categorical += sparse.csr_array((bag.weights.numpy(), coordinates), shape)
    return sparse.hstack([sparse.csr_array(numeric.T.numpy()), categorical], "csr")
