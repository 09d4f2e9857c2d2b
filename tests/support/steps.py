"""Run the data steps, recompute a run's metrics with scikit-learn, and start local servers."""

import socket
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from ctrflow.config.data import CRITEO, Columns, DataConfig, SampleConfig, SplitConfig
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.splitting import write_split
from ctrflow.tasks.classification.config import PreprocessConfig, Variant
from ctrflow.tasks.classification.models.registry import MODELS
from ctrflow.tasks.classification.preprocessing import write_encoded_splits


def run_sample_step(path, output_directory, columns=CRITEO, **settings):
    source = fingerprint_click_log(DataConfig(path=str(path)), columns)
    return write_sample(source, SampleConfig(**settings), output_directory)


def make_small_variant(model="xdeepfm", network=None, explain=0, **train):
    return Variant(
        model=model,
        embedding_dim=4 if MODELS[model].reads_setting("embedding_dim") else None,
        network={"hidden": [32, 16], "cin": [8, 8, 8], "attention_size": 4} | (network or {}),
        train={"device": "cpu"} | train,
        explain={"rows": explain},
    )


def encode_frame(frame, directory, by="label", **columns):
    """Encode a DataFrame with a column named `label`."""
    directory.mkdir(exist_ok=True)
    frame.to_csv(directory / "log.csv", index=False)
    return run_data_steps(directory / "log.csv", directory, Columns(**columns), by) / "encoded"


def run_data_steps(path, directory, columns=CRITEO, by="label", **settings):
    run_sample_step(path, directory / "sample", columns)
    write_split(directory / "sample", SplitConfig(by=by), directory / "split")
    config = PreprocessConfig(**settings)
    outputs = (directory / name for name in ("encoded", "encoder", "profile"))
    write_encoded_splits(directory / "sample", directory / "split", config, *outputs)
    return directory


def read_results(output_directory):
    return pd.read_csv(output_directory / "results.csv", index_col="variant")


def compute_scikit_learn_ece(labels, scores, strategy):
    rates, means = calibration_curve(labels, scores, n_bins=10, strategy=strategy)
    fractions = np.linspace(0, 1, 11)
    edges = np.percentile(scores, fractions * 100) if strategy == "quantile" else fractions
    counts = np.bincount(np.searchsorted(edges[1:-1], scores))
    return np.average(abs(rates - means), weights=counts[counts > 0])


def compute_scikit_learn_metrics(labels, scores, threshold):
    predicted = scores >= threshold
    tn, fp, fn, tp = metrics.confusion_matrix(labels, predicted).ravel()
    return {
        "auroc": metrics.roc_auc_score(labels, scores),
        "logloss": metrics.log_loss(labels, scores),
        "ece": compute_scikit_learn_ece(labels, scores, "quantile"),
        "ece_equal_width": compute_scikit_learn_ece(labels, scores, "uniform"),
        "threshold": threshold,
        "accuracy": metrics.accuracy_score(labels, predicted),
        "precision": metrics.precision_score(labels, predicted, zero_division=0),
        "recall": metrics.recall_score(labels, predicted),
        "f1": metrics.f1_score(labels, predicted),
    } | {"tp": tp, "fp": fp, "tn": tn, "fn": fn}


def compute_scikit_learn_threshold(labels, scores):
    false_positive_rates, true_positive_rates, thresholds = metrics.roc_curve(
        labels, scores, drop_intermediate=False
    )
    return thresholds[1:][np.argmax((true_positive_rates - false_positive_rates)[1:].round(12))]


def assert_results_match_predictions(output_directory):
    results = read_results(output_directory)
    assert len(results) > 0
    assert results.query("model != 'ensemble'")["val_auroc"].is_monotonic_decreasing
    for variant, reported in results.iterrows():
        rows = pd.read_parquet(output_directory / "predictions" / f"{variant}.parquet")
        val, test = (
            (split_rows["label"].to_numpy(), split_rows["probability"].to_numpy())
            for split_rows in (rows[rows["split"] == split] for split in ("val", "test"))
        )
        expected = compute_scikit_learn_metrics(*test, compute_scikit_learn_threshold(*val))
        if reported["model"] != "ensemble":  # Its validation metrics are cross-validated.
            expected["val_auroc"] = metrics.roc_auc_score(*val)
            expected["val_logloss"] = metrics.log_loss(*val)
        assert reported[list(expected)].to_dict() == pytest.approx(expected, abs=1e-12)


def assert_same_results(first_directory, second_directory):
    tables = [
        read_results(output_directory).drop(columns=["train_seconds", "rows_per_second"])
        for output_directory in (first_directory, second_directory)
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    for name in (f"predictions/{variant}.parquet" for variant in tables[0].index):
        assert pd.read_parquet(first_directory / name).equals(
            pd.read_parquet(second_directory / name)
        )


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serve_http(handler):
    """Serve HTTP on loopback, and yield the server with a `url` attribute."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
