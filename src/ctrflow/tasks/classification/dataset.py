"""Read encoded rows as tensors, and compute a model's logits in batches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import (
    RowMask,
    filter_batches,
    group_into_parts,
    list_parts,
    read_array,
    read_part,
)
from ctrflow.data.schema import LABEL, WEIGHT, get_feature_column
from ctrflow.modules.bags import PackedLists
from ctrflow.tasks.classification.encoding import ColumnsByName, Fields
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.training.examples import Examples

SCORING_BATCH_SIZE = {"cpu": 1 << 11, "cuda": 1 << 15}


class ListLengths(NamedTuple):
    max_length: int
    mean_length: float


@torch.no_grad()
def compute_logits(model: Callable[..., Tensor], features: Sequence[Any]) -> Tensor:
    batch_size = SCORING_BATCH_SIZE[features[0].device.type]
    batches = zip(*(tensor.split(batch_size) for tensor in features), strict=True)
    return torch.cat([model(*batch) for batch in batches])


def predict_logits(model: Callable[..., Tensor], features: Sequence[Any]) -> NDArray[np.float32]:
    return compute_logits(model, features).cpu().numpy()


def build_features(
    fields: Fields, encoded: ColumnsByName, row_count: int, widths: Sequence[int] = ()
) -> tuple[Any, ...]:
    """Return a model's inputs. `widths` has the padded width of each list-valued field."""
    features: list[Any] = list(map(torch.from_numpy, fields.build_matrices(encoded, row_count)))
    for field, width in zip_longest(fields.multi_valued, widths):
        lists = encoded[get_feature_column(field.name)]
        lists = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
        values = torch.tensor(lists.flatten().to_numpy())
        lengths = torch.tensor(lists.value_lengths().to_numpy(), dtype=torch.int64)
        features.append(PackedLists.from_lengths(values, lengths, width or int(lengths.max())))
    return tuple(features)


def read_examples(
    encoded_directory: Path,
    split: str,
    mask: RowMask = None,
    excluded_fields: Sequence[str] = (),
    label_columns: Sequence[str] = (LABEL,),
) -> Iterator[Examples]:
    """Yield the rows of `split` that `mask` selects, in parts independent of the file layout.

    Row weights are scaled to a mean of 1. With several `label_columns`, the targets are a matrix.
    """
    summary, directory = read_summary(encoded_directory, EncodedSummary), encoded_directory / split
    fields = summary.fields.drop_numeric_fields(excluded_fields)
    widths = [lengths.max_length for lengths in measure_lists(directory, fields)]
    if summary.weighted:
        selection = slice(None) if mask is None else mask
        mean_weight = read_array(directory, WEIGHT)[selection].mean(dtype=float)
    batches = (batch for path in list_parts(directory) for batch in read_part(path).to_batches())
    for part in group_into_parts(filter_batches(batches, mask)):
        weights = None
        if summary.weighted:
            weights = torch.tensor(part[WEIGHT].to_numpy() / mean_weight, dtype=torch.float32)
        labels = np.column_stack([part[name].to_numpy() for name in label_columns])
        targets = torch.tensor(labels, dtype=torch.float32).squeeze(1)
        yield Examples(build_features(fields, part, len(part), widths), targets, weights)


def load_examples(
    encoded_directory: Path,
    split: str,
    device: torch.device,
    mask: RowMask = None,
    excluded_fields: Sequence[str] = (),
    label_column: str = LABEL,
) -> Examples:
    split_size = read_summary(encoded_directory, EncodedSummary).counts[split].total
    row_count = split_size if mask is None else int(mask.sum())
    parts = read_examples(encoded_directory, split, mask, excluded_fields, [label_column])
    return Examples.concatenate_parts(parts, row_count, device)


def measure_lists(split_directory: Path, fields: Fields) -> list[ListLengths]:
    """Return the lengths of each list-valued field."""
    results = []
    for field in fields.multi_valued:
        names = [get_feature_column(field.name)]
        columns = (read_part(path, names)[0] for path in list_parts(split_directory))
        lengths = np.concatenate([np.asarray(pc.list_value_length(each)) for each in columns])
        results.append(ListLengths(int(lengths.max()), float(lengths.mean())))
    return results
