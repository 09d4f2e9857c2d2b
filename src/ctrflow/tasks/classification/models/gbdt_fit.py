"""Fit `gbdt` with scikit-learn, and convert its trees to arrays."""

import math
import time
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor

from ctrflow.progress import report_progress
from ctrflow.tasks.classification.models.base import FitContext, FitResult
from ctrflow.tasks.classification.models.baseline_inputs import (
    get_sample_weights,
    limit_threads,
    load_train_examples,
)
from ctrflow.tasks.classification.models.crosses import CrossTable
from ctrflow.tasks.classification.models.field_lookup import FieldLookup
from ctrflow.tasks.classification.models.gbdt import (
    BoostedTrees,
    build_tree_inputs,
    look_up_click_rates,
    pool_click_rates,
)
from ctrflow.tasks.classification.models.gbdt_config import MAX_LEAVES, GbdtConfig
from ctrflow.tasks.classification.models.target_encoding import (
    FIELD_PRIOR_CLICKS,
    FoldedLabels,
    fit_cross_table,
    select_crosses,
)
from ctrflow.training.examples import Examples

STALLED_TREE_COUNT = 30
"""Boosting stops after this many trees without a lower validation loss."""


class Encoding(NamedTuple):
    """The inputs of the trees, and the part of the model's state that computes them."""

    train_inputs: Tensor
    validation_inputs: Tensor
    state: dict[str, Tensor]


def fit_boosted_trees(context: FitContext) -> FitResult:
    """Boost on single fields, then again with the crosses that explain its errors, if any do."""
    train, start_time = load_train_examples(context), time.perf_counter()
    config: GbdtConfig = context.variant.get_model_config()
    codes = train.features[1].numpy()
    rows = FoldedLabels.from_labels(
        train.targets.numpy(), get_sample_weights(train), context.variant.train.seed
    )
    with limit_threads():
        report_progress("boosting")
        encoding = _encode_fields(context, train, rows)
        estimator, state = _boost_trees(context, train, encoding), encoding.state
        if config.max_crosses and codes.shape[1] > 1:
            report_progress("selecting crosses")
            probabilities = estimator.predict_proba(encoding.train_inputs.numpy())[:, 1]
            if len(fields := select_crosses(codes, probabilities, rows, config.max_crosses)):
                report_progress("boosting with crosses")
                encoding = _add_crosses(encoding, context, *fit_cross_table(codes, fields, rows))
                crossed = _boost_trees(context, train, encoding)
                if max(crossed.validation_score_) > max(estimator.validation_score_):
                    estimator, state = crossed, encoding.state
    tree_count = max(int(np.argmax(estimator.validation_score_)), 1)
    model = BoostedTrees(context.fields, export_trees(estimator, tree_count) | state)
    hyperparameters = {
        "trees": tree_count,
        "leaves": estimator.max_leaf_nodes,
        "learning_rate": float(f"{estimator.learning_rate:.2g}"),
        "crosses": len(state.get("cross_fields", ())),
    }
    is_exhausted = estimator.n_iter_ == config.max_trees < tree_count + STALLED_TREE_COUNT
    return FitResult(
        model,
        time.perf_counter() - start_time,
        hyperparameters,
        exhausted_limit=f"network.gbdt.max_trees={config.max_trees}" if is_exhausted else None,
    )


def _encode_fields(context: FitContext, train: Examples, rows: FoldedLabels) -> Encoding:
    field_lookup = FieldLookup(context.fields, is_linear=False)
    lookup = field_lookup(*train.features)
    id_count = sum(field_lookup.field_row_counts)
    totals, sums = rows.sum_by_id(lookup.ids.numpy(), id_count)
    out_of_fold_sums = [sums]
    for bag in lookup.bags:
        entries = rows.take_rows(np.asarray(bag.example_indices))
        bag_totals, sums = entries.sum_by_id(bag.ids.numpy()[:, None], id_count)
        totals += bag_totals
        out_of_fold_sums.append(sums[..., 0])
    all_sums: list[NDArray[np.floating]] = [totals, *out_of_fold_sums]
    rates, *out_of_fold_rates = (
        torch.from_numpy(rows.compute_rates(sums, FIELD_PRIOR_CLICKS)) for sums in all_sums
    )
    features = context.validation_examples.features
    validation_rates = look_up_click_rates(field_lookup(*features), rates)
    return Encoding(
        build_tree_inputs(
            train.features, field_lookup, pool_click_rates(lookup, out_of_fold_rates)
        ),
        build_tree_inputs(features, field_lookup, validation_rates),
        {"rates": rates},
    )


