from kfp import dsl

from ctrflow.components import step


@step
def evaluate(
    task: str,
    variant: str,
    scores: dsl.Input[dsl.Dataset],
    weights: dsl.Input[dsl.Model],
    encoder: dsl.Input[dsl.Artifact],
    evaluation: dsl.Output[dsl.Artifact],
    saved_model: dsl.Output[dsl.Model],
    metrics: dsl.Output[dsl.Metrics],
    curves: dsl.Output[dsl.ClassificationMetrics],
) -> None:
    """Compute one variant's validation and test metrics, and export it as an MLflow model."""
    from pathlib import Path

    from ctrflow.steps.evaluate import run_evaluation
    from ctrflow.steps.termination import write_termination_message

    with write_termination_message():
        run_evaluation(
            task,
            variant,
            Path(scores.path),
            Path(weights.path),
            Path(encoder.path),
            Path(evaluation.path),
            Path(saved_model.path),
            metrics,
            curves,
        )
