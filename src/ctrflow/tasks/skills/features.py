"""Compute the features of each candidate skill of a posting."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file
from scipy.sparse import coo_array, csr_array
from scipy.special import expit

from ctrflow.arrays import Array
from ctrflow.config.base import BaseConfig
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.io.partitions import read_columns, write_part
from ctrflow.errors import InputError
from ctrflow.tasks.skills.config import PostingColumns, fingerprint_text_model
from ctrflow.tasks.skills.market_features import NO_COHORT, Demand, Supply
from ctrflow.tasks.skills.phrase_matcher import PhraseMatcher
from ctrflow.tasks.skills.records import SKILLS_DIRECTORY
from ctrflow.tasks.skills.sentence_model import NO_FOLD, build_design_matrix
from ctrflow.tasks.skills.tagger import TaggedPostings, Tagger

STATISTICS_FILE, CARD_FILE = "market.safetensors", "features.json"


class FeatureCard(BaseConfig):
    columns: PostingColumns
    text_model: str | None
    text_model_fingerprint: str | None = None
    """Set if `text_model` is a local directory."""
    cohorts: list[str]

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / CARD_FILE).read_bytes())


@dataclass
class FeatureExtractor:
    card: FeatureCard
    tagger: Tagger
    supply: Supply
    demand: Demand
    skill_vectors: Array
    """Learned from the co-occurrence of skills among members."""
    sentence_weights: Array
    """A row for each fold."""

    def compute_features(self, tagged: TaggedPostings, folds: Array | None = None) -> pa.Table:
        """Return a row for each candidate. `folds` has each posting's fold, by default NO_FOLD."""
        posting_count = len(tagged.postings)
        folds = np.full(posting_count, NO_FOLD) if folds is None else folds
        posting_indices, skills = tagged.candidates
        tokens, mentions, mention_counts = tagged.tokens, tagged.mentions, tagged.count_mentions()

        first_texts = np.arange(posting_count + 1) * tagged.text_column_count
        posting_offsets = np.searchsorted(tokens.text_indices, first_texts)
        posting_lengths = np.diff(posting_offsets)[posting_indices]
        first_starts = mentions.starts[tagged.first_mentions]

        sentence_salience = self._score_sentences(tagged, folds[tagged.mention_postings])
        paragraph_salience = compute_group_similarity(
            self.skill_vectors, tokens.paragraph_indices[mentions.starts], mentions.values
        )
        cohorts = self._find_cohorts(tagged)[posting_indices]
        is_training = folds[posting_indices] != NO_FOLD
        # In the order of PostingColumns.features.
        feature_values = [
            mention_counts.sum(1),
            (first_starts - posting_offsets[posting_indices]) / posting_lengths,
            mentions.ends[tagged.first_mentions] - first_starts,
            posting_lengths,
            np.bincount(posting_indices)[posting_indices],
            *mention_counts.T,
            tagged.max_pool_mentions(sentence_salience),
            tagged.max_pool_mentions(paragraph_salience),
            compute_group_similarity(self.skill_vectors, posting_indices, skills),
            *self.supply.compute_features(skills, cohorts),
            *self.demand.compute_features(skills, mention_counts > 0, is_training),
        ]
        arrays = (pa.array(array.astype(np.float32), from_pandas=True) for array in feature_values)
        return pa.table(dict(zip(self.card.columns.features, arrays, strict=True)))

    def save(self, directory: Path) -> None:
        (directory / CARD_FILE).write_text(self.card.model_dump_json(), encoding="utf-8")
        write_part(directory / SKILLS_DIRECTORY, 0, self.tagger.skills)
        member_counts = self.supply.member_counts.tocoo()
        # The bias column is always stored, because `load` derives the width from it.
        bias_column = self.sentence_weights.shape[1] - 1
        stored_columns = np.union1d(np.flatnonzero(self.sentence_weights.any(0)), bias_column)
        # These keys are part of the saved model format.
        arrays = {
            "postings": np.array(self.demand.posting_count),
            "asking": self.demand.skill_counts,
            "placed": self.demand.column_counts,
            "holders": np.stack([member_counts.data, *member_counts.coords]),
            "members": self.supply.cohort_sizes,
            "vectors": self.skill_vectors,
            "sentence_columns": stored_columns,
            "sentence_weights": self.sentence_weights[:, stored_columns],
        }
        contiguous_arrays = {name: array.copy(order="C") for name, array in arrays.items()}
        save_file(contiguous_arrays, directory / STATISTICS_FILE)

    @classmethod
    def load(cls, directory: Path) -> Self:
        card, arrays = FeatureCard.load(directory), load_file(directory / STATISTICS_FILE)
        if card.text_model_fingerprint not in (None, fingerprint_text_model(card.text_model)):
            raise InputError(
                f"the text model directory {card.text_model} is missing, or its files differ from "
                "those that this model was trained with"
            )
        tagger = Tagger(read_columns(directory / SKILLS_DIRECTORY), card.columns)
        (counts, *coordinates), cohort_sizes = arrays["holders"], arrays["members"]
        shape = (len(tagger.skill_names), len(cohort_sizes))
        supply = Supply(coo_array((counts, coordinates), shape).tocsr(), cohort_sizes)
        demand = Demand(int(arrays["postings"]), arrays["asking"], arrays["placed"])
        stored_columns, stored_weights = arrays["sentence_columns"], arrays["sentence_weights"]
        sentence_weights = np.zeros((len(stored_weights), stored_columns[-1] + 1), np.float32)
        sentence_weights[:, stored_columns] = stored_weights
        return cls(card, tagger, supply, demand, arrays["vectors"], sentence_weights)

    def _score_sentences(self, tagged: TaggedPostings, mention_folds: Array) -> Array:
        """Score training mentions out of fold, and the others with the folds' mean weights."""
        mention_indices, weights = np.arange(len(mention_folds)), self._weights_by_fold
        design_matrix = build_design_matrix(
            tagged, mention_indices, self.card.text_model, self.tagger.skill_names
        )
        logits = design_matrix @ weights[:-1] + weights[-1]
        probabilities: Array = expit(logits[mention_indices, mention_folds])
        return probabilities

    @cached_property
    def _weights_by_fold(self) -> Array:
        """A column for each fold, then their mean, which the index NO_FOLD selects."""
        return np.vstack([self.sentence_weights, self.sentence_weights.mean(0)]).T.copy()

    def _find_cohorts(self, tagged: TaggedPostings) -> Array:
        """Return the cohort that each posting's industry names, or else the first in its title."""
        columns, matcher = self.card.columns, self._cohort_matcher
        postings, tokens = tagged.postings, tagged.take_title_tokens()
        matches = matcher.find_matches(tokens)
        posting_indices, first_matches = np.unique(
            tokens.text_indices[matches.starts], return_index=True
        )
        by_title = np.full(len(postings), NO_COHORT)
        by_title[posting_indices] = matches.values[first_matches]
        if not columns.industry:
            return by_title
        industries = postings[columns.industry].combine_chunks()
        by_phrase = matcher.match_exactly(industries)
        by_category = self._cohort_index.find_indices(industries)
        return np.select([by_phrase >= 0, by_category >= 0], [by_phrase, by_category], by_title)

    @cached_property
    def _cohort_index(self) -> CategoryIndex:
        return CategoryIndex(pa.array(self.card.cohorts, pa.string()))

    @cached_property
    def _cohort_matcher(self) -> PhraseMatcher:
        return PhraseMatcher(self.card.cohorts, range(len(self.card.cohorts)))


def compute_group_similarity(vectors: Array, group_indices: Array, skills: Array) -> Array:
    """Return the cosine of each skill's vector and the mean of its group's other skills, or NaN."""
    shape = (group_indices.max(initial=0) + 1, len(vectors))
    ones = np.ones(len(skills), np.float32)
    incidence = csr_array((ones, (group_indices, skills)), shape).sign()
    skill_vectors = vectors[skills]
    context_vectors = (incidence @ vectors)[group_indices] - skill_vectors
    norm_products = np.sqrt(
        np.vecdot(skill_vectors, skill_vectors) * np.vecdot(context_vectors, context_vectors)
    )
    denominators = np.where(norm_products > 1e-4, norm_products, np.nan)
    cosines: Array = np.vecdot(skill_vectors, context_vectors) / denominators
    return cosines
