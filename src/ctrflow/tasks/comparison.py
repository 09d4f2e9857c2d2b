"""What the tasks share to compare saved models, in `ctrflow evaluate` and the registry's gate."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.locations import Location
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.errors import InputError
from ctrflow.results.model_comparison import ModelComparison
from ctrflow.results.release import GateDecision
from ctrflow.tasks.model_source import open_model_data

CHALLENGER, CHAMPION = "the new version", "the champion"
MIN_GATE_GROUPS = 20
"""With fewer users or postings, even a much worse model would not be significantly worse."""

type ReadBatches = Callable[[ColumnSelection], Iterable[RawBatch]]


class InsufficientRowsError(InputError):
    """Too few rows are new to all of the compared models."""


class LoadedModel[Predictor](NamedTuple):
    predictor: Predictor
    directory: Path
    """The model's `data/<predictor type>` directory."""


class EvaluationData(NamedTuple):
    source: Any
    """A path, a URL, or rows in memory."""
    file_pattern: str | None = None
    encoding: str = "utf-8"

    @property
    def path(self) -> str | None:
        return str(self.source) if isinstance(self.source, str | Path) else None

    @contextmanager
    def open_table(self) -> Iterator[ReadBatches]:
        if self.path is None:
            yield partial(read_in_memory, self.source)
            return
        with Location(self.path, self.file_pattern).open_files() as files:
            yield partial(read_raw_batches, files.tables)


class GateInputs(NamedTuple):
    champion_directory: Path
    challenger_uri: str
    predictions_path: Path
    """Of the run's best variant."""
    rows_directory: Path
    splits_directory: Path


def describe_unknown_overlap(model_name: str, noun: str) -> str:
    return f"{model_name} cannot tell whether it was trained on any of these {noun}"


def select_unfitted_rows(
    fitted_masks: Mapping[str, NDArray[np.bool_] | None], row_count: int, noun: str
) -> tuple[NDArray[np.bool_], list[str]]:
    """Return a mask of the rows that no model was fitted on, and notes on that selection.

    The mask of a model that has no record of its rows is None.
    """
    is_new, notes = np.ones(row_count, bool), []
    names_by_count: dict[int, list[str]] = {}
    for name, is_fitted in fitted_masks.items():
        if is_fitted is None:
            notes.append(
                f"{describe_unknown_overlap(name, noun)}, as an earlier ctrflow saved it; "
                "if it was, its metrics are too optimistic"
            )
        elif is_fitted.any():
            is_new &= ~is_fitted
            names_by_count.setdefault(int(is_fitted.sum()), []).append(name)
    notes += [
        f"{count:,} of {row_count:,} {noun} were used to fit {', '.join(names)}, and are not scored"
        for count, names in names_by_count.items()
    ]
    return is_new, notes


def build_shortage_error(notes: Sequence[str], problem: str) -> InsufficientRowsError:
    return InsufficientRowsError("; ".join([problem, *notes]))


def decide_from_models[Predictor](
    inputs: GateInputs,
    load_predictor: Callable[[Path], Predictor],
    record_file: str,
    compare_models: Callable[[Mapping[str, LoadedModel[Predictor]]], ModelComparison],
) -> GateDecision:
    """Compare the new version with the champion. `record_file` lists a model's fitted rows."""
    with open_model_data(inputs.challenger_uri) as challenger_directory:
        directories = {CHALLENGER: challenger_directory, CHAMPION: inputs.champion_directory}
        if (champion_type := inputs.champion_directory.name) != challenger_directory.name:
            raise InputError(f"its type is '{champion_type}', not '{challenger_directory.name}'")
        comparison = compare_models(
            {name: LoadedModel(load_predictor(path), path) for name, path in directories.items()}
        )
    challenger, champion = (comparison.measurements[name] for name in directories)
    metric, description = challenger.primary_metric, comparison.description
    if len(challenger.samples[metric].influence) < MIN_GATE_GROUPS:
        reason = f"only {description} are new to both models; the minimum is {MIN_GATE_GROUPS}"
        return GateDecision(decision="undecided", reason=reason, row_count=comparison.row_count)
    decision = GateDecision.from_samples(
        metric,
        challenger.samples[metric],
        champion.samples[metric],
        comparison.row_count,
        description,
    )
    if decision.decision == "rejected" and not (inputs.champion_directory / record_file).exists():
        # An overlap can only favour the champion, so it casts no doubt on a promotion.
        reason = f"{decision.reason}, but {describe_unknown_overlap(CHAMPION, 'rows')}"
        return decision.model_copy(update={"decision": "undecided", "reason": reason})
    return decision
