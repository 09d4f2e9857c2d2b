from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def ensemble(
    task: str,
    variant: str,
    scores: dsl.Input[List[dsl.Dataset]],
    weights: dsl.Input[List[dsl.Model]],
    encoder: dsl.Input[dsl.Artifact],
    evaluation: dsl.Output[dsl.Artifact],
    saved_model: dsl.Output[dsl.Model],
    metrics: dsl.Output[dsl.Metrics],
    curves: dsl.Output[dsl.ClassificationMetrics],
) -> None:
    """Blend the trained variants on validation rows, and evaluate and export the blend."""
    from pathlib import Path

    from ctrflow.steps.ensemble import run_ensemble
    from ctrflow.steps.termination import write_termination_message

    with write_termination_message():
        run_ensemble(
            task,
            variant,
            [Path(artifact.path) for artifact in scores or ()],  # KFP passes [] as None.
            [Path(artifact.path) for artifact in weights or ()],
            Path(encoder.path),
            Path(evaluation.path),
            Path(saved_model.path),
            metrics,
            curves,
        )