def _add_crosses(
    encoding: Encoding, context: FitContext, table: CrossTable, train_values: NDArray[np.float32]
) -> Encoding:
    validation_values = table.look_up(context.validation_examples.features[1].numpy())
    state = {f"cross_{name}": torch.from_numpy(array) for name, array in table._asdict().items()}
    return Encoding(
        torch.cat([encoding.train_inputs, torch.from_numpy(train_values)], 1),
        torch.cat([encoding.validation_inputs, torch.from_numpy(validation_values)], 1),
        encoding.state | state,
    )


def _boost_trees(
    context: FitContext, train: Examples, encoding: Encoding
) -> HistGradientBoostingClassifier:
    variant, validation = context.variant, context.validation_examples
    # Early stopping sees uncorrected logits, so validation negatives are downweighted to match.
    weights = torch.where(validation.targets == 1, 1.0, math.exp(context.logit_correction))
    if validation.weights is not None:
        weights = weights * validation.weights
    return _create_estimator(variant.get_model_config(), train.targets, variant.train.seed).fit(
        encoding.train_inputs.numpy(),
        train.targets.numpy(),
        get_sample_weights(train),
        X_val=encoding.validation_inputs.numpy(),
        y_val=validation.targets.numpy(),
        sample_weight_val=weights.numpy(),
    )


def _create_estimator(
    config: GbdtConfig, targets: Tensor, seed: int
) -> HistGradientBoostingClassifier:
    minority_count = min(targets.sum().item(), (1 - targets).sum().item())
    auto_values = {
        "learning_rate": float(np.clip(minority_count**0.25 / 200, 0.03, 0.2)),
        "leaves": int(np.clip(minority_count**0.5 / 10, 8, MAX_LEAVES)),
        "min_leaf_rows": int(np.clip(len(targets) // 200, 1, 200)),
    }
    settings = {name: auto_values[name] if value == "auto" else value for name, value in config}
    return HistGradientBoostingClassifier(
        learning_rate=settings["learning_rate"],
        max_iter=config.max_trees,
        max_leaf_nodes=settings["leaves"],
        min_samples_leaf=settings["min_leaf_rows"],
        l2_regularization=config.l2,
        max_features=config.feature_fraction,
        early_stopping=True,
        n_iter_no_change=STALLED_TREE_COUNT,
        random_state=seed,
    )


def export_trees(estimator: HistGradientBoostingClassifier, tree_count: int) -> dict[str, Tensor]:
    """Convert the first `tree_count` trees to the state of `BoostedTrees`, except its encodings.

    scikit-learn has no public API for the nodes of these trees.
    """
    leaves, internal_nodes = np.zeros((tree_count, MAX_LEAVES)), []

    def visit_node(tree_index: int, nodes: Any, node_index: int, first_leaf: int) -> int:
        """Number a subtree's leaves from `first_leaf`, and return the next unused number."""
        node = nodes[node_index]
        if node["is_leaf"]:
            leaves[tree_index, first_leaf] = node["value"]
            return first_leaf + 1
        first_right_leaf = visit_node(tree_index, nodes, node["left"], first_leaf)
        split = (node["feature_idx"], node["num_threshold"], node["missing_go_to_left"])
        internal_nodes.append((tree_index, *split, (1 << first_right_leaf) - (1 << first_leaf)))
        return visit_node(tree_index, nodes, node["right"], first_right_leaf)

    for tree_index, (predictor,) in enumerate(estimator._predictors[:tree_count]):
        visit_node(tree_index, predictor.nodes, 0, 0)
    dtypes = {
        "trees": np.int32,
        "features": np.int32,
        "thresholds": np.float64,
        "missing_left": np.bool_,
        "left_leaves": np.int32,
    }
    node_table = np.array(internal_nodes, list(dtypes.items()))
    state = {name: node_table[name] for name in dtypes}
    state |= {"leaves": leaves, "bias": estimator._baseline_prediction[0]}
    return {name: torch.from_numpy(values.copy()) for name, values in state.items()}
