from kfp import dsl

from ctrflow.components import step


@step
def split(
    task: str, rows: dsl.Input[dsl.Dataset], config: str, splits: dsl.Output[dsl.Dataset]
) -> None:
    """Assign each row to the training, validation or test split."""
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.registry import get_task

    with write_termination_message():
        split_step = get_task(task).get_split_step()
        split_config = split_step.config_class.model_validate_json(config)
        split_step.write_split(Path(rows.path), split_config, Path(splits.path))
