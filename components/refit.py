from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def refit(
    recipe: str,
    rows: dsl.Input[dsl.Dataset],
    splits: dsl.Input[dsl.Dataset],
    folder: dsl.Input[dsl.Artifact],
    saved_models: dsl.Input[List[dsl.Model]],
    refit_model: dsl.Output[dsl.Model],
    ensemble_model: dsl.Input[dsl.Model] = None,
) -> None:
    """Continue the best variant on the validation and test rows, for deployment."""
    from pathlib import Path

    from ctrflow.steps.refit import run_refit
    from ctrflow.steps.termination import write_termination_message

    with write_termination_message():
        run_refit(
            recipe,
            Path(rows.path),
            Path(splits.path),
            Path(folder.path),
            [Path(model.path) for model in (*(saved_models or ()), ensemble_model) if model],
            Path(refit_model.path),
        )
