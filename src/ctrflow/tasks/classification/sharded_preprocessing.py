"""The preprocess step as four: count each shard, fit the encoder, encode each shard, and merge.

The rows of fixed splits are in no shard. The fit and merge steps count and encode those.
"""

from collections.abc import Sequence
from pathlib import Path

from ctrflow.artifacts.manifest import (
    create_atomic_directory,
    read_manifest,
    read_summary,
    write_manifest,
)
from ctrflow.config.base import BaseConfig
from ctrflow.data.sample_parts import SamplePart, list_sample_parts, list_shard_parts
from ctrflow.data.shards import ShardRanges, ShardSummary, require_all_shards
from ctrflow.data.splitting import SplitSummary
from ctrflow.tasks.classification.base_encoder import BaseEncoder
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.classification.encoder_fitting import FittedEncoder, fit_encoder
from ctrflow.tasks.classification.field_counts import FieldCounter, PartCounter, StoredCounter
from ctrflow.tasks.classification.part_encoding import EncodingStatistics, write_encoded_parts
from ctrflow.tasks.classification.preprocessing import EncodedShard, Profile, write_outputs


class ShardOutput(BaseConfig):
    first_file_index: int
    has_rows: bool
    """A small sample may select none of the shard's rows."""
    encoded_fingerprint: str = ""
    """In a shard's statistics."""


def write_shard_counts(
    shard_directory: Path, split_directory: Path, output_directory: Path
) -> None:
    parts, summary = _open_shard(shard_directory, split_directory)
    columns = read_summary(split_directory, SplitSummary).columns
    with create_atomic_directory(output_directory) as directory:
        if parts:
            StoredCounter(directory, columns).save_counts(PartCounter(parts))
        write_manifest(directory, summary)


def write_fitted_encoder(
    sample_directory: Path,
    split_directory: Path,
    count_directories: Sequence[Path],
    config: PreprocessConfig,
    output_directory: Path,
) -> None:
    split_summary = read_summary(split_directory, SplitSummary)
    counters: list[FieldCounter] = [
        StoredCounter(directory, split_summary.columns)
        for directory in _sort_outputs(count_directories, split_directory, "counted")
    ]
    if fixed_parts := list_sample_parts(sample_directory, split_directory):
        counters.append(PartCounter(fixed_parts))
    fitted = fit_encoder(counters, split_summary, config, BaseEncoder.find_in(sample_directory))
    with create_atomic_directory(output_directory) as directory:
        fitted.save(directory)


def write_encoded_shard(
    shard_directory: Path,
    split_directory: Path,
    fitted_directory: Path,
    encoded_directory: Path,
    statistics_directory: Path,
) -> None:
    parts, summary = _open_shard(shard_directory, split_directory)
    with create_atomic_directory(encoded_directory) as directory:
        statistics = write_encoded_parts(parts, FittedEncoder.load(fitted_directory), directory)
        write_manifest(directory, summary)
    fingerprint = read_manifest(encoded_directory)["fingerprint"]
    with create_atomic_directory(statistics_directory) as directory:
        if parts:
            EncodingStatistics.merge_statistics(statistics).save(directory)
        write_manifest(directory, summary.model_copy(update={"encoded_fingerprint": fingerprint}))


def write_merged_outputs(
    sample_directory: Path,
    split_directory: Path,
    fitted_directory: Path,
    statistics_directories: Sequence[Path],
    encoded_directory: Path,
    encoder_directory: Path,
    profile_directory: Path,
) -> Profile:
    """Write the outputs of the preprocess step. The encoded data set only lists the shards."""
    shards = [
        EncodedShard(
            read_summary(directory, ShardOutput).encoded_fingerprint,
            EncodingStatistics.load(directory),
        )
        for directory in _sort_outputs(statistics_directories, split_directory, "encoded")
    ]
    return write_outputs(
        sample_directory,
        split_directory,
        FittedEncoder.load(fitted_directory),
        list_sample_parts(sample_directory, split_directory),
        shards,
        encoded_directory,
        encoder_directory,
        profile_directory,
    )


def _open_shard(
    shard_directory: Path, split_directory: Path
) -> tuple[list[SamplePart], ShardOutput]:
    parts = list_shard_parts(shard_directory, split_directory)
    first_file_index = read_summary(shard_directory, ShardSummary).first_file_index
    return parts, ShardOutput(first_file_index=first_file_index, has_rows=bool(parts))


def _sort_outputs(directories: Sequence[Path], split_directory: Path, action: str) -> list[Path]:
    """Return the outputs of the shards that have rows, in source order."""
    shard_count = len(ShardRanges.load(split_directory).by_first_file_index)
    require_all_shards(len(directories), shard_count, action)
    summaries = {directory: read_summary(directory, ShardOutput) for directory in directories}
    return sorted(
        (directory for directory in directories if summaries[directory].has_rows),
        key=lambda directory: summaries[directory].first_file_index,
    )
