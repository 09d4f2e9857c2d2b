from kfp import dsl

from ctrflow.components import step


@step
def preprocess(
    task: str,
    rows: dsl.Input[dsl.Dataset],
    splits: dsl.Input[dsl.Dataset],
    config: str,
    encoded: dsl.Output[dsl.Dataset],
    encoder: dsl.Output[dsl.Artifact],
    profile: dsl.Output[dsl.Artifact],
) -> None:
    """Fit the encoder on the training split, and encode all three splits."""
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.registry import get_task

    with write_termination_message():
        preprocess_step = get_task(task).get_preprocess_step()
        preprocess_step.write_encoded(
            Path(rows.path),
            Path(splits.path),
            preprocess_step.config_class.model_validate_json(config),
            Path(encoded.path),
            Path(encoder.path),
            Path(profile.path),
        )
