"""Out-of-fold click rates of categories and of their crosses, as inputs of boosted trees."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ctrflow.arrays import FloatArray
from ctrflow.tasks.classification.models.crosses import CROSS_WIDTH, CrossTable, compute_cross_keys

FOLD_COUNT = 10
FIELD_PRIOR_CLICKS, CROSS_PRIOR_CLICKS = 10, 0.2
"""A click rate is smoothed with as many average rows as contain this many of the rarer label."""
MAX_SCREENED_FIELDS, MAX_SCREENED_ROWS = 40, 200_000
EXTENDED_PAIR_COUNT = 8
"""This many of the best pairs are also tried with each third field."""
MIN_Z_SCORE = 0.5
"""Low, because the trees have already fitted the residuals of their own training rows."""
RESIDUAL_SHRINKAGE = 2.0
MAX_KEYS_PER_CROSS = 100_000
"""Bounds the size of the saved model. The rarest combinations beyond it count as unknown."""


class FoldedLabels(NamedTuple):
    """The training labels, with each row's weight and fold."""

    labels: NDArray[np.float32]
    weights: FloatArray
    folds: NDArray[np.int64]

    @classmethod
    def from_labels(
        cls, labels: NDArray[np.float32], weights: NDArray[np.float32] | None, seed: int
    ) -> Self:
        folds = np.random.default_rng(seed).integers(FOLD_COUNT, size=len(labels))
        return cls(
            labels, np.ones(len(labels)) if weights is None else weights.astype(float), folds
        )

    def take_rows(self, indices: NDArray[np.int64]) -> Self:
        return type(self)(self.labels[indices], self.weights[indices], self.folds[indices])

    def sum_by_id(
        self, ids: NDArray[np.integer], id_count: int
    ) -> tuple[FloatArray, NDArray[np.float32]]:
        """Return the (clicks, weight) of each id, and those of `ids` outside their row's fold.

        `ids` is (rows, ids per row).
        """
        weights = np.broadcast_to(self.weights[:, None], ids.shape)

        def sum_rows(mask: NDArray[np.bool_]) -> FloatArray:
            selected_ids, selected_weights = ids[mask].ravel(), weights[mask]
            summands = (selected_weights * self.labels[mask, None], selected_weights)
            return np.array([np.bincount(selected_ids, x.ravel(), id_count) for x in summands])

        totals = sum_rows(self.folds >= 0)
        out_of_fold = np.empty((2, *ids.shape), np.float32)
        for fold in range(FOLD_COUNT):
            mask = self.folds == fold
            out_of_fold[:, mask] = (totals - sum_rows(mask))[:, ids[mask]]
        return totals.astype(float), out_of_fold

    def compute_rates(self, sums: NDArray[np.floating], prior_clicks: float) -> NDArray[np.float32]:
        """Return the smoothed click rates of (clicks, weight) `sums`."""
        mean_rate = float(np.average(self.labels, weights=self.weights))
        prior_weight = prior_clicks / min(mean_rate, 1 - mean_rate)
        rates = (sums[0] + prior_weight * mean_rate) / (sums[1] + prior_weight)
        return np.asarray(rates, np.float32)


def select_crosses(
    codes: NDArray[np.int32], probabilities: FloatArray, rows: FoldedLabels, max_count: int
) -> NDArray[np.int64]:
    """Return the pairs and triples of fields that best explain the errors of `probabilities`.

    The result is a `CrossTable.fields`.
    """
    sample = slice(None, None, -(-len(codes) // MAX_SCREENED_ROWS))
    labels, weights = rows.labels[sample], rows.weights[sample]
    columns, probabilities = codes[sample].T.astype(np.int64, order="C"), probabilities[sample]
    residuals = weights * (labels - probabilities)
    variances = weights**2 * probabilities * (1 - probabilities)

    def compute_z_score(fields: Sequence[int]) -> float:
        """Test whether a row's residual correlates with those of the other rows of its cell."""
        cells = np.zeros(len(labels), np.int64)
        for field in fields:
            cells = cells * 1_000_003 + columns[field]
        cells %= 4 * len(labels) + 1
        other_residuals = np.bincount(cells, residuals)[cells] - residuals
        other_variances = np.bincount(cells, variances)[cells] - variances
        effects = other_residuals / (other_variances + RESIDUAL_SHRINKAGE)
        return float(effects @ residuals / np.sqrt(2 * effects**2 @ variances + 1e-9))

    def list_best(count: int) -> list[tuple[int, ...]]:
        significant = (fields for fields, score in scores.items() if score > MIN_Z_SCORE)
        return sorted(significant, key=lambda fields: -scores[fields])[:count]

    # Trees can cross small vocabularies themselves, so the largest ones are screened.
    screened = sorted(np.argsort(-columns.max(1), kind="stable")[:MAX_SCREENED_FIELDS].tolist())
    scores: dict[tuple[int, ...], float] = {
        pair: compute_z_score(pair) for pair in combinations(screened, 2)
    }
    extended = ({*pair, field} for pair in list_best(EXTENDED_PAIR_COUNT) for field in screened)
    for triple in sorted({tuple(sorted(fields)) for fields in extended} - scores.keys()):
        if (score := compute_z_score(triple)) > max(
            map(scores.__getitem__, combinations(triple, 2))
        ):
            scores[triple] = score
    padded = [(*fields, fields[-1])[:CROSS_WIDTH] for fields in list_best(max_count)]
    return np.array(padded, np.int64).reshape(-1, CROSS_WIDTH)


def fit_cross_table(
    codes: NDArray[np.int32], fields: NDArray[np.int64], rows: FoldedLabels
) -> tuple[CrossTable, NDArray[np.float32]]:
    """Return the table of the crosses `fields`, and its `look_up(codes)` out of fold."""

    def compute_values(sums: NDArray[np.floating], max_rare_weight: float) -> NDArray[np.float32]:
        sums = sums * (sums[1] > max_rare_weight)
        rates = rows.compute_rates(sums, CROSS_PRIOR_CLICKS)
        return np.stack([rates, sums[1].astype(np.float32)], -1)

    keys, values = [np.empty(0, np.uint64)], [np.empty((0, 2), np.float32)]
    out_of_fold_values = np.empty((len(codes), len(fields), 2), np.float32)
    for index, row_keys in enumerate(compute_cross_keys(codes, fields).T):
        distinct_keys, ids = np.unique(row_keys, return_inverse=True)
        totals, out_of_fold = rows.sum_by_id(ids[:, None], len(distinct_keys))
        max_rare_weight = np.sort(totals[1])[:-MAX_KEYS_PER_CROSS].max(initial=0)
        is_frequent = totals[1] > max_rare_weight
        keys.append(distinct_keys[is_frequent])
        values.append(compute_values(totals[:, is_frequent], max_rare_weight))
        out_of_fold_values[:, index] = compute_values(out_of_fold[..., 0], max_rare_weight)
    order = np.argsort(all_keys := np.concatenate(keys))
    all_values = np.concatenate(
        [np.concatenate(values)[order], compute_values(np.zeros((2, 1)), 0)]
    )
    table = CrossTable(fields, all_keys[order], all_values)
    return table, out_of_fold_values.reshape(len(codes), 2 * len(fields))
