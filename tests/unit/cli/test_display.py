"""The status lines that the terminal shows for finished jobs."""

import pytest

from ctrflow.artifacts.manifest import write_manifest
from ctrflow.cli.display import ProgressDisplay
from ctrflow.metrics.estimate import Estimate
from ctrflow.results.records import TrainingSummary, VariantResult
from ctrflow.runners.job import JobId


@pytest.mark.parametrize(
    ("hyperparameters", "expected"),
    [
        ({}, ["validation AUROC 0.7500"]),
        ({"step": "compiled"}, ["validation AUROC 0.7500  compiled"]),
        (
            {"step": "eager", "step_fallback": "[no compiler]"},
            ["validation AUROC 0.7500  eager", "warning: [no compiler]"],
        ),
    ],
)
def test_variant_line_shows_the_step_and_its_fallback(tmp_path, capsys, hyperparameters, expected):
    estimate = Estimate.from_margin(0.7, 0.1)
    VariantResult(
        name="lr-s0",
        model="lr",
        configuration="lr",
        axes={},
        training=TrainingSummary(
            history=[],
            parameter_count=1,
            train_rows=1,
            train_seconds=1,
            resolved_hyperparameters=hyperparameters,
        ),
        metrics={"val_auroc": 0.75},
        intervals={"auroc": estimate},
        primary_metric="auroc",
        constant_difference=estimate,
    ).write(tmp_path)
    write_manifest(tmp_path, estimate)
    display = ProgressDisplay()
    display.on_run_start(["lr-s0"])
    display.on_job_finish(JobId("evaluate", "item", "lr-s0"), {"evaluation": tmp_path})
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split()[:4] == ["ok", "lr-s0", "cached", "1/1"]
    assert [line.split("1/1")[-1].strip() for line in lines] == expected


def test_failed_variant_gets_a_line_and_a_failed_step_does_not(capsys):
    display = ProgressDisplay()
    display.on_run_start(["lr-s0", "lr-s1"])
    display.on_job_failure(JobId("train", "item", "lr-s1"), "out of memory")
    display.on_job_failure(JobId("publish"), "1 of 2 variants failed")
    assert capsys.readouterr().out.split() == ["!!", "lr-s1", "1/2", "failed"]
