"""The metrics that early stopping monitors, computed on the device that holds the logits."""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

MAX_LOSS = -math.log(torch.finfo(torch.float64).eps)
"""Of one row, as in the reported log loss."""


def compute_validation_metrics(logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
    """Return (log loss, AUROC) in float64. A tied pair counts one half."""
    logits, order = logits.sort()
    labels = labels[order].double()
    weights = torch.ones_like(labels) if weights is None else weights[order].double()
    losses = binary_cross_entropy_with_logits(logits.double(), labels, reduction="none")
    log_loss = (losses.clamp_(max=MAX_LOSS) * weights).sum() / weights.sum()

    positives = weights * labels
    negative_sums = torch.nn.functional.pad((weights - positives).cumsum(0), (1, 0))
    below, below_or_tied = (
        negative_sums[torch.searchsorted(logits, logits, right=right)] for right in (False, True)
    )
    concordant = (positives * (below + below_or_tied)).sum() / 2
    return torch.stack([log_loss, concordant / (positives.sum() * negative_sums[-1])])
