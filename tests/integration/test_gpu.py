"""Needs neither KFP nor MLflow: `make gpu` runs it without conftest.py."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from ctrflow.config.data import CRITEO, Columns, DataConfig, SampleConfig, SplitConfig
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.splitting import write_split
from ctrflow.data.synthetic import generate_click_log
from ctrflow.tasks.classification import memory_estimate
from ctrflow.tasks.classification.config import PreprocessConfig, Variant
from ctrflow.tasks.classification.dataset import load_examples, predict_logits
from ctrflow.tasks.classification.distributed_training import launch_training
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.preprocessing import write_encoded_splits
from ctrflow.tasks.classification.training import train_variant, write_trained_model
from ctrflow.tasks.recommendation.config import (
    EventColumns,
    EventSampleConfig,
    EventSource,
    PreprocessStepConfig,
    SplitStepConfig,
)
from ctrflow.tasks.recommendation.config import Variant as Recommender
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.training import datasets
from ctrflow.training.step_replay import has_compiler
from tests.support.networks import NETWORK_CASES, create_trainer, train_weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NO_DROPOUT = {"dropout": 0, "attention_dropout": 0}
torch.set_num_threads(1)


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """Generated rows with weights and a multi-valued field."""
    directory, rng = tmp_path_factory.mktemp("clicks"), np.random.default_rng(0)
    tags = pa.array([rng.choice(list("abcde"), rng.integers(4)).tolist() for _ in range(4000)])
    table = (
        generate_click_log(4000)[0]
        .append_column("tags", tags)
        .append_column("w", [rng.random(4000)])
    )
    pq.write_table(table, directory / "log.parquet")
    columns = Columns(
        numeric=CRITEO.numeric, categorical=CRITEO.categorical, multi_valued=["tags"], weight="w"
    )
    source = fingerprint_click_log(DataConfig(path=str(directory / "log.parquet")), columns)
    write_sample(source, SampleConfig(), directory / "sample")
    write_split(directory / "sample", SplitConfig(), directory / "split")
    outputs = (directory / name for name in ("encoded", "encoder", "profile"))
    write_encoded_splits(directory / "sample", directory / "split", PreprocessConfig(), *outputs)
    return directory / "encoded"


def make_variant(model, network=None, **train):
    return Variant(
        model=model,
        embedding_dim=4,
        network={"hidden": [32, 16], "cin": [8, 8, 8], "attention_size": 4} | (network or {}),
        train={"device": "cuda", "max_epochs": 1, "batch_size": 64} | train,
        explain={"rows": 64},
    )


def train_and_predict(clicks, settings):
    model, _ = train_variant(clicks, settings)
    return predict_logits(model, load_examples(clicks, "test", model.bias.device).features)


@pytest.mark.skipif(not (torch.cuda.is_available() and has_compiler()), reason="needs a compiler")
@pytest.mark.parametrize("model", ["xdeepfm", "autoint-plus"])
def test_compiled_step_agrees_with_eager_steps(model):
    settings = {"device": "cuda", "weight_decay": 0.1}
    expected, expected_losses = train_weights(create_trainer(model, step="static", **settings))
    trainer = create_trainer(model, step="compiled", **settings)
    assert trainer.describe_step() == {"step": "compiled"}
    weights, losses = train_weights(trainer)
    assert (weights - expected).norm() < 1e-3 * expected.norm()
    assert losses == pytest.approx(expected_losses, abs=1e-5)


@pytest.mark.parametrize(("model", "network"), NETWORK_CASES)
def test_gpu_agrees_with_cpu(clicks, model, network):
    def make_settings(device, precision):
        return make_variant(model, network | NO_DROPOUT, device=device, precision=precision)

    cpu, gpu = (
        train_and_predict(clicks, make_settings(device, "float32")) for device in ("cpu", "cuda")
    )
    assert (gpu - cpu).std() < 0.02 * cpu.std()
    # Rounding changes the trajectory, but the validation loss must be similar.
    float32_loss, bfloat16_loss = (
        train_variant(clicks, make_settings("cuda", precision))[1].training.best_validation.val_loss
        for precision in ("float32", "bfloat16")
    )
    assert bfloat16_loss == pytest.approx(float32_loss, abs=0.01)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("model", "network"), NETWORK_CASES)
def test_graph_replay_equals_eager_steps(model, network, precision):
    """Bit for bit, which also shows that each replay draws a new dropout mask."""
    settings = {"device": "cuda", "precision": precision, "weight_decay": 0.1}
    expected = train_weights(create_trainer(model, network, step="static", **settings))
    trainer = create_trainer(model, network, **settings)
    assert trainer.describe_step() == {"step": "cuda-graph"}
    torch.testing.assert_close(train_weights(trainer), expected, rtol=0, atol=0)


@pytest.mark.parametrize("only_while_capturing", [False, True])
def test_training_continues_after_a_failed_capture(monkeypatch, only_while_capturing):
    expected = train_weights(create_trainer("deepfm", device="cuda", step="static"))
    compute_loss = AdditiveModel.compute_loss

    def compute_loss_and_synchronize(*arguments):
        loss = compute_loss(*arguments)
        if not only_while_capturing:
            loss.item()
        elif torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()
        return loss

    with monkeypatch.context() as patch:
        patch.setattr(AdditiveModel, "compute_loss", compute_loss_and_synchronize)
        trainer = create_trainer("deepfm", device="cuda")
    assert trainer.describe_step()["step"] == "static"
    assert "step cuda-graph is unusable" in trainer.describe_step()["step_fallback"]
    torch.testing.assert_close(train_weights(trainer), expected, rtol=0, atol=0)
    assert create_trainer("deepfm", device="cuda").describe_step() == {"step": "cuda-graph"}


def test_resumed_graph_replay_equals_uninterrupted_training(clicks, tmp_path, monkeypatch):
    settings = make_variant("deepfm", max_epochs=2, checks_per_epoch=3, checkpoint_seconds=0)
    expected = train_and_predict(clicks, settings)
    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        train_variant(clicks, settings, lambda record: record.epoch > 0.5 and 1 / 0)
    assert list(tmp_path.glob("*/trainer"))
    assert np.array_equal(train_and_predict(clicks, settings), expected)


@pytest.mark.parametrize("model", ["xdeepfm", "dcn-mix", "autoint-plus"])
def test_the_same_seed_gives_the_same_predictions(clicks, model):
    first, repeated, other = (
        train_and_predict(clicks, make_variant(model, seed=seed)) for seed in (3, 3, 4)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other, atol=1e-3)


def test_the_train_step_writes_its_outputs(clicks, tmp_path):
    trained = write_trained_model(
        clicks, make_variant("dcnv2"), tmp_path / "model", tmp_path / "scores"
    )
    assert trained.training.resolved_hyperparameters["device"] == "cuda"
    assert trained.training.resolved_hyperparameters["step"] == "cuda-graph"
    assert "step_fallback" not in trained.training.resolved_hyperparameters
    assert pq.read_table(tmp_path / "scores" / "predictions.parquet").num_rows == 1600


@pytest.mark.parametrize("is_resident", [False, True])
def test_block_shuffling_and_a_checkpoint_agree_with_the_cpu(
    clicks, tmp_path, monkeypatch, is_resident
):
    if not is_resident:
        monkeypatch.setattr("ctrflow.tasks.classification.training.fits_on_gpu", lambda *_: False)
    monkeypatch.setattr(memory_estimate, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 1 << 12)
    settings = {"precision": "float32", "checkpoint_seconds": 0, "checks_per_epoch": 3}
    cpu = train_and_predict(clicks, make_variant("fm", device="cpu", **settings))
    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        train_variant(clicks, make_variant("fm", **settings), lambda record: 1 / 0)
    assert (
        train_and_predict(clicks, make_variant("fm", **settings)) - cpu
    ).std() < 0.02 * cpu.std()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_agree_with_one(clicks, tmp_path):
    results = []
    for count in (1, 2):
        settings = make_variant("xdeepfm", {"dropout": 0}, precision="float32", processes=count)
        out = tmp_path / str(count)
        launch_training(clicks, settings, out / "weights", out / "scores", print)
        results.append(pq.read_table(out / "scores" / "predictions.parquet")["logit"].to_numpy())
    assert (results[1] - results[0]).std() < 0.02 * results[0].std()


@pytest.mark.parametrize(
    ("model", "user_encoder"),
    [(model, "attention") for model in ("ease", "elsa", "two-tower", "naecf", "deepconn", "mf")]
    + [("two-tower", "gru")],
)
def test_recommender_on_gpu_agrees_with_cpu(tmp_path, model, user_encoder):
    for library in ("pandas", "scipy", "sklearn"):
        pytest.importorskip(library)
    from ctrflow.tasks.recommendation import preprocessing, sampling, splitting, training

    is_rating_task = MODELS[model].is_rating_task
    names = ("time", "event", "query", "title", "category", "rating", "review")
    columns = EventColumns(**{name: name for name in names})
    unread = {"word_vectors": None, "vectors_fingerprint": None, "fingerprint": "", "code": ""}
    source = EventSource(generated_rows=4000, columns=columns, **unread)
    sample, split, *outputs = (tmp_path / name for name in ("sample", "split", "a", "b", "c"))
    sampling.write_sample(source, EventSampleConfig(), sample)
    splitting.write_split(sample, SplitStepConfig(by="time", is_rating_task=is_rating_task), split)
    encoding = PreprocessStepConfig(
        document_words=32, word_size=8, builds_documents=is_rating_task, max_ease_items=0
    )
    preprocessing.write_encoded(sample, split, encoding, *outputs)

    def predict_on(device):
        network = {"dropout": 0, "user_encoder": user_encoder, "l2": 10, "skip_minutes": [0]}
        network |= {"reconstruction": [1]}
        train = {"device": device, "max_epochs": 1}
        settings = Recommender(model=model, embedding_dim=8, network=network, train=train)
        training.write_trained(
            outputs[0], settings, tmp_path / f"{device}-weights", tmp_path / device
        )
        table = pq.read_table(tmp_path / device / "predictions.parquet").to_pydict()
        return np.hstack(table["prediction" if is_rating_task else "scores"])

    cpu, gpu = predict_on("cpu"), predict_on("cuda")
    assert (gpu - cpu).std() < 0.02 * cpu.std()
