import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.training import train_variant
from ctrflow.training.device import Hardware


@pytest.mark.parametrize(
    ("settings", "limit_bytes", "remedy"),
    [
        (
            {"model": "dnn", "network": {"hidden": [16_384] * 16}},
            2e7,
            r"reduce dims \(currently 4\) or the layer sizes under network",
        ),
        (
            {"model": "fm", "embedding_dim": 1024},
            2e7,
            r"reduce dims \(currently 1024\) or increase preprocess.min_count",
        ),
        (
            {"model": "autoint", "network": {"attention_heads": 64}, "train": {"batch_size": 512}},
            2e7,
            r"reduce train.batch_size \(currently 512\)",
        ),
        ({"model": "lr"}, 1e6, r"reduce train.baseline_rows \(currently 2000000\)"),
    ],
    ids=["weights", "table", "activations", "baseline"],
)
def test_model_that_exceeds_the_memory_limit_is_rejected_with_a_remedy(
    encoded, monkeypatch, settings, limit_bytes, remedy
):
    monkeypatch.setattr(Hardware, "get_memory_limit", lambda self: limit_bytes)
    variant = Variant(**{"embedding_dim": 4, "train": {"batch_size": 8}} | settings)
    message = rf"estimated memory [\d.]+ GB exceeds the 0.0 GB limit of device '\w+'; {remedy}"
    with pytest.raises(InputError, match=message):
        train_variant(encoded, variant)
