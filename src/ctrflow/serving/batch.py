"""`ctrflow predict`: stream a table through a saved model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ctrflow.config.data import normalize_column_name
from ctrflow.data.io.cell_counts import CellCounts, describe_cell_counts, sum_cell_counts
from ctrflow.data.io.locations import Location
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.io.writer import require_replaceable, write_rows
from ctrflow.data.schema import ROW
from ctrflow.errors import InputError
from ctrflow.resource_limits import configure_allocator
from ctrflow.serving.loader import load_model_of_type
from ctrflow.tasks.parallel_scoring import map_batches
from ctrflow.tasks.predictor import RowPredictor, ScoredBatch
from ctrflow.tasks.shift import ShiftMonitor


@dataclass
class InputCounts:
    row_count: int = 0
    skipped_row_count: int = 0
    cell_counts: CellCounts = field(default_factory=dict)

    def add_batch(self, batch: RawBatch) -> None:
        self.row_count += len(batch)
        self.skipped_row_count += batch.skipped_row_count
        self.cell_counts = sum_cell_counts([self.cell_counts, batch.cell_counts])


def predict_file(
    model_source: str,
    input_path: str,
    archive_member: str | None,
    output_path: Path,
    keep_columns: Sequence[str],
    encoding: str,
    allow_shift: bool = False,
) -> str:
    """Write the predictions to `output_path`, and return a summary for the terminal.

    Without `allow_shift`, a field that is mostly unknown in a file raises InputError.
    """
    location = Location(input_path, archive_member)
    model = load_model_of_type(model_source, RowPredictor)  # type: ignore[type-abstract]
    require_replaceable(output_path, location, model.always_written_columns, "predictions")
    passthrough_columns = _list_passthrough_columns(model, keep_columns)
    selection = model.get_column_selection(encoding, passthrough_columns)
    selection = selection._replace(required=(*selection.required, *keep_columns))
    monitor = ShiftMonitor(model.validation_rates, allow_shift)
    counts = InputCounts()

    def score_and_monitor(batches: Iterable[RawBatch]) -> Iterator[ScoredBatch]:
        for scored in map_batches(model.score_batch, batches):
            monitor.add_block(scored.batch.source, scored.unknown_counts)
            counts.add_batch(scored.batch)
            yield scored
        # An error here is raised inside write_rows, which then discards the output.
        if not counts.row_count:
            raise InputError(f"{input_path}: there are no data rows")
        monitor.finish_input(input_path)

    configure_allocator()
    with location.open_files() as files:
        scored_batches = score_and_monitor(read_raw_batches(files.tables, selection))
        write_rows(_build_output_batches(scored_batches, passthrough_columns), output_path)
    summary_lines = _describe_input(counts, model.name, output_path)
    return "\n".join([*summary_lines, *monitor.describe_shifted_fields()])


def _list_passthrough_columns(model: RowPredictor, keep_columns: Sequence[str]) -> list[str]:
    names = ("id", *model.id_columns, *keep_columns)
    by_normalized_name = {normalize_column_name(name): name for name in names}
    if conflicts := by_normalized_name.keys() & set(model.output_columns):
        raise InputError(
            f"the column {min(conflicts)} cannot be kept: an output column has the same name"
        )
    return list(by_normalized_name.values())


def _build_output_batches(
    scored_batches: Iterable[ScoredBatch], passthrough_columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Prepend the passthrough columns to the outputs, under their names in the first file."""
    output_names: dict[str, str] | None = None
    for batch, outputs, _ in scored_batches:
        present_columns = [name for name in passthrough_columns if name in batch.columns]
        if output_names is None:
            output_names = {name: batch.source_names.get(name, name) for name in present_columns}
        if present_columns != list(output_names):
            raise InputError(
                f"{batch.source}: its id columns differ from the first file's: "
                f"{present_columns} instead of {list(output_names)}"
            )
        if not len(batch):
            continue
        columns = {output_names[name]: batch.columns[name] for name in present_columns}
        if (row_indices := outputs.pop(ROW, None)) is not None:
            columns = {name: column.take(row_indices) for name, column in columns.items()}
        yield pa.record_batch(columns | outputs)


def _describe_input(counts: InputCounts, model_name: str, output_path: Path) -> list[str]:
    skipped_count = counts.skipped_row_count
    skipped_note = f" ({skipped_count:,} empty rows skipped)" if skipped_count else ""
    lines = [f"Scored {counts.row_count:,} rows with {model_name}{skipped_note}: {output_path}"]
    if counts.cell_counts:
        lines.append(f"Input cells: {describe_cell_counts(counts.cell_counts)}.")
    return lines
