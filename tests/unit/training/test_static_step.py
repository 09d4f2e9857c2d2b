"""The static step against the sparse one, without a GPU. test_gpu.py replays it on one."""

import tempfile
from functools import partial

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close

from ctrflow.tasks.classification.config import FitConfig
from ctrflow.tasks.classification.training import train_variant
from ctrflow.tasks.recommendation.models.matrix_factorization.model import MatrixFactorization
from ctrflow.training import datasets, static_step, step_replay
from ctrflow.training.datasets import DiskDataset, ResidentBlockDataset
from ctrflow.training.device import CPU, Hardware
from ctrflow.training.embedding_trainer import create_embedding_trainer
from ctrflow.training.examples import Examples
from tests.support.networks import NETWORK_CASES, create_trainer, generate_examples, train_weights
from tests.support.steps import make_small_variant


def assert_same_training(create_trainer_with):
    """Weights agree to a small fraction of their update, and so do the reported losses."""
    trainer = create_trainer_with(step="sparse")
    initial = torch.cat([tensor.flatten() for tensor in trainer.model.state_dict().values()])
    expected, expected_losses = train_weights(trainer)
    actual, losses = train_weights(create_trainer_with(step="static"))
    assert (actual - expected).norm() < 2e-3 * (expected - initial).norm()
    assert losses == pytest.approx(expected_losses, abs=1e-5)


@pytest.mark.parametrize(("model", "network"), NETWORK_CASES)
def test_static_step_equals_sparse_step(model, network):
    """With row weights, a multi-valued field, dropout, weight decay and a partial last batch."""
    assert_same_training(partial(create_trainer, model, network, weight_decay=0.1))


@pytest.mark.parametrize(
    "settings",
    [
        {"table_l2": 0},
        {"table_learning_rate": 1e-3},
        {"schedule": "cosine"},
        {"average": False},
        {"batch_size": 4096},
    ],
    ids=str,
)
def test_static_step_equals_sparse_step_across_queue_refills(monkeypatch, settings):
    monkeypatch.setattr(static_step, "MAX_QUEUE_BYTES", 0)
    assert_same_training(partial(create_trainer, "deepfm", **settings))


def test_static_step_equals_sparse_step_for_matrix_factorization():
    generator = torch.Generator().manual_seed(0)
    users, items = torch.randint(20, (2, 300), dtype=torch.int32, generator=generator)
    examples = Examples((users, items), (users % 3 + items % 2).float())

    def create_trainer_with(step):
        torch.manual_seed(0)
        config = FitConfig(step=step, max_epochs=2, batch_size=64)
        return create_embedding_trainer(
            MatrixFactorization(20, 20, 4, 1.0), examples, config, Hardware()
        )

    assert_same_training(create_trainer_with)


def test_disk_and_resident_datasets_give_the_same_training(monkeypatch):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 1 << 10)
    monkeypatch.setattr(datasets, "BLOCKS_PER_BUFFER", 3)  # Each buffer ends in a partial batch.
    examples = generate_examples()
    with tempfile.TemporaryFile() as file:
        disk = DiskDataset(iter([examples]), len(examples.targets), 0, file, CPU)
        assert len(disk.buffer_sizes) > 2
        assert_same_training(partial(create_trainer, "deepfm", dataset=disk))
        from_disk, resident = (
            train_weights(create_trainer("deepfm", dataset=dataset, step="static"))
            for dataset in (disk, ResidentBlockDataset(examples, seed=0))
        )
    assert_close(resident, from_disk, rtol=0, atol=0)


def test_row_gradient_sums_do_not_depend_on_the_order_of_addition(monkeypatch):
    expected = train_weights(create_trainer("deepfm", step="static"))
    index_add, calls = torch.Tensor.index_add_, []

    def add_in_reverse(target, dim, indices, values):
        calls.append(len(indices))
        return index_add(target, dim, indices.flip(0), values.flip(0))

    monkeypatch.setattr(torch.Tensor, "index_add_", add_in_reverse)
    assert_close(train_weights(create_trainer("deepfm", step="static")), expected, rtol=0, atol=0)
    assert calls


@pytest.mark.parametrize(("model", "network"), NETWORK_CASES)
def test_static_step_reads_no_value_on_the_host(model, network):
    """A fake tensor has no values: reading one, or deriving a shape from one, raises."""
    step = create_trainer(model, network, step="static", weight_decay=0.1).step
    with FakeTensorMode(allow_non_fake_inputs=True):
        step.run_step()
        with pytest.raises(RuntimeError, match="_local_scalar_dense"):
            step.loss_sum.sum().item()


def test_training_reallocates_no_tensor_that_a_graph_holds():
    trainer = create_trainer("deepfm", step="static")

    def get_addresses():
        tensors = [*trainer.get_state_tensors(), *trainer.step.queue.get_arrays(), trainer.loss_sum]
        return [tensor.data_ptr() for tensor in tensors]

    expected = get_addresses()

    def validate_model(model):
        assert get_addresses() == expected
        return 0.5, 0.5

    trainer.fit(validate_model)
    trainer.load_state(*trainer.get_state())
    assert get_addresses() == expected


