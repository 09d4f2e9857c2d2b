from kfp import dsl

from ctrflow.components.evaluate import evaluate
from ctrflow.results.records import read_outcome
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.records import EvaluatedClassifier
from ctrflow.tasks.classification.training import write_trained_model


def test_kubeflow_ui_gets_metrics_roc_curve_and_confusion_matrix(encoded, tmp_path):
    variant = Variant(model="fm", embedding_dim=4)
    write_trained_model(encoded, variant, tmp_path / "weights", tmp_path / "scores")
    paths = {name: tmp_path / name for name in ("scores", "weights", "evaluation", "saved_model")}
    paths["encoder"] = encoded.with_name("encoder")
    metrics, curves = dsl.Metrics(), dsl.ClassificationMetrics()
    evaluate.python_func(
        task="classify",
        variant=variant.model_dump_json(),
        metrics=metrics,
        curves=curves,
        **{name: dsl.Artifact(uri=str(path)) for name, path in paths.items()},
    )
    expected = read_outcome(paths["evaluation"], EvaluatedClassifier).evaluation.test
    assert metrics.metadata["auroc"] == expected.auroc
    rows = [row["row"] for row in curves.metadata["confusionMatrix"]["rows"]]
    assert rows == [[expected.tn, expected.fp], [expected.fn, expected.tp]]
    first, *_, last = curves.metadata["confidenceMetrics"]
    assert (first["recall"], last["recall"], last["falsePositiveRate"]) == (0, 1, 1)
