"""`ctrflow evaluate` and the gate for skill rankers, on a generated market."""

import pytest
from sklearn.metrics import roc_auc_score

from ctrflow.errors import InputError
from tests.support.comparisons import compare_directories, run_gate, save_model_data
from tests.support.market import NO_EXPLANATION, SkillsPipeline
from tests.support.paths import REPOSITORY

MODEL_NAMES = ("gbdt-no-demand", "gbdt-mentions")


def train_and_save(pipeline, name):
    output = pipeline.train_and_evaluate(name)
    return output, save_model_data(output.package, pipeline.directory / name / "weights")


@pytest.fixture(scope="module")
def trained(pipeline):
    """The evaluation of the better model, and the directories of both."""
    (output, good), (_, bad) = (train_and_save(pipeline, name) for name in MODEL_NAMES)
    return output, {"good": good, "bad": bad}


def list_postings(comparison):
    return set(next(iter(comparison.measurements.values())).predictions["posting"].to_pylist())


def test_training_directory_gives_the_runs_test_metrics(pipeline, trained):
    output, models = trained
    comparison, results = compare_directories(pipeline.directory, **models)
    assert results["verdict"].to_dict() == {"good": "leader", "bad": "worse"}
    for name in ("auroc", "auroc_low", "logloss", "ndcg_at_5", "ndcg_at_5_high", "precision_at_3"):
        assert results.loc["good", name] == pytest.approx(output.variant_result.metrics[name], 1e-4)
    rows = comparison.measurements["bad"].predictions.to_pandas()
    expected = roc_auc_score(rows["label"], rows["probability"])
    assert results.loc["bad", "auroc"] == pytest.approx(expected)


@pytest.mark.parametrize("change", ["id", "text"])
def test_reposted_and_edited_postings_are_not_new(change, market_tables, trained):
    output, models = trained
    tables = {name: market_tables[name].copy() for name in ("postings", "labels", "applicants")}
    postings, offset = tables["postings"], 10_000 * (change == "id")
    postings["text"] = postings["text"].str.replace("\n", "\r\n") + " Apply." * (change == "text")
    for table in tables.values():
        table["posting"] += offset
    comparison, _ = compare_directories(tables, good=models["good"])
    expected = output.predictions.to_pandas().query("split == 'test'")["posting"]
    assert list_postings(comparison) == {str(int(name) + offset) for name in expected}


def test_one_label_table_is_enough_and_none_is_an_error(market_tables, trained, tmp_path):
    market_tables["postings"].to_csv(path := tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match=r"has no labels\.csv or applicants\.csv"):
        compare_directories(path, **trained[1])
    with pytest.raises(InputError, match="a dict of tables with the keys 'postings' and 'labels'"):
        compare_directories(market_tables["postings"], **trained[1])
    market_tables["labels"].to_csv(tmp_path / "labels.csv", index=False)
    comparison, _ = compare_directories(path, **trained[1])
    assert list_postings(comparison) < set(market_tables["labels"]["posting"].astype(str))


def test_model_saved_by_0_3_0_is_evaluated_with_a_note(market_tables):
    directory = REPOSITORY / "tests/stored/format-1-others/skills"
    comparison, results = compare_directories(market_tables, old=directory)
    assert "old cannot tell whether it was trained" in comparison.notes[0]
    assert results.loc["old", "auroc"] > 0.5


def test_gate_rejects_only_a_significantly_worse_model(pipeline, trained):
    output, models = trained
    decision = run_gate(pipeline, models["bad"], models["good"])
    assert decision.challenger_value == pytest.approx(output.variant_result.metrics["auroc"], 1e-4)
    assert decision.decision == "promoted"
    assert run_gate(pipeline, models["good"], models["bad"]).decision == "rejected"


def test_gate_uses_shared_skills_of_postings_new_to_both(
    market_tables, pipeline, trained, tmp_path
):
    tables = market_tables | {"skills": market_tables["skills"][5:]}
    other = SkillsPipeline(tables, tmp_path, NO_EXPLANATION | {"split.seed": 1}).preprocess()
    other_output, champion = train_and_save(other, "lr")
    first, second = (
        output.predictions.to_pandas().query("split == 'test'")
        for output in (trained[0], other_output)
    )
    decision = run_gate(pipeline, champion, trained[1]["good"])
    assert decision.row_count == len(first.merge(second, on=["posting", "skill"])) > 0
