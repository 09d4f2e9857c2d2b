"""The split step: assign each event to a split, and mark the events that models must predict."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.data.io.partitions import read_columns, write_part
from ctrflow.data.schema import SPLIT, SPLITS, TIME
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.config import SplitStepConfig
from ctrflow.tasks.recommendation.objectives import get_objective
from ctrflow.tasks.recommendation.schema import ITEM, TARGET, TEST, TRAIN, USER, VAL
from ctrflow.tasks.recommendation.split_strategies import ITEMS_PER_TARGET

USER_CONDITIONS = {
    "user": f" with {ITEMS_PER_TARGET} or more known items",
    "last": f" with {len(SPLITS)} or more distinct items",
}
"""By `split.by`, the users who can have a target."""


def write_split(sample_directory: Path, config: SplitStepConfig, output_directory: Path) -> None:
    objective = get_objective(config.is_rating_task)
    events = read_columns(sample_directory, [USER, ITEM, TIME, *objective.label_columns])
    splits, is_target = objective.assign_splits(events, config)
    users, items = events[USER].to_numpy(), events[ITEM].to_numpy()
    if not (items[splits == TRAIN] >= 0).any():
        raise InputError(f"split.by={config.by} leaves no item events in the training split")
    for split in (VAL, TEST):
        if len(np.unique(users[is_target & (splits == split)])) < 2:
            condition = USER_CONDITIONS.get(config.by, "")
            raise InputError(
                f"split.by={config.by} leaves fewer than two users{condition} in the "
                f"{SPLITS[split]} split; use more rows, or change split.by or split.ratios"
            )
    with create_atomic_directory(output_directory) as directory:
        write_part(directory, 0, pa.table({SPLIT: splits, TARGET: is_target}))
        write_manifest(directory, config)
