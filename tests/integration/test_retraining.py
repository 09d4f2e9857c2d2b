"""The commands of docs/retraining.md, on a generated log that drifts."""

import re
import shlex

import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import ctrflow
from ctrflow.tracking.client import MlflowClient
from tests.support.ad_log import generate_days
from tests.support.commands import run_ctrflow
from tests.support.paths import REPOSITORY
from tests.support.steps import read_results

pytestmark = pytest.mark.slow

PAGE = (REPOSITORY / "docs/retraining.md").read_text()
COMMANDS = [shlex.split(line)[1:] for line in re.findall(r"^ctrflow .*", PAGE, re.MULTILINE)]
*LOCAL_COMMANDS, SUBMIT_COMMAND = COMMANDS
HISTORY, FIRST_DAY, SECOND_DAY = (
    generate_days(0, 10),
    generate_days(10, 1, 4000),
    generate_days(11, 1, 4000),
)


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    directory = tmp_path_factory.mktemp("week")
    for name, rows in (("history", HISTORY), ("day-1", FIRST_DAY), ("day-2", SECOND_DAY)):
        rows.to_csv(directory / f"{name}.csv", index=False)
    for arguments in LOCAL_COMMANDS:
        process = run_ctrflow(directory, *arguments)
        assert (process.returncode, process.stderr) == (0, ""), arguments
    return directory


def create_client(directory):
    return MlflowClient(f"sqlite:///{directory}/.ctrflow/mlflow.db")


def load_variant(directory, run_name, suffix=""):
    return ctrflow.load_model(directory / f"runs/{run_name}/models/deepfm-d16-s0{suffix}")


def compute_auroc(model, rows):
    return roc_auc_score(rows["click"], model.probabilities(rows))


def test_each_command_has_its_output(week):
    assert "time_features: [hour]" in (week / "ads.yaml").read_text()
    assert read_results(week / "runs/check-1").index.tolist() == ["deepfm-d16-s0-refit"]
    assert read_results(week / "runs/day-1").index.tolist() == ["deepfm-d16-s0"]
    assert b"time.hour" in (week / "serving/model.onnx").read_bytes()


def test_hour_feature_is_read_from_the_time_in_any_format(week):
    model, rows = load_variant(week, "day-0"), FIRST_DAY[:200]
    morning, evening = (rows.assign(time=f"2026-03-11 {hour}:00:00") for hour in ("09", "20"))
    assert model.probabilities(evening).mean() > model.probabilities(morning).mean() + 0.05
    typed = evening.assign(time=pd.to_datetime(evening["time"]))
    assert model.probabilities(typed) == pytest.approx(model.probabilities(evening))


def test_refit_is_better_on_the_next_day_and_is_what_is_registered(week):
    evaluated, refit = load_variant(week, "day-0"), load_variant(week, "day-0", "-refit")
    assert compute_auroc(refit, FIRST_DAY) > compute_auroc(evaluated, FIRST_DAY) + 0.005
    assert ctrflow.load_model(week / "runs/day-0").name == evaluated.name
    client = create_client(week)
    version = client.get_model_version("ads", "1")
    assert "refitted" in version.description
    run = client.get_run(version.run_id)
    assert (run.info.run_name, run.data.metrics) == (refit.name, {})


def test_warm_start_keeps_unused_embeddings_and_admits_new_categories(week):
    base, continued = load_variant(week, "day-0", "-refit"), load_variant(week, "day-1")

    def get_embedding(model, user):
        field_index = model.encoder.fields.names.index("user")
        code = model.encoder.vocabularies["user"].values.to_pylist().index(user) + 2
        return model.classifier.table.weight[
            model.classifier.inputs.row_offsets[field_index] + code
        ]

    assert "u0" not in set(FIRST_DAY["user"])
    torch.testing.assert_close(get_embedding(continued, "u0"), get_embedding(base, "u0"))
    assert "u149" not in base.encoder.vocabularies["user"].values.to_pylist()
    assert not torch.equal(get_embedding(continued, "u149"), get_embedding(continued, "u148"))
    assert compute_auroc(continued, SECOND_DAY) > compute_auroc(base, SECOND_DAY)


def test_gate_promotes_a_sound_model_and_rejects_a_worse_one(week):
    options = ["--data", "day-2.csv", "--set", "columns.categorical=[]", "--set", "refit=false"]
    process = run_ctrflow(week, "run", "ads.yaml", *options, "--models", "lr", "--register", "ads")
    assert "models:/ads/3\nChampion rejected: its AUROC differs" in process.stdout, process.stderr
    client = create_client(week)
    first, second, third = (
        client.get_model_version("ads", str(number)).tags for number in (1, 2, 3)
    )
    assert [tags["gate.decision"] for tags in (first, second, third)] == [
        "promoted",
        "promoted",
        "rejected",
    ]
    assert str(client.get_model_version_by_alias("ads", "champion").version) == "2"
    test_auroc = read_results(week / "runs/day-1")["auroc"].iloc[0]
    assert float(second["gate.challenger_auroc"]) == pytest.approx(test_auroc)
    assert (second["gate.champion_version"], float(third["gate.difference.high"]) < 0) == (
        "1",
        True,
    )


def test_gate_excludes_the_test_rows_that_the_champion_trained_on(week):
    for _ in range(2):
        process = run_ctrflow(
            week,
            "run",
            "ads.yaml",
            "--models",
            "lr,fm,ensemble",
            "--register",
            "twice",
            "--set",
            "train.max_epochs=2",
        )
        assert process.returncode == 0, process.stderr
    row_count = int(create_client(week).get_model_version("twice", "2").tags["gate.row_count"])
    assert row_count == pytest.approx(0.2 * 2000, rel=0.2)  # The refit's own validation rows.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--models", "deepfm", "--data", "history.csv"], "was trained on rows of this run's"),
        (["--models", "lr,fm", "--data", "day-2.csv"], "models and dims must include one of its"),
        (["--models", "deepfm", "--set", "columns.numeric=[]"], "needs the same columns.numeric"),
    ],
    ids=["overlap", "no counterpart", "other features"],
)
def test_impossible_warm_start_is_rejected(week, options, message):
    source = "train.warm_start=runs/day-0/models/deepfm-d16-s0-refit"
    process = run_ctrflow(week, "run", "ads.yaml", "--set", source, *options, "--out", "bad")
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert message in process.stderr


def test_scheduled_recipe_compiles_with_a_refit_and_a_gate(week):
    options = SUBMIT_COMMAND[SUBMIT_COMMAND.index("--models") :]
    options = [option.replace("--register", "--set=register_as=ads") for option in options[:-1]]
    settings = ["--set", "cluster.tracking_uri=http://mlflow:5000", "--out", "pipeline.yaml"]
    process = run_ctrflow(week, "compile", "ads.yaml", *options, *settings)
    assert process.returncode == 0, process.stderr
    assert (week / "pipeline.yaml").read_text().count("image: ctrflow-train-cpu") == 3
