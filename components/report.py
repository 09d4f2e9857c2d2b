from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def report(
    recipe: str,
    profile: dsl.Input[dsl.Artifact],
    evaluations: dsl.Input[List[dsl.Artifact]],
    folder: dsl.Output[dsl.Artifact],
    page: dsl.Output[dsl.HTML],
    ensemble_evaluation: dsl.Input[dsl.Artifact] = None,
) -> None:
    """Rank the variants, and write the HTML report, results.csv and the predictions."""
    import shutil
    from pathlib import Path

    from ctrflow.artifacts.run_directory import REPORT_FILE
    from ctrflow.report.page import write_report
    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.recipe_loader import parse_recipe
    from ctrflow.tasks.registry import get_task

    with write_termination_message():
        parsed_recipe = parse_recipe(recipe)
        artifacts = list(evaluations or ())  # KFP passes [] as None.
        if parsed_recipe.has_ensemble:
            artifacts.append(ensemble_evaluation)
        write_report(
            parsed_recipe,
            get_task(parsed_recipe.task).get_report_step().build_section,
            Path(profile.path),
            [Path(artifact.path) for artifact in artifacts],
            Path(folder.path),
        )
        shutil.copyfile(Path(folder.path, REPORT_FILE), page.path)
