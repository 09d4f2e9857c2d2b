"""The contract that every registered Task must satisfy."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from kfp import dsl

from ctrflow.components.evaluate import evaluate
from ctrflow.components.preprocess import preprocess
from ctrflow.components.report import report
from ctrflow.components.sample import sample
from ctrflow.components.split import split
from ctrflow.components.train import train
from ctrflow.serving.loader import load_model
from ctrflow.steps.variant_items import list_variant_items
from ctrflow.tasks.predictor import RowPredictor
from ctrflow.tasks.recipe_loader import load_recipe, parse_recipe
from ctrflow.tasks.registry import TASKS
from tests.support.paths import STORED

DEMOS = {
    "classify": ("demo", {"models": ["fm"], "dims": [4], "data.generated_rows": 2000}),
    "recommend": ("demo-recommend", {"models": ["popularity"], "data.generated_rows": 4000}),
    "skills": ("skills", {"models": ["lr"], "data.generated_rows": 300}),
}
"""A packaged recipe for each task, and the overrides that make it small."""
OPTIONAL_COLUMNS = {
    "classify": {
        "columns": {"categorical": ["a"], "sequences": {"b": "a"}, "auxiliary_labels": ["c"]},
        "data": {"path": "rows.csv"},
    },
    "recommend": {"columns.rating": "rating", "columns.review": "review"},
}
"""Columns that a task's demo lacks and some of its models require."""


@pytest.fixture(params=TASKS)
def task(request):
    return TASKS[request.param]


def load_demo(task, **overrides):
    recipe_name, settings = DEMOS[task.name]
    return load_recipe(recipe_name, (settings | overrides).items())


def test_recipe_selects_its_task_after_a_json_round_trip(task):
    recipe = parse_recipe(load_demo(task).model_dump_json())
    assert (recipe.task, type(recipe)) == (task.name, task.recipe_class)


def test_every_builtin_model_expands_to_a_variant_that_both_steps_can_parse(task):
    for model_name, spec in task.models.builtins.items():
        if model_name == task.recipe_class.ensemble_model:
            continue
        recipe = load_demo(task, models=[model_name], **OPTIONAL_COLUMNS.get(task.name, {}))
        (item,) = list_variant_items(recipe)
        (expected,) = recipe.expand_variants()
        fields = json.loads(item)
        assert spec.name == expected.display_model_name
        assert fields["name"] == expected.name
        assert task.parse_variant(fields["train"]) == expected
        assert task.parse_variant(fields["evaluate"]) == expected


def test_data_steps_parse_the_configs_that_the_recipe_gives_them(task):
    steps = (task.get_sample_step(), task.get_split_step(), task.get_preprocess_step())
    for step, config in zip(steps, load_demo(task).get_step_configs(), strict=True):
        parsed = step.config_class.model_validate_json(config.model_dump_json())
        assert parsed.model_dump() == config.model_dump()


def test_source_depends_on_the_data_and_not_on_the_grid(task):
    source = task.fingerprint_source(load_demo(task))
    assert type(source) is task.get_sample_step().source_class
    assert task.fingerprint_source(load_demo(task, seeds=2)) == source
    larger_recipe = load_demo(task, **{"data.generated_rows": 5000})
    assert task.fingerprint_source(larger_recipe).fingerprint != source.fingerprint


def test_input_locations_are_empty_for_generated_data_and_end_with_the_data_path(task, tmp_path):
    assert task.get_input_locations(load_demo(task)) == []
    for name in ("postings", "skills", "members", "labels"):
        (tmp_path / f"{name}.csv").touch()
    recipe = load_demo(task, **{"data.path": str(tmp_path)})
    assert task.get_input_locations(recipe)[-1].path == str(tmp_path)


def test_each_predictor_type_belongs_to_one_task_and_loads_a_stored_model(task):
    for predictor_type in task.predictor_types:
        matches = [other for other in TASKS.values() if predictor_type in other.predictor_types]
        assert matches == [task]
        directory = min(STORED.glob(f"*-mlflow/*/model/data/{predictor_type}"))
        predictor = task.load_predictor(directory)
        assert predictor.name == directory.parents[2].name.removeprefix(f"{task.name}-")
        assert (predictor.command == "predict") == isinstance(predictor, RowPredictor)


@pytest.mark.slow
def test_only_the_train_step_imports_pytorch():
    script = """
import sys
from ctrflow.tasks.base import TASK_STEP_NAMES
from ctrflow.tasks.registry import TASKS
print(*sys.modules)
import ctrflow.steps.evaluate, ctrflow.steps.plan
for task in TASKS.values():
    for step_name in set(TASK_STEP_NAMES) - {"train"}:
        task.get_step(step_name)
print(*sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    after_registry, after_steps = (set(line.split()) for line in output.splitlines())
    assert not after_registry & {
        "torch",
        "kfp",
        "mlflow",
        "matplotlib",
        "sklearn",
        "scipy",
        "pandas",
    }
    assert not after_steps & {"torch", "kfp"}
    assert "matplotlib" in after_steps


@pytest.mark.slow
def test_shared_components_produce_a_report_and_a_loadable_model(task, tmp_path):
    recipe = load_demo(task)
    names = ("rows", "splits", "encoded", "encoder", "profile", "weights", "scores", "evaluation")
    rows, splits, encoded, encoder, profile, weights, scores, evaluation = (
        dsl.Artifact(uri=str(tmp_path / name)) for name in names
    )
    report_directory, page = (
        dsl.Artifact(uri=str(tmp_path / name)) for name in ("report", "page.html")
    )
    saved_model = dsl.Model(uri=str(tmp_path / "saved_model"))
    metrics, curves = dsl.Metrics(), dsl.ClassificationMetrics()
    sample_json, split_json, preprocess_json = (
        config.model_dump_json() for config in recipe.get_step_configs()
    )
    (item,) = map(json.loads, list_variant_items(recipe))

    source_json = task.fingerprint_source(recipe).model_dump_json()
    sample.python_func(task.name, source_json, sample_json, rows)
    split.python_func(task.name, rows, split_json, splits)
    preprocess.python_func(task.name, rows, splits, preprocess_json, encoded, encoder, profile)
    train.python_func(task.name, item["train"], encoded, weights, scores)
    evaluate.python_func(
        task.name,
        item["evaluate"],
        scores,
        weights,
        encoder,
        evaluation,
        saved_model,
        metrics,
        curves,
    )
    report.python_func(recipe.model_dump_json(), profile, [evaluation], report_directory, page)

    (result,) = pd.read_csv(tmp_path / "report" / "results.csv").to_dict("records")
    assert (result["variant"], result["verdict"]) == (item["name"], "leader")
    assert metrics.metadata["train_rows"] == result["train_rows"]
    assert item["name"] in (tmp_path / "page.html").read_text()
    assert load_model(tmp_path / "saved_model" / "model").name == item["name"]
