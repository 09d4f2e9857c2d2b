import pytest

from ctrflow.config.training import TrainConfig
from ctrflow.tasks.classification.config import PreprocessConfig


def test_auto_settings_scale_with_row_count():
    small, middle, large = (TrainConfig().resolve_plan(rows) for rows in (10, 80_000, 27_000_000))
    assert [plan.batch_size for plan in (small, middle, large)] == [64, 512, 8192]
    assert small.max_epochs > middle.max_epochs > large.max_epochs
    assert small.checks_per_epoch < middle.checks_per_epoch < large.checks_per_epoch
    assert TrainConfig().resolve_plan(80_000, field_count=3).table_l2 == pytest.approx(
        1e-3 / 13, rel=0.01
    )
    assert large.table_l2 == pytest.approx(1e-5, rel=0.1)
    assert [PreprocessConfig().resolve_min_count(rows) for rows in (10, 27_000_000)] == [2, 10]
    assert TrainConfig(batch_size=7, table_l2=0).resolve_plan(100)[::3] == (7, 0)
