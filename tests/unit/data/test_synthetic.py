"""The generated click log."""

import numpy as np
import pytest

from ctrflow.data.synthetic import generate_click_log


def test_generated_labels_follow_the_true_probabilities():
    table, probabilities = generate_click_log(40_000)
    labels = table["label"].to_numpy()
    for quintile in np.array_split(probabilities.argsort(), 5):
        assert labels[quintile].mean() == pytest.approx(probabilities[quintile].mean(), abs=0.02)
    assert np.nanmin(table["I2"].to_numpy()) < 0
