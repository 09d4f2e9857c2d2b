"""A synthetic job market, whose labels depend on a skill's salience and its cohort's supply."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.special import expit

from ctrflow.arrays import Array

ALIASES_BY_SKILL = {
    "C++": ["cpp"],
    "C#": ["C sharp"],
    ".NET": ["dotnet"],
    "R": [],
    "machine learning": ["ML"],
}
SUBJECTS = ("cloud", "data", "risk", "brand", "field", "audio", "legal", "tax", "web", "game")
ACTIVITIES = (
    "design",
    "testing",
    "planning",
    "analysis",
    "security",
    "writing",
    "research",
    "sales",
)
SKILLS = [*ALIASES_BY_SKILL, *map(" ".join, product(SUBJECTS, ACTIVITIES))]
INDUSTRIES = ["banking", "retail", "media", "energy", "travel", "farming", "mining", "schools"]
SALIENT_PREFIXES = (
    "You must have deep",
    "Every day depends on",
    "We insist on strong",
    "The core is",
)
INCIDENTAL_PREFIXES = (
    "It may help to know",
    "Our neighbours do",
    "You could later try",
    "We once used",
)
FILLER = (
    "We are a friendly team that values clear thinking, honest feedback and steady progress, "
    "and we offer flexible hours, fair pay and time to learn."
)
SKILLS_PER_POSTING = 12
APPLICANTS_PER_POSTING = 8
MEAN_SKILL_PROBABILITY = 0.1
"""The mean probability that a member has a skill."""
PREFIX_NOISE = 0.1
"""The probability that a sentence's prefix contradicts its skill's salience."""


def generate_market(posting_count: int) -> dict[str, pa.Table]:
    """Return the postings and the side tables, generated with a fixed seed.

    Supply differs by industry. Postings select their skills independently of it.
    """
    rng, shape = np.random.default_rng(2020), (posting_count, SKILLS_PER_POSTING)
    skill_names, industry_names = pa.array(SKILLS), pa.array(INDUSTRIES)
    supply = rng.normal(0, 1, (len(INDUSTRIES), len(SKILLS)))
    industries = rng.integers(len(INDUSTRIES), size=posting_count)
    skills = rng.random((posting_count, len(SKILLS)), np.float32).argsort(1)[:, :SKILLS_PER_POSTING]
    is_salient = rng.random(shape) < 0.5
    logits = 2.4 * (is_salient - 0.5) + 1.2 * supply[industries[:, None], skills] - 0.3
    texts = _generate_texts(skills, is_salient, rng)
    titles = pc.binary_join_element_wise("Specialist in", industry_names.take(industries), " ")

    member_count = min(max(posting_count, 4000), 100_000)
    cohorts = rng.integers(len(INDUSTRIES), size=member_count)
    skill_probabilities = 2 * MEAN_SKILL_PROBABILITY * expit(1.5 * supply)[cohorts]
    member_has_skill = rng.random((member_count, len(SKILLS))) < skill_probabilities
    member_rows, member_skills = member_has_skill.nonzero()

    applicant_postings = np.arange(posting_count).repeat(APPLICANTS_PER_POSTING)
    applicant_count = len(applicant_postings)
    has_passed = rng.random(applicant_count) < 0.6
    applicant_logits = logits[applicant_postings] * has_passed[:, None] - 0.4
    applicant_has_skill = rng.random(applicant_logits.shape) < expit(applicant_logits)
    applicant_rows = applicant_has_skill.nonzero()[0]
    applicant_skills = skills[applicant_postings][applicant_has_skill]

    labelled_postings = np.flatnonzero(rng.random(posting_count) < 0.4)
    labels = rng.random(shape) < expit(logits)
    tables = {
        "postings": {"posting": np.arange(posting_count), "title": titles, "text": texts},
        "skills": {
            "skill": skill_names,
            "aliases": [ALIASES_BY_SKILL.get(name, []) for name in SKILLS],
        },
        "members": {
            "skills": _build_skill_lists(member_rows, member_skills, member_count),
            "cohort": industry_names.take(cohorts),
        },
        "labels": {
            "posting": labelled_postings.repeat(SKILLS_PER_POSTING),
            "skill": skill_names.take(skills[labelled_postings].ravel()),
            "label": labels[labelled_postings].ravel(),
        },
        "applicants": {
            "posting": applicant_postings,
            "skills": _build_skill_lists(applicant_rows, applicant_skills, applicant_count),
            "passed": has_passed,
        },
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


def write_synthetic_market(
    posting_count: int, directory: Path, side_table_keys: Sequence[str]
) -> list[Path]:
    tables = generate_market(posting_count)
    paths = [directory / f"{name}.parquet" for name in ("postings", *side_table_keys)]
    for path in paths:
        pq.write_table(tables[path.stem], path)
    return paths


def _generate_texts(skills: Array, is_salient: Array, rng: np.random.Generator) -> pa.Array:
    """Return a text for each row of `skills`, with one sentence per skill."""
    has_salient_prefix = is_salient ^ (rng.random(skills.shape) < PREFIX_NOISE)
    prefix_indices = np.where(has_salient_prefix, 0, len(SALIENT_PREFIXES))
    prefix_indices += rng.integers(len(SALIENT_PREFIXES), size=skills.shape)
    prefixes = pa.array(SALIENT_PREFIXES + INCIDENTAL_PREFIXES).take(prefix_indices.ravel())
    suffixes = pa.array([".", f". {FILLER}", f". {FILLER}\n\n"])
    suffixes = suffixes.take(rng.integers(len(suffixes), size=skills.size))
    names = pa.array(SKILLS).take(skills.ravel())
    sentences = pc.binary_join_element_wise(prefixes, " ", names, suffixes, "")
    sentence_lists = pa.FixedSizeListArray.from_arrays(sentences, SKILLS_PER_POSTING)
    return pc.binary_join(sentence_lists.cast(pa.list_(pa.string())), " ")


def _build_skill_lists(row_indices: Array, skills: Array, row_count: int) -> pa.Array:
    """Group the names of `skills` by their ascending `row_indices`."""
    offsets = np.searchsorted(row_indices, np.arange(row_count + 1))
    return pa.ListArray.from_arrays(offsets, pa.array(SKILLS).take(skills))
