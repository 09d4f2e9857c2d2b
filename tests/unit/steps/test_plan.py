import pytest

from ctrflow.errors import InputError
from ctrflow.steps.plan import plan_run
from ctrflow.tasks.recipe_loader import load_recipe


def test_recipe_of_another_task_is_rejected():
    with pytest.raises(InputError, match=r"task=skills, but .* compiled for task=classify"):
        plan_run("classify", load_recipe("skills").model_dump_json())


def test_ensemble_is_rejected_by_a_pipeline_that_was_compiled_without_one():
    with pytest.raises(InputError, match="has ensemble in models, but the pipeline was compiled"):
        plan_run("classify", load_recipe("demo").model_dump_json())


def test_pod_rejects_an_unwritable_checkpoint_location(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CTRFLOW_IN_POD", "true")
    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path / "file/checkpoints"))
    with pytest.raises(InputError, match=r"cluster\.checkpoints=.* is not writable by UID"):
        plan_run("classify", load_recipe("demo").model_dump_json(), has_ensemble=True)


def test_pod_rejects_a_grid_that_was_enlarged_after_compiling(monkeypatch):
    monkeypatch.setenv("CTRFLOW_IN_POD", "true")
    with pytest.raises(InputError, match="the limit on a cluster is 50"):
        plan_run(
            "classify", load_recipe("demo", [("seeds", 20)]).model_dump_json(), has_ensemble=True
        )
