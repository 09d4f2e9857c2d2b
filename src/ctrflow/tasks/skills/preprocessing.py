"""The preprocess step: compute the features, and encode them as the classification task does.

Demand and the sentence model are fitted on training postings. Supply and the skill vectors are
fitted on members only.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ctrflow.arrays import Array, pack_integers
from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.data.categories import encode_categories
from ctrflow.data.io.partitions import read_array, read_column, read_columns, write_part
from ctrflow.data.sampling import SampleSummary
from ctrflow.data.schema import GROUP, LABEL, ROW, SPLIT, get_feature_column
from ctrflow.progress import report_progress
from ctrflow.tasks.classification.preprocessing import write_encoded_splits
from ctrflow.tasks.skills.config import FeatureSettings, PostingColumns
from ctrflow.tasks.skills.features import FeatureCard, FeatureExtractor
from ctrflow.tasks.skills.fitted_postings import write_fitted_postings
from ctrflow.tasks.skills.labels import NO_LABEL
from ctrflow.tasks.skills.market_features import Demand, Supply
from ctrflow.tasks.skills.packed_tokens import PackedTokens
from ctrflow.tasks.skills.phrase_matcher import NO_MATCH, PhraseMatcher
from ctrflow.tasks.skills.readers import COHORT, POSTING
from ctrflow.tasks.skills.records import (
    MEMBER_SKILLS_DIRECTORY,
    MEMBERS_DIRECTORY,
    PAIRS_DIRECTORY,
    POSTINGS_DIRECTORY,
    SERVING_DIRECTORY,
    SKILLS_DIRECTORY,
    TAGGING_FILE,
    TITLE,
    TOKENS_DIRECTORY,
    MarketProfile,
    TaggingSummary,
)
from ctrflow.tasks.skills.sentence_model import (
    FOLD_COUNT,
    NO_FOLD,
    build_design_matrix,
    fit_fold_models,
)
from ctrflow.tasks.skills.tagger import SKILL, TaggedPostings, Tagger
from ctrflow.text.word_vectors import learn_vectors

SKILL_VECTOR_DIMENSION = 32
MAX_HASHED_ROWS, MAX_EMBEDDED_ROWS = 100_000, 20_000
"""Approximate limits on the labelled rows that the sentence model is fitted on."""


class PostingBatch(NamedTuple):
    tagged: TaggedPostings
    folds: Array
    """The fold of each posting, or NO_FOLD."""
    rows: pa.Table
    """The labelled rows of these postings."""
    row_candidates: Array
    """The candidate index of each row."""


def write_features(
    sample_directory: Path,
    split_directory: Path,
    config: FeatureSettings,
    encoded_directory: Path,
    encoder_directory: Path,
    profile_directory: Path,
) -> None:
    tagging = TaggingSummary.model_validate_json((sample_directory / TAGGING_FILE).read_bytes())
    rows = read_columns(sample_directory)
    postings = _read_postings(sample_directory, tagging.columns)
    tagger = Tagger(read_columns(sample_directory / SKILLS_DIRECTORY), tagging.columns)

    is_training = read_array(split_directory, SPLIT) == 0
    training_postings = np.unique(rows[GROUP].to_numpy()[is_training])
    folds = np.full(len(postings), NO_FOLD)
    folds[training_postings] = np.arange(len(training_postings)) % FOLD_COUNT

    cohorts, supply, skill_vectors = _fit_on_members(sample_directory, len(tagger.skill_names))
    max_rows = MAX_EMBEDDED_ROWS if config.text_model else MAX_HASHED_ROWS
    demand, sentence_weights = _fit_on_postings(
        _iterate_batches(sample_directory, postings, rows, folds, tagging.columns),
        tagger,
        config.text_model,
        sampling_fraction=max_rows / is_training.sum(),
    )
    card = FeatureCard(
        columns=tagging.columns,
        text_model=config.text_model,
        text_model_fingerprint=config.text_model_fingerprint,
        cohorts=cohorts,
    )
    extractor = FeatureExtractor(card, tagger, supply, demand, skill_vectors, sentence_weights)

    with (
        create_atomic_directory(encoder_directory) as encoder_staging,
        create_atomic_directory(profile_directory) as profile_staging,
        tempfile.TemporaryDirectory(dir=encoder_staging.parent) as scratch_directory,
    ):
        features_directory = Path(scratch_directory, "features")
        batches = _iterate_batches(sample_directory, postings, rows, folds, tagging.columns)
        cohort_row_count = _write_raw_features(
            batches, extractor, len(postings), features_directory
        )
        write_manifest(features_directory, read_summary(sample_directory, SampleSummary))
        profile = write_encoded_splits(
            features_directory,
            split_directory,
            config,
            encoded_directory,
            encoder_staging / SERVING_DIRECTORY,
            Path(scratch_directory, "profile"),
        )
        extractor.save(encoder_staging / SERVING_DIRECTORY)
        write_fitted_postings(
            sample_directory, split_directory, tagging, encoder_staging / SERVING_DIRECTORY
        )
        pairs = {
            POSTING: postings[tagging.columns.posting].take(rows[GROUP]),
            TITLE: postings[tagging.columns.title].take(rows[GROUP]),
            SKILL: tagger.skill_names.take(rows[SKILL]),
        }
        write_part(encoder_staging / PAIRS_DIRECTORY, 0, pa.table(pairs))
        write_manifest(encoder_staging, card)
        market_profile = MarketProfile(
            **dict(profile), tagging=tagging, cohort_coverage=cohort_row_count / len(rows)
        )
        write_manifest(profile_staging, market_profile)


def _read_postings(sample_directory: Path, columns: PostingColumns) -> pa.Table:
    """Read the id, title and industry. The other columns are only needed as tokens."""
    names = dict.fromkeys(filter(None, [columns.posting, columns.title, columns.industry]))
    return read_columns(sample_directory / POSTINGS_DIRECTORY, list(names))


def _iterate_batches(
    sample_directory: Path,
    postings: pa.Table,
    rows: pa.Table,
    folds: Array,
    columns: PostingColumns,
) -> Iterator[PostingBatch]:
    row_postings, row_skills = rows[GROUP].to_numpy(), rows[SKILL].to_numpy()
    stop = 0
    for path in sorted((sample_directory / TOKENS_DIRECTORY).iterdir()):
        tagged = PackedTokens.load(path).to_tagged(postings[stop:], len(columns.text_columns))
        start, stop = stop, stop + len(tagged.postings)
        row_slice = slice(*np.searchsorted(row_postings, [start, stop]))
        row_pairs = pack_integers(row_postings[row_slice] - start, row_skills[row_slice])
        row_candidates = np.searchsorted(pack_integers(*tagged.candidates), row_pairs)
        yield PostingBatch(tagged, folds[start:stop], rows[row_slice], row_candidates)


def _write_raw_features(
    batches: Iterator[PostingBatch],
    extractor: FeatureExtractor,
    posting_count: int,
    directory: Path,
) -> int:
    """Write a part for each batch. Return the number of rows whose posting has a cohort."""
    cohort_row_count = completed_count = 0
    for index, batch in enumerate(batches):
        report_progress("building features", completed_count / posting_count)
        completed_count += len(batch.folds)
        features = extractor.compute_features(batch.tagged, batch.folds).take(batch.row_candidates)
        cohort_row_count += len(features) - features["cohort PMI"].null_count
        columns = {name: batch.rows[name] for name in (ROW, LABEL)}
        columns |= {get_feature_column(name): features[name] for name in features.column_names}
        write_part(directory, index, pa.table(columns))
    return cohort_row_count


def _fit_on_members(sample_directory: Path, skill_count: int) -> tuple[list[str], Supply, Array]:
    """Return the cohort names, the supply statistics and the skill vectors."""
    cohort_names, member_cohorts = _encode_cohorts(
        read_column(sample_directory / MEMBERS_DIRECTORY, COHORT)
    )
    member_indices, skills = (
        read_array(sample_directory / MEMBER_SKILLS_DIRECTORY, name) for name in (ROW, SKILL)
    )
    cohort_sizes = np.bincount(member_cohorts, minlength=len(cohort_names) + 1)
    member_counts = sparse.csr_array(
        (np.ones_like(skills), (skills, member_cohorts[member_indices])),
        shape=(skill_count, len(cohort_sizes)),
    )
    report_progress("learning skill vectors")
    skill_vectors = learn_vectors(member_indices, skills, skill_count, SKILL_VECTOR_DIMENSION)
    return cohort_names, Supply(member_counts, cohort_sizes), skill_vectors


def _encode_cohorts(column: pa.ChunkedArray) -> tuple[list[str], Array]:
    """Return the cohort names and each row's cohort index, which is their count if it is missing.

    Names with equal tokens are one cohort.
    """
    names = encode_categories(column).dictionary_decode()
    distinct_names = names.drop_null().unique()
    matcher = PhraseMatcher(distinct_names.to_pylist(), range(len(distinct_names)))
    canonical_indices = matcher.match_exactly(names)
    canonical_names = distinct_names.take(
        pa.array(canonical_indices, mask=canonical_indices == NO_MATCH)
    )
    encoded = canonical_names.dictionary_encode()
    cohort_indices = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    return encoded.dictionary.to_pylist(), cohort_indices


def _fit_on_postings(
    batches: Iterator[PostingBatch],
    tagger: Tagger,
    text_model: str | None,
    sampling_fraction: float,
) -> tuple[Demand, Array]:
    """Return the demand statistics and the sentence model's weights.

    The sentence model is fitted on `sampling_fraction` of the training postings.
    """
    rng, skill_count = np.random.default_rng(0), len(tagger.skill_names)
    posting_count, skill_counts = 0, np.zeros(skill_count, np.int64)
    column_counts = np.zeros((skill_count, len(tagger.columns.text_columns)), np.int64)
    matrices, labels, folds = [], [], []
    for batch in batches:
        report_progress(f"learning from {posting_count:,} postings")
        posting_indices, skills = batch.tagged.candidates
        is_training = batch.folds[posting_indices] != NO_FOLD
        is_in_column = batch.tagged.count_mentions()[is_training] > 0
        posting_count += int(np.count_nonzero(batch.folds != NO_FOLD))
        skill_counts += np.bincount(skills[is_training], minlength=skill_count)
        np.add.at(column_counts, skills[is_training], is_in_column.astype(np.int64))

        mention_labels = _sample_mention_labels(batch, sampling_fraction, rng)
        selected = np.flatnonzero(mention_labels != NO_LABEL)
        matrices.append(build_design_matrix(batch.tagged, selected, text_model, tagger.skill_names))
        labels.append(mention_labels[selected])
        folds.append(batch.folds[batch.tagged.mention_postings[selected]])
    design_matrix = np.vstack(matrices) if text_model else sparse.vstack(matrices, "csr")
    report_progress("fitting the sentence model")
    weights = fit_fold_models(design_matrix, np.concatenate(labels), np.concatenate(folds))
    return Demand(posting_count, skill_counts, column_counts), weights


def _sample_mention_labels(batch: PostingBatch, fraction: float, rng: np.random.Generator) -> Array:
    """Return each mention's label, or NO_LABEL outside a `fraction` of the training postings."""
    is_sampled = batch.folds != NO_FOLD
    is_sampled[is_sampled] = rng.random(is_sampled.sum()) < fraction
    posting_indices, _ = batch.tagged.candidates
    is_row_sampled = is_sampled[posting_indices[batch.row_candidates]]
    labels = np.full(len(posting_indices), NO_LABEL)
    labels[batch.row_candidates] = np.where(is_row_sampled, batch.rows[LABEL].to_numpy(), NO_LABEL)
    mention_labels: Array = labels[batch.tagged.mention_candidates]
    return mention_labels
