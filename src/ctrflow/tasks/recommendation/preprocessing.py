"""The preprocess step: index and sort the events, and encode item content and reviews."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from safetensors.numpy import save_file

from ctrflow.arrays import Array
from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.data.categories import CategoryIndex, encode_categories, infer_normalization_rule
from ctrflow.data.io.partitions import list_parts, read_column, read_columns, read_part, write_part
from ctrflow.data.schema import ROW, SPLIT, SPLITS, TIME
from ctrflow.tasks.recommendation.config import PreprocessStepConfig, SplitStepConfig
from ctrflow.tasks.recommendation.fitted_events import FittedEvents
from ctrflow.tasks.recommendation.indexing import IndexedSample
from ctrflow.tasks.recommendation.models.ease.spec import EASE_BYTES_PER_ITEM_PAIR
from ctrflow.tasks.recommendation.objectives import get_objective
from ctrflow.tasks.recommendation.records import Catalogue, Profile, SampleSummary
from ctrflow.tasks.recommendation.review_features import build_documents
from ctrflow.tasks.recommendation.schema import (
    DOCUMENTS_FILE,
    ENCODER_DIRECTORY,
    EVENT,
    ITEM,
    ITEMS,
    REVIEW,
    TARGET,
    TRAIN,
    USER,
    USERS,
    VAL,
    VECTOR,
    WORDS,
)
from ctrflow.tasks.recommendation.split_strategies import rank_events
from ctrflow.tasks.shift import UnknownRates

MAX_EVENT_TYPES = 100


def write_encoded(
    sample_directory: Path,
    split_directory: Path,
    config: PreprocessStepConfig,
    encoded_directory: Path,
    encoder_directory: Path,
    profile_directory: Path,
) -> Profile:
    summary = read_summary(sample_directory, SampleSummary)
    split_config = read_summary(split_directory, SplitStepConfig)
    objective = get_objective(split_config.is_rating_task)
    events = read_columns(sample_directory)
    for name in (SPLIT, TARGET):
        events = events.append_column(name, read_column(split_directory, name))
    id_fields = objective.get_id_fields(summary.columns)
    validation_rates = _measure_unseen_ids(events, id_fields, split_config.by)

    fitted_events = FittedEvents.from_sample(
        sample_directory, events, summary.columns, split_config
    )

    events = events.filter(pc.field(SPLIT) >= TRAIN)
    sample = IndexedSample(sample_directory, summary, events)
    splits, is_target, times = (events[name].to_numpy() for name in (SPLIT, TARGET, TIME))
    if split_config.by == "user":  # The targets follow all of the user's other events.
        times = np.where(is_target, np.inf, times)
    elif split_config.by == "last":  # Each event is a query, even among those of one timestamp.
        times = rank_events(events[ITEM].to_numpy(), times).astype(np.float64)
    event_type_codes, event_type_names = _encode_event_types(events, splits == TRAIN)
    columns = {
        ROW: events[ROW],
        USER: sample.user_indices,
        ITEM: sample.item_indices,
        TIME: times,
        EVENT: event_type_codes,
        SPLIT: splits,
        TARGET: is_target,
    }
    table = pa.table(columns | {name: events[name].to_numpy() for name in objective.label_columns})

    user_id_rule = infer_normalization_rule(sample.user_ids.combine_chunks())
    catalogue = Catalogue(
        columns=summary.columns,
        filters=summary.config,
        by=split_config.by,
        is_rating_task=split_config.is_rating_task,
        timed=summary.has_timestamps,
        candidates=sample.candidate_counts,
        trained_users=sample.training_user_count,
        event_types=event_type_names,
        rating_range=objective.compute_rating_range(events, sample.is_training),
        validation_rates=validation_rates,
        case_sensitive_users=user_id_rule.case_sensitive,
    )
    profile = Profile(sample_summary=summary, catalogue=catalogue, splits=_count_by_split(events))

    with (
        create_atomic_directory(encoded_directory) as encoded_output,
        create_atomic_directory(encoder_directory) as encoder_output,
        create_atomic_directory(profile_directory) as profile_output,
    ):
        write_part(encoder_output / ITEMS, 0, sample.catalogue_table)
        objective.write_features(sample, encoded_output, encoder_output)
        fitted_events.save(encoder_output)
        write_manifest(encoder_output, catalogue)
        shutil.copytree(encoder_output, encoded_output / ENCODER_DIRECTORY)

        if config.builds_documents:
            reviews = table.append_column(REVIEW, events[REVIEW]).filter(sample.is_training)
            documents = build_documents(reviews, config, _read_word_vectors(sample_directory))
            save_file(documents._asdict(), encoded_output / DOCUMENTS_FILE)
        write_part(encoded_output / USERS, 0, pa.table({USER: sample.user_ids}))
        has_item = events[ITEM].to_numpy() >= 0
        write_part(
            encoded_output, 0, table.take(np.lexsort((has_item, times, sample.user_indices)))
        )
        ease_item_count = min(config.max_ease_items, catalogue.candidates[TRAIN])
        working_bytes = EASE_BYTES_PER_ITEM_PAIR["cpu"] * ease_item_count**2
        write_manifest(encoded_output, catalogue, working_bytes=working_bytes)
        write_manifest(profile_output, profile)
    return profile


def _measure_unseen_ids(
    events: pa.Table, id_fields: dict[str, str], split_strategy: str
) -> dict[str, UnknownRates]:
    """For each id field, the fraction of validation events whose id is not in training."""
    users, items, splits = (events[name].to_numpy() for name in (USER, ITEM, SPLIT))
    is_training, is_validation = ((splits == split) & (items >= 0) for split in (TRAIN, VAL))
    if split_strategy == "user":  # That split marks the events of unseen items as unused.
        is_validation_user = np.bincount(users[is_validation], minlength=users.max() + 1) > 0
        is_validation = is_validation_user[users] & (items >= 0)
    rates = {}
    for field_name, column in id_fields.items():
        ids = events[column].to_numpy()
        is_unseen = np.bincount(ids[is_training], minlength=ids.max() + 1) == 0
        rates[field_name] = UnknownRates(missing=0, unseen=is_unseen[ids[is_validation]].mean())
    return rates


def _encode_event_types(
    events: pa.Table, is_training: NDArray[np.bool_]
) -> tuple[Array, list[str]]:
    """Return codes and names. Codes start at 1 by descending training frequency; 0 is any other."""
    if EVENT not in events.schema.names:
        return np.zeros(len(events), np.int8), []
    training_types = encode_categories(events[EVENT].filter(is_training)).dictionary_decode()
    type_counts = training_types.drop_null().value_counts().to_pylist()
    type_counts.sort(key=lambda entry: (-entry["counts"], entry["values"]))
    names = [entry["values"] for entry in type_counts[:MAX_EVENT_TYPES]]
    indices = CategoryIndex(pa.array(names, pa.string())).find_indices(events[EVENT])
    return (indices + 1).clip(min=0).astype(np.int8), names


def _read_word_vectors(sample_directory: Path) -> tuple[pa.Array, NDArray[np.float32]] | None:
    """Return the sample's copy of `data.word_vectors`, if that is set."""
    if not (parts := list_parts(sample_directory / WORDS)):
        return None
    table = read_part(parts[0])
    return table[WORDS].combine_chunks(), np.stack(table[VECTOR].to_numpy())


def _count_by_split(events: pa.Table) -> dict[str, dict[str, Any]]:
    users, items, splits, is_target = (events[n].to_numpy() for n in (USER, ITEM, SPLIT, TARGET))
    counts = {}
    for split, name in enumerate(SPLITS):
        mask = splits == split
        counts[name] = {
            "events": np.count_nonzero(mask),
            "users": np.count_nonzero(np.bincount(users[mask])),
            "items": np.count_nonzero(np.bincount(items[mask & (items >= 0)])),
            "targets": np.count_nonzero(is_target[mask]),
        }
    return counts