def capture_faithfully(function, device):
    function()  # A capture's warm-up changes the state.
    return function


def capture_nothing(function, device):
    return lambda: None


def capture_with_frozen_queue_index(function, device):
    return lambda: (function(), function.func.__self__.queue_index.zero_())


def capture_with_frozen_learning_rate(function, device):
    step = function.func.__self__
    return lambda: (step.learning_rates.fill_(step.learning_rates[0].item()), function())


def capture_with_nan(function, device):
    return lambda: (function(), function.func.__self__.table_optimizer.state.fill_(torch.nan))


def fail_capture(function, device):
    function()
    raise RuntimeError("operation not permitted when stream is capturing\nsecond line")


@pytest.mark.parametrize(
    ("capture", "mode", "reason"),
    [
        (capture_faithfully, "cuda-graph", ""),
        (capture_nothing, "static", "differs from an eager step's by a relative 1,"),
        (capture_with_frozen_queue_index, "static", "differs from an eager step's"),
        (capture_with_frozen_learning_rate, "static", "differs from an eager step's"),
        (capture_with_nan, "static", "by a relative nan"),
        (fail_capture, "static", "not permitted when stream is capturing"),
    ],
)
def test_replay_is_verified_and_leaves_the_result_unchanged(monkeypatch, capture, mode, reason):
    expected = train_weights(create_trainer("deepfm", step="static"))
    monkeypatch.setattr(step_replay, "capture_graph", capture)
    trainer = create_trainer("deepfm", step="cuda-graph")
    description = trainer.describe_step()
    assert description["step"] == mode
    assert ("step_fallback" in description) == bool(reason)
    assert reason in description.get("step_fallback", "")
    assert_close(train_weights(trainer), expected, rtol=0, atol=0)


DROPOUT_KEYS = ("dropout", "attention_dropout", "fcn_dropout")


@pytest.mark.slow
@pytest.mark.parametrize(("model", "network"), NETWORK_CASES)
def test_every_stage_compiles_as_one_graph_with_the_eager_result(monkeypatch, model, network):
    """Without Inductor, and without the CPU's form of dropout, which is never compiled."""
    compile_function, network = torch.compile, network | dict.fromkeys(DROPOUT_KEYS, 0)

    def compile_without_inductor(function, options, **settings):
        return compile_function(function, backend="aot_eager", **settings)

    monkeypatch.setattr(torch, "compile", compile_without_inductor)
    monkeypatch.setattr(step_replay, "capture_graph", capture_faithfully)
    expected = train_weights(create_trainer(model, network, step="static", weight_decay=0.1))
    trainer = create_trainer(model, network, step="compiled", weight_decay=0.1)
    assert trainer.describe_step() == {"step": "compiled"}
    assert_close(train_weights(trainer), expected, rtol=1e-4, atol=1e-4)


def test_failed_compilation_falls_back_to_the_uncompiled_graph(monkeypatch):
    def fail_compilation(stages):
        raise OSError("no C compiler")

    monkeypatch.setattr(step_replay, "capture_graph", capture_faithfully)
    monkeypatch.setattr(step_replay, "compile_stages", fail_compilation)
    assert create_trainer("fm", step="compiled").describe_step() == {
        "step": "cuda-graph",
        "step_fallback": "step compiled is unusable: no C compiler",
    }


@pytest.mark.parametrize(
    ("total_steps", "has_compiler", "expected"),
    [(10**3, True, "cuda-graph"), (10**6, True, "compiled"), (10**6, False, "cuda-graph")],
)
def test_only_long_runs_with_a_compiler_are_compiled(
    monkeypatch, total_steps, has_compiler, expected
):
    step, traffic = create_trainer("fm", step="static").step, iter(range(0, 10**12, 2 * 10**9))
    monkeypatch.setattr(step_replay, "capture_graph", capture_faithfully)
    monkeypatch.setattr(step_replay, "compile_stages", lambda stages: stages)
    monkeypatch.setattr(step_replay, "has_compiler", lambda: has_compiler)
    monkeypatch.setattr(step_replay, "count_traffic_bytes", lambda device: next(traffic))
    step.fill_queue(generate_examples(), torch.arange(2 * step.batch_size), [0.01, 0.02])
    assert step_replay.select_replay(step, None, total_steps).mode == expected


def test_fallback_is_recorded_with_the_variant(encoded):
    _, trained = train_variant(encoded, make_small_variant("fm", step="cuda-graph", max_epochs=1))
    assert trained.training.resolved_hyperparameters["step"] == "static"
    assert "a CUDA graph needs a GPU" in trained.training.resolved_hyperparameters["step_fallback"]


def test_several_processes_reject_the_static_step():
    with pytest.raises(ValueError, match=r"train.step=static needs train.processes=1, not 2"):
        FitConfig(step="static", processes=2)
