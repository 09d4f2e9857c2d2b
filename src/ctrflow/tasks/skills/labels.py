"""Label the candidates, from posters' feedback or from screened applicants' skills.

`candidates` are (posting index, skill index) pairs, packed by `pack_integers`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.arrays import Array, pack_integers, unpack_integers
from ctrflow.data.schema import LABEL
from ctrflow.data.string_index import StringIndex
from ctrflow.errors import InputError
from ctrflow.tasks.skills.config import LabelConfig
from ctrflow.tasks.skills.phrase_matcher import NO_MATCH, PhraseMatcher
from ctrflow.tasks.skills.readers import POSTING, SKILL_LIST
from ctrflow.tasks.skills.tagger import SKILL, Tagger

NO_LABEL = -1


class CandidateLabels(NamedTuple):
    labels: Array
    """1, 0 or NO_LABEL for each candidate."""
    counts_by_source: dict[str, int]
    unmatched_count: int
    """The number of poster labels that match no candidate."""


def label_candidates(
    candidates: Array,
    side_tables: dict[str, pa.Table],
    posting_ids: StringIndex,
    tagger: Tagger,
    config: LabelConfig,
) -> CandidateLabels:
    """A poster's label takes precedence over the applicants' weak label."""
    labels, unmatched_count = np.full(len(candidates), NO_LABEL, np.int8), 0
    counts = {}
    if "labels" in side_tables:
        labels, unmatched_count = assign_poster_labels(
            candidates, side_tables["labels"], posting_ids, tagger.matcher
        )
        counts["posters"] = int(np.count_nonzero(labels != NO_LABEL))
    if "applicants" in side_tables:
        weak_labels = assign_applicant_labels(
            candidates, side_tables["applicants"], posting_ids, tagger.matcher, config
        )
        is_unlabelled = labels == NO_LABEL
        counts["applicants"] = int(np.count_nonzero(is_unlabelled & (weak_labels != NO_LABEL)))
        labels = np.where(is_unlabelled, weak_labels, labels).astype(np.int8)
    return CandidateLabels(labels, counts, unmatched_count)


def match_skill_lists(skill_lists: pa.ChunkedArray, matcher: PhraseMatcher) -> tuple[Array, Array]:
    """Return the row index and the skill index of each distinct (row, listed skill) pair."""
    names = pc.list_flatten(skill_lists).cast(pa.large_string()).combine_chunks()
    skills = matcher.match_exactly(names)
    pairs = pack_integers(pc.list_parent_indices(skill_lists).to_numpy(), skills)
    return unpack_integers(pc.unique(pairs[skills != NO_MATCH]).to_numpy())


def assign_poster_labels(
    candidates: Array, table: pa.Table, posting_ids: StringIndex, matcher: PhraseMatcher
) -> tuple[Array, int]:
    """Return 1, 0 or NO_LABEL for each candidate, and the count of rows that match no candidate."""
    skills = matcher.match_exactly(table[SKILL].combine_chunks())
    pairs = pack_integers(posting_ids.find_indices(table[POSTING]), skills)
    candidate_indices = find_candidate_indices(candidates, pairs)
    is_matched, row_labels = candidate_indices != NO_MATCH, table[LABEL].to_numpy()
    # The extra last element receives the labels whose index is NO_MATCH.
    labels = np.full(len(candidates) + 1, NO_LABEL, np.int8)
    labels[candidate_indices] = row_labels
    conflicting_rows = np.flatnonzero(is_matched & (labels[candidate_indices] != row_labels))
    if len(conflicting_rows):
        skill, posting = (
            table[name][conflicting_rows[0]].as_py()[:40] for name in (SKILL, POSTING)
        )
        raise InputError(
            f"data.labels has conflicting labels (0 and 1) for skill {skill!r} "
            f"in posting {posting!r}"
        )
    return labels[:-1], int(np.count_nonzero(~is_matched))


def assign_applicant_labels(
    candidates: Array,
    table: pa.Table,
    posting_ids: StringIndex,
    matcher: PhraseMatcher,
    config: LabelConfig,
) -> Array:
    """Label each candidate by the fraction of its posting's applicants who have the skill."""
    posting_indices = posting_ids.find_indices(table[POSTING]).astype(np.int64)
    rows, skills = match_skill_lists(table[SKILL_LIST], matcher)
    pairs = pack_integers(posting_indices[rows], skills)
    candidate_indices = find_candidate_indices(candidates, pairs)
    skill_counts = np.bincount(
        candidate_indices[candidate_indices != NO_MATCH], minlength=len(candidates)
    )
    counts_by_posting = np.bincount(
        posting_indices[posting_indices >= 0], minlength=len(posting_ids.values)
    )
    applicant_counts = counts_by_posting[unpack_integers(candidates)[0]]
    fractions = skill_counts / applicant_counts.clip(min=1)
    max_negative_fraction, min_positive_fraction = config.shared_by
    conditions = [
        applicant_counts < config.min_applicants,
        fractions >= min_positive_fraction,
        fractions <= max_negative_fraction,
    ]
    return np.select(conditions, [NO_LABEL, 1, 0], NO_LABEL).astype(np.int8)


def find_candidate_indices(candidates: Array, pairs: Array) -> Array:
    indices: Array = pc.index_in(pairs, pa.array(candidates)).fill_null(NO_MATCH).to_numpy()
    return indices
