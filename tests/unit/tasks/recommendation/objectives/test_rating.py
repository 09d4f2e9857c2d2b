"""Rating metrics are compared with the mean rating."""

import pytest

from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import generate_grouped_events


@pytest.mark.parametrize("has_signal", [True, False])
def test_matrix_factorization_beats_the_mean_rating_only_with_signal(tmp_path, has_signal):
    pipeline = EventPipeline(
        generate_grouped_events(has_signal),
        tmp_path,
        models=["mf"],
        columns={"time": "time", "rating": "rating"},
        dims=[2],
        network={"l2": 1},
        train={"max_epochs": 3, "batch_size": 128},
    )
    result = pipeline.train("mf").variant_result
    assert (result.primary_metric, result.beats_constant) == ("rmse", has_signal)
