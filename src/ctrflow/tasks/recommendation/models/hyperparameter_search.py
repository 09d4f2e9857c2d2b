"""A one-dimensional search on validation users."""

from collections.abc import Callable

from ctrflow.arrays import FloatArray

MAX_STEPS = 8


def search_hyperparameter(
    compute_user_scores: Callable[[float], FloatArray], initial_value: float, factor: float
) -> float:
    """Multiply `initial_value` by `factor`, or else divide it, while the mean score improves.

    An improvement must exceed its standard error across users, so that the search does not
    overfit a small validation split.
    """
    best_value, best_scores = initial_value, compute_user_scores(initial_value)
    for multiplier in (factor, 1 / factor):
        for _ in range(MAX_STEPS):
            value = float(f"{best_value * multiplier:.3g}")
            scores = compute_user_scores(value)
            improvements = scores - best_scores
            standard_error = improvements.std() / len(improvements) ** 0.5
            if improvements.mean() <= standard_error:
                break
            best_value, best_scores = value, scores
        if best_value != initial_value:
            break
    return best_value
