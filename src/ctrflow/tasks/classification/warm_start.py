"""Initialize a network from its counterpart in a saved model."""

from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file
from torch import Tensor

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.schema import BASE_MODEL_DIRECTORY
from ctrflow.errors import TrainingError
from ctrflow.results.records import WEIGHTS_FILE
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import OTHER, Fields
from ctrflow.tasks.classification.export import ModelCard
from ctrflow.tasks.classification.models.additive import AdditiveModel, create_field_lookup

TABLE_NAME = "table.weight"
WARM_START_SETTINGS = {
    "train.table_l2": 0,
    "train.learning_rate": 1e-3,
    "train.checks_per_epoch": 4,
}
"""They replace `auto`. An L2 penalty would erase the rows that the new data does not read."""


class WarmStart(NamedTuple):
    variant: Variant
    """That of the saved network."""
    fields: Fields
    state: dict[str, Tensor]

    @classmethod
    def find_for_variant(cls, encoded_directory: Path, variant: Variant) -> Self | None:
        directory = encoded_directory / BASE_MODEL_DIRECTORY
        if not (variant.train.warm_start and directory.exists()):
            return None
        card = read_summary(directory, ModelCard)
        if not (counterpart := card.variant.find_counterpart(variant)):
            return None
        trained, prefix = counterpart
        state = {
            name.removeprefix(prefix): tensor
            for name, tensor in load_file(directory / WEIGHTS_FILE).items()
            if name.startswith(prefix)
        }
        return cls(trained, card.fields, state)

    def initialize_model(self, model: AdditiveModel, logit_correction: float) -> None:
        """A new category starts from the row of unknown values, as which it was scored before."""
        saved_lookup = create_field_lookup(self.variant, self.fields)
        saved_counts, counts = saved_lookup.field_row_counts, model.inputs.field_row_counts
        state = self.state | {"bias": self.state["bias"] - logit_correction}
        try:
            fields = zip(self.state[TABLE_NAME].split(saved_counts), counts, strict=True)
            state[TABLE_NAME] = torch.cat(
                [
                    torch.cat([rows, rows[OTHER].expand(count - len(rows), -1)])
                    for rows, count in fields
                    if count
                ]
            )
            model.load_state_dict(state)
        except RuntimeError as error:
            raise TrainingError(
                f"{self.variant.name} in train.warm_start has other shapes than this variant; "
                "use the same settings under network"
            ) from error
