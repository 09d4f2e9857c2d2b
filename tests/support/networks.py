"""Small networks on generated tensors. Imports nothing that a GPU host's PyTorch image lacks."""

import torch

from ctrflow.arrays import PADDING
from ctrflow.modules.bags import PackedLists
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import CategoricalField, Fields, NumericField
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.registry import MODELS
from ctrflow.training.device import select_hardware
from ctrflow.training.embedding_trainer import create_embedding_trainer
from ctrflow.training.examples import Examples

STUDY_SETTINGS = {
    "cin_normalised": True,
    "layer_norm": True,
    "numeric": "linear",
    "attention_form": "code",
}
NETWORK_CASES = [
    *((model, {}) for model, spec in MODELS.builtins.items() if spec.reads_setting("train.step")),
    ("xdeepfm", STUDY_SETTINGS),
    ("autoint", STUDY_SETTINGS | {"attention_dropout": 0.1, "attention_layers": 2}),
    ("dcnv2", {"field_dims": "by-vocabulary", "cross_structure": "stacked", "cross_rank": "full"}),
]
VOCABULARY_SIZES = (3, 40, 2000)
FIELDS = Fields(
    numeric=[NumericField(name=name, mean=0, deviation=1, knots=(-1, 0, 2)) for name in "xy"],
    categorical=[CategoricalField(name=f"c{size}", kept_values=size) for size in VOCABULARY_SIZES],
    multi_valued=[CategoricalField(name="tags", kept_values=9)],
)
HISTORY = CategoricalField(name="history", kept_values=40, source="c40")
EXTENDED_FIELDS = FIELDS.model_copy(
    update={"multi_valued": (*FIELDS.multi_valued, HISTORY), "auxiliary_labels": ("u", "v")}
)


def generate_examples(row_count=300, device="cpu", is_extended=False):
    """With missing numbers, frequent and rare categories, lists and row weights."""
    generator = torch.Generator().manual_seed(0)

    def draw_codes(size, *shape):
        return torch.randint(size, (row_count, *shape), dtype=torch.int32, generator=generator)

    numbers = torch.randn(row_count, 2, generator=generator)
    codes, tags = torch.stack([*map(draw_codes, VOCABULARY_SIZES)], 1), draw_codes(9, 3)
    targets = (numbers[:, 0] + codes[:, 0] + draw_codes(3) > 2).float()
    numbers[draw_codes(5, 2) == 0] = torch.nan
    tags[torch.arange(3) > draw_codes(3, 1)] = PADDING
    weights, lists = (1 + draw_codes(3)) / 2, [tags]
    if is_extended:
        lists.append(draw_codes(40, 7).masked_fill(torch.arange(7) > draw_codes(7, 1), PADDING))
        targets = torch.stack([targets, targets * draw_codes(2), targets * (codes[:, 1] % 2)], 1)
    examples = Examples((numbers, codes, *map(PackedLists.from_padded, lists)), targets, weights)
    return examples.replace_arrays([array.to(device) for array in examples.get_arrays()])


def create_trainer(model, network=None, dataset=None, **train):
    variant = Variant(
        model=model,
        embedding_dim=4,
        network={"hidden": [32, 16], "cin": [8, 8, 8], "attention_size": 4} | (network or {}),
        train={"device": "cpu", "precision": "float32", "max_epochs": 2, "batch_size": 64} | train,
    )
    hardware = select_hardware(variant.train)
    torch.manual_seed(0)
    is_extended = bool(variant.spec.required_columns)
    fields = EXTENDED_FIELDS if is_extended else FIELDS
    module = AdditiveModel(variant, fields, 0.4, [0.2] * len(fields.auxiliary_labels))
    dataset = dataset or generate_examples(device=hardware.device, is_extended=is_extended)
    return create_embedding_trainer(module.to(hardware.device), dataset, variant.train, hardware)


def train_weights(trainer):
    """Return the final averaged weights as one vector, and the training losses."""
    history = trainer.fit(lambda model: (0.5, len(trainer.history)))
    weights = torch.cat([tensor.flatten() for tensor in trainer.model.state_dict().values()])
    return weights.cpu(), [record.train_loss for record in history]
