from typing import List, NamedTuple

from ctrflow.components import step


@step
def plan(
    task: str,
    recipe: str,
    has_ensemble: bool = False,
) -> NamedTuple(  # type: ignore[valid-type]
    "Plan",
    [
        ("run_id", str),
        ("source", str),
        ("sample", str),
        ("split", str),
        ("preprocess", str),
        ("ensemble", str),
        ("Output", List[str]),
    ],
):
    """Validate the recipe, hash the data, start the MLflow run, and output each step's settings.

    `Output` lists the variants: KFP's local runners can loop only over an output of that name.
    """
    from ctrflow.steps.plan import plan_run
    from ctrflow.steps.termination import write_termination_message

    with write_termination_message():
        return tuple(plan_run(task, recipe, has_ensemble))
