"""The DAG, which is the same for every task."""

from collections.abc import Callable
from typing import Any

from kfp import dsl

from ctrflow.components.close import close
from ctrflow.components.ensemble import ensemble
from ctrflow.components.evaluate import evaluate
from ctrflow.components.plan import plan
from ctrflow.components.publish import publish
from ctrflow.components.refit import refit
from ctrflow.components.report import report
from ctrflow.components.train import train
from ctrflow.config.cluster import ClusterConfig
from ctrflow.config.recipe import OptionalSteps
from ctrflow.environment import CHECKPOINT_SECONDS
from ctrflow.pipelines.data_steps import declare_data_steps, declare_sharded_data_steps
from ctrflow.pipelines.pod_config import configure_pod, get_image_name, set_uncached_variable
from ctrflow.tasks.registry import DEFAULT_TASK_NAME, get_task

NO_OPTIONAL_STEPS = OptionalSteps()


def build_local_pipeline(
    task: str = DEFAULT_TASK_NAME,
    use_gpu: bool = False,
    steps: OptionalSteps = NO_OPTIONAL_STEPS,
) -> Any:
    def set_image(step: dsl.PipelineTask) -> None:
        step.set_container_image(get_image_name(step, use_gpu))

    @_create_pipeline_decorator(task)
    def pipeline(recipe: str) -> dsl.Artifact:
        return _declare_steps(task, recipe, steps, set_image)

    return pipeline


def build_cluster_pipeline(
    task: str,
    cluster: ClusterConfig,
    steps: OptionalSteps = NO_OPTIONAL_STEPS,
    checkpoint_seconds: float | None = None,
) -> Any:
    """Build the same DAG with pod settings, and an exit task that terminates open MLflow runs."""

    def configure_step(step: dsl.PipelineTask) -> None:
        configure_pod(step, cluster)
        if step.name == "train" and checkpoint_seconds is not None:
            set_uncached_variable(step, CHECKPOINT_SECONDS, checkpoint_seconds)

    @_create_pipeline_decorator(task)
    def pipeline(recipe: str):  # type: ignore[no-untyped-def]
        exit_task = close().set_caching_options(False)
        configure_step(exit_task)
        with dsl.ExitHandler(exit_task):
            _declare_steps(task, recipe, steps, configure_step, cluster)

    return pipeline


def _create_pipeline_decorator(task: str) -> Any:
    description = f"{get_task(task).description} The recipe is JSON."
    return dsl.pipeline(name=f"ctrflow-{task}", description=description)


def _declare_steps(
    task: str,
    recipe: str,
    steps: OptionalSteps,
    configure_step: Callable[[dsl.PipelineTask], None],
    cluster: ClusterConfig | None = None,
) -> Any:
    """Declare each step, pass it to `configure_step`, and return the report's directory."""

    def add_step(component: Any, is_cached: bool = True, **inputs: Any) -> Any:
        step = component(**inputs).set_caching_options(is_cached)
        configure_step(step)
        return step.outputs

    # Never cached: it hashes the current data, and starts this run in MLflow.
    planned = add_step(
        plan, is_cached=False, task=task, recipe=recipe, has_ensemble=steps.has_ensemble
    )
    if steps.is_sharded:
        needs_rows = steps.has_refit or steps.has_gate
        data = declare_sharded_data_steps(add_step, task, planned, needs_rows, bool(cluster))
    else:
        data = declare_data_steps(add_step, task, planned)

    # Each step receives one field of the item; see ctrflow.steps.variant_items.
    parallelism = cluster.parallelism if cluster else None
    with dsl.ParallelFor(planned["Output"], parallelism=parallelism) as item:
        trained = add_step(
            train,
            task=task,
            variant=item.train,
            failed_run_id=item.failed_run_id,
            **data.train_inputs,
        )
        # On a cluster it always runs and logs its model, so that no later step downloads them all.
        evaluated = add_step(
            evaluate,
            is_cached=not cluster,
            task=task,
            variant=item.evaluate,
            scores=trained["scores"],
            weights=trained["weights"],
            encoder=data.encoder,
        )

    def collect_output(name: str) -> dsl.Collected:
        # The compiler mutates a Collected, so each consumer needs a separate instance.
        return dsl.Collected(evaluated[name])

    common_inputs = {"recipe": recipe, "profile": data.profile}
    report_inputs = {"evaluations": collect_output("evaluation")}
    publish_inputs = {
        "evaluations": collect_output("evaluation"),
        "saved_models": collect_output("saved_model"),
    }
    if steps.has_ensemble:
        blended = add_step(
            ensemble,
            is_cached=not cluster,
            task=task,
            variant=planned["ensemble"],
            scores=dsl.Collected(trained["scores"]),
            weights=dsl.Collected(trained["weights"]),
            encoder=data.encoder,
        )
        report_inputs["ensemble_evaluation"] = blended["evaluation"]
        publish_inputs["ensemble_evaluation"] = blended["evaluation"]
        publish_inputs["ensemble_model"] = blended["saved_model"]
    reported = add_step(report, **common_inputs, **report_inputs)
    release_inputs = {"rows": data.rows, "splits": data.splits} if steps.has_gate else {}
    if steps.has_refit:
        release_inputs["refit_model"] = add_step(
            refit,
            is_cached=not cluster,
            recipe=recipe,
            rows=data.rows,
            splits=data.splits,
            folder=reported["folder"],
            saved_models=collect_output("saved_model"),
            **({"ensemble_model": blended["saved_model"]} if steps.has_ensemble else {}),
        )["refit_model"]
    add_step(
        publish,
        is_cached=False,
        run_id=planned["run_id"],
        folder=reported["folder"],
        **common_inputs,
        **release_inputs,
        **({} if cluster else publish_inputs),
    )
    return reported["folder"]
