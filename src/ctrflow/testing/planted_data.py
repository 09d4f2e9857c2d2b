"""Generated rows with known effects, for the classifier contract."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ctrflow.arrays import PADDING
from ctrflow.config.data import Columns, DataConfig, SampleConfig, SplitConfig
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.splitting import write_split
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.classification.encoding import MISSING, OTHER
from ctrflow.tasks.classification.preprocessing import write_encoded_splits

PLANTED_COLUMNS = {
    "numeric": ["x", "y"],
    "categorical": ["a", "b", "noise"],
    "multi_valued": ["tags"],
}


def get_planted_columns(column_keys: Collection[str] = ()) -> dict[str, Any]:
    """Return PLANTED_COLUMNS, with the optional keys `column_keys` set too."""
    columns: dict[str, Any] = dict(PLANTED_COLUMNS)
    if "sequences" in column_keys:
        columns |= {"multi_valued": [], "sequences": {"tags": "noise"}}
    if "auxiliary_labels" in column_keys:
        columns["auxiliary_labels"] = ["conversion"]
    return columns


def generate_planted_rows() -> pd.DataFrame:
    """The label depends on `x` and on whether `a` equals `b`, and on no other column.

    `conversion` is the label if `y` is positive.
    """
    rng, row_count = np.random.default_rng(0), 3000
    a, b, noise = rng.integers(2, size=(3, row_count))
    x, y = rng.normal(size=(2, row_count))
    logits = 1.5 * x + np.where(a == b, 2.5, -2.5) - 1
    label = rng.random(row_count) < 1 / (1 + np.exp(-logits))
    y[rng.random(row_count) < 0.2] = math.nan
    tags = ["|".join(rng.choice(list("pqrs"), rng.integers(4))) for _ in range(row_count)]
    return pd.DataFrame(
        {"label": label, "x": x, "y": y, "a": a, "b": b, "noise": noise, "tags": tags}
    ).assign(conversion=label & (y > 0))


def encode_rows(rows: pd.DataFrame, directory: Path, **columns: Any) -> Path:
    """Run the data steps in `directory`, and return the directory of the encoded rows."""
    path, sample, split = directory / "rows.csv", directory / "sample", directory / "split"
    rows.to_csv(path, index=False)
    source = fingerprint_click_log(DataConfig(path=str(path)), Columns.model_validate(columns))
    write_sample(source, SampleConfig(), sample)
    write_split(sample, SplitConfig(by="label"), split)
    encoded, encoder, profile = (directory / name for name in ("encoded", "encoder", "profile"))
    write_encoded_splits(sample, split, PreprocessConfig(), encoded, encoder, profile)
    return encoded


def create_edge_case_features() -> tuple[Tensor, Tensor, Tensor]:
    """Return four encoded rows of PLANTED_COLUMNS, with extreme, missing and unseen values."""
    numbers = torch.tensor([[-1e4, 0.25], [math.nan, math.nan], [0.5, 1e4], [0, 0]])
    codes = torch.tensor([[2, 3, 2], [MISSING] * 3, [OTHER] * 3, [3, OTHER, 2]], dtype=torch.int32)
    tags = [[2, 3, 3], [MISSING, PADDING, PADDING], [OTHER, 4, PADDING], [5, PADDING, PADDING]]
    return numbers, codes, torch.tensor(tags, dtype=torch.int32)
