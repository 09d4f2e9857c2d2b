"""The preprocess step: fit the encoder on training rows and write the three splits as Parquet."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import Columns
from ctrflow.data.encoded_shards import write_shard_list
from ctrflow.data.labelled_source import SIDE_TABLE_DIRECTORY
from ctrflow.data.sample_parts import SamplePart, list_sample_parts
from ctrflow.data.sampling import SampleSummary
from ctrflow.data.schema import BASE_MODEL_DIRECTORY, LabelCounts
from ctrflow.data.splitting import SplitSummary
from ctrflow.tasks.classification.base_encoder import BaseEncoder
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.classification.encoder_fitting import FieldRates, FittedEncoder, fit_encoder
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.field_counts import PartCounter
from ctrflow.tasks.classification.part_encoding import EncodingStatistics, write_encoded_parts
from ctrflow.tasks.classification.segments import write_test_segments
from ctrflow.tasks.classification.training_reference import TrainingReference, write_reference
from ctrflow.tasks.shift import UnknownRates


class EncodedSummary(BaseConfig):
    fields: Fields
    counts: dict[str, LabelCounts]
    weighted: bool


class EncoderCard(BaseConfig):
    """Defines the encoding of raw rows, with the vocabularies and side tables in its directory."""

    columns: Columns
    fields: Fields
    validation_rates: dict[str, UnknownRates] = Field(default_factory=dict)
    """By field. Empty in models saved by 0.3.0."""
    training_reference: TrainingReference | None = None
    """None in models saved by 0.3.0."""


class Profile(BaseConfig):
    """The data steps' summary statistics, for the report."""

    sample: SampleSummary
    encoded: EncodedSummary
    min_count: int
    rates: FieldRates
    split_adjustments: str = ""
    """Describes the rows that did not follow `split.by`."""
    dates: dict[str, str] = Field(default_factory=dict)
    """The range of dates of each split, if `columns.time` has dates."""

    def get_row_counts(self) -> dict[str, Any]:
        counts = {"source": self.sample.before, "sample": self.sample.after} | self.encoded.counts
        return {name: count.model_dump() for name, count in counts.items()}


class EncodedShard(NamedTuple):
    fingerprint: str
    statistics: EncodingStatistics


def write_encoded_splits(
    sample_directory: Path,
    split_directory: Path,
    config: PreprocessConfig,
    encoded_directory: Path,
    encoder_directory: Path,
    profile_directory: Path,
    refitted_directory: Path | None = None,
) -> Profile:
    """The encoder extends that of `refitted_directory`, or of the sample's base model, if any."""
    if refitted_directory:
        base: BaseEncoder | None = BaseEncoder.load(refitted_directory, checks_overlap=False)
    else:
        base = BaseEncoder.find_in(sample_directory)
    parts = list_sample_parts(sample_directory, split_directory)
    split_summary = read_summary(split_directory, SplitSummary)
    fitted = fit_encoder([PartCounter(parts)], split_summary, config, base)
    outputs = (encoded_directory, encoder_directory, profile_directory)
    return write_outputs(sample_directory, split_directory, fitted, parts, (), *outputs)


def write_outputs(
    sample_directory: Path,
    split_directory: Path,
    fitted: FittedEncoder,
    parts: Sequence[SamplePart],
    shards: Sequence[EncodedShard],
    encoded_directory: Path,
    encoder_directory: Path,
    profile_directory: Path,
) -> Profile:
    """Encode `parts`, which follow the rows of `shards`, and describe all the rows."""
    split_summary = read_summary(split_directory, SplitSummary)
    columns, fields, base = split_summary.columns, fitted.encoder.fields, fitted.base
    encoded_summary = EncodedSummary(
        fields=fields, counts=split_summary.counts, weighted=bool(columns.weight)
    )
    with create_atomic_directory(encoded_directory) as directory:
        statistics = EncodingStatistics.merge_statistics(
            [shard.statistics for shard in shards] + write_encoded_parts(parts, fitted, directory)
        )
        if base:
            base.require_new_rows(statistics.held_out_hashes)
            shutil.copytree(base.directory, directory / BASE_MODEL_DIRECTORY)
        if shards:
            write_shard_list([shard.fingerprint for shard in shards], directory)
        write_manifest(directory, encoded_summary)

    with create_atomic_directory(encoder_directory) as directory:
        fitted.encoder.save(directory)
        if columns.joins:
            shutil.copytree(
                sample_directory / SIDE_TABLE_DIRECTORY, directory / SIDE_TABLE_DIRECTORY
            )
        reference = write_reference(
            statistics.train,
            statistics.validation,
            fitted.summary.row_count,
            base.training_hashes if base else np.empty(0, np.uint64),
            directory,
        )
        card = EncoderCard(
            columns=columns,
            fields=fields,
            validation_rates=statistics.unknown_counts.compute_rates(),
            training_reference=reference,
        )
        write_manifest(directory, card)

    sample_summary = read_summary(sample_directory, SampleSummary)
    with create_atomic_directory(profile_directory) as directory:
        profile = Profile(
            sample=sample_summary.model_copy(update={"columns": columns}),
            encoded=encoded_summary,
            min_count=fitted.summary.min_count,
            rates=fitted.summary.rates,
            split_adjustments=split_summary.describe_adjustments(),
            dates=write_test_segments(sample_directory, split_directory, directory),
        )
        write_manifest(directory, profile)
    return profile
