"""The correction of per-user gains."""

import numpy as np

from ctrflow.tasks.recommendation.models.naecf.user_gains import compute_user_gains


def test_second_baseline_removes_regression_to_the_mean():
    rng = np.random.default_rng(0)
    user_difficulty = rng.normal(1, 0.1, 5000)
    binning, baseline, model = user_difficulty + rng.normal(0, 0.1, (3, 5000))
    gains = compute_user_gains(binning, baseline, model - 0.02)
    assert gains.raw[0].high < -0.05 < 0.1 < gains.raw[3].low
    assert all(gain.low < 0.02 < gain.high for gain in [*gains.corrected, gains.overall])
