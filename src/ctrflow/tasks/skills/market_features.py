"""Supply features (from members' skills) and demand features (from postings' skills)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from ctrflow.arrays import Array

NO_COHORT = -1


def compute_pmi(
    joint_counts: Array, first_counts: Array, second_counts: Array, total: Array | int
) -> Array:
    """Return `log(P(a, b) / (P(a) P(b)))`, adding 1 to the observed and the expected count."""
    expected_counts = first_counts * second_counts / np.maximum(total, 1)
    values: Array = np.log((joint_counts + 1) / (expected_counts + 1))
    return values


@dataclass
class Supply:
    """Member counts. The last cohort consists of the members whose cohort is missing."""

    member_counts: csr_array
    """With shape (skills, cohorts)."""
    cohort_sizes: Array

    def compute_features(self, skills: Array, cohorts: Array) -> list[Array]:
        """Return each skill's member fraction, PMI with the cohort, and entropy over cohorts."""
        total, skill_counts = self.cohort_sizes.sum(), self._skill_counts[skills]
        joint_counts = self.member_counts[skills, cohorts.clip(min=0)] if len(skills) else skills
        pmi = compute_pmi(joint_counts, skill_counts, self.cohort_sizes[cohorts], total)
        return [
            skill_counts / total,
            np.where(cohorts != NO_COHORT, pmi, np.nan),
            self._cohort_entropy[skills],
        ]

    @cached_property
    def _skill_counts(self) -> Array:
        counts: Array = self.member_counts.sum(1).astype(np.float64)
        return counts

    @cached_property
    def _cohort_entropy(self) -> Array:
        entries = self.member_counts.tocoo()
        fractions = entries.data / self._skill_counts[entries.row]
        entropy = np.bincount(entries.row, -xlogy(fractions, fractions), len(self._skill_counts))
        return np.where(self._skill_counts > 0, entropy, np.nan)


class Demand(NamedTuple):
    """Counts of training postings."""

    posting_count: int
    skill_counts: Array
    """The postings that mention each skill."""
    column_counts: Array
    """The postings that mention each skill in each text column."""

    def compute_features(
        self, skills: Array, is_in_column: Array, is_training: Array
    ) -> list[Array]:
        """Return each skill's posting fraction, and its maximum PMI with a column that mentions it.

        A training posting's own contribution is subtracted (leave-one-out), so that its features
        are distributed like those of a new posting.
        """
        contributions = is_in_column * is_training[:, None]
        joint_counts = self.column_counts[skills] - contributions
        pmi = compute_pmi(
            joint_counts,
            joint_counts.sum(1, keepdims=True),
            self.column_counts.sum(0) - contributions,
            self.column_counts.sum() - contributions.sum(1, keepdims=True),
        )
        other_posting_counts = np.maximum(self.posting_count - is_training, 1)
        return [
            (self.skill_counts[skills] - is_training) / other_posting_counts,
            pmi.max(1, where=is_in_column, initial=-np.inf),
        ]
