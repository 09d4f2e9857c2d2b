from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def publish(
    recipe: str,
    run_id: str,
    profile: dsl.Input[dsl.Artifact],
    folder: dsl.Input[dsl.Artifact],
    evaluations: dsl.Input[List[dsl.Artifact]] = None,
    saved_models: dsl.Input[List[dsl.Model]] = None,
    ensemble_evaluation: dsl.Input[dsl.Artifact] = None,
    ensemble_model: dsl.Input[dsl.Model] = None,
    refit_model: dsl.Input[dsl.Model] = None,
    rows: dsl.Input[dsl.Dataset] = None,
    splits: dsl.Input[dsl.Dataset] = None,
) -> None:
    """Finish the MLflow runs, including those of cached variants. Fails if any variant failed."""
    from pathlib import Path

    from ctrflow.environment import is_in_pod
    from ctrflow.steps.gate import create_gate
    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.recipe_loader import parse_recipe
    from ctrflow.tracking.parent_run import finish_parent_run

    with write_termination_message():
        pairs = list(zip(evaluations or (), saved_models or (), strict=True))
        parsed_recipe = parse_recipe(recipe)
        if ensemble_evaluation and parsed_recipe.has_ensemble:
            pairs.append((ensemble_evaluation, ensemble_model))
        finish_parent_run(
            run_id,
            parsed_recipe.register_as,
            Path(profile.path),
            [(Path(evaluation.path), Path(model.path)) for evaluation, model in pairs],
            Path(folder.path),
            Path(refit_model.path) if refit_model else None,
            create_gate(parsed_recipe.task, Path(rows.path), Path(splits.path)) if rows else None,
        ).require_success(list_causes=is_in_pod())
