"""The skills task's additions to the classification task's step outputs."""

from pathlib import PurePosixPath
from typing import Any, Self
from urllib.parse import urlsplit

from ctrflow.config.base import BaseConfig, is_url
from ctrflow.tasks.classification.preprocessing import Profile
from ctrflow.tasks.skills.config import LabelConfig, MarketSource, PostingColumns

TAGGING_FILE = "tagging.json"
LABELLING_FILE = "labelling.json"
"""In saved models."""
POSTINGS_DIRECTORY, MEMBERS_DIRECTORY, MEMBER_SKILLS_DIRECTORY = "postings", "members", "holdings"
"""In the sample step's output."""
TOKENS_DIRECTORY = "tokens"
"""In the sample step's output: the PackedTokens of its postings' batches, sorted by file name."""
SKILLS_DIRECTORY = "skills"
"""The skill list, in the sample step's output and in saved models."""
SERVING_DIRECTORY = "model"
"""In the encoder output: the files that a saved model needs to score new postings."""
PAIRS_DIRECTORY = "pairs"
"""In the encoder output: the posting and skill of each labelled row. Saved models exclude it."""
TITLE = "title"
RANK = "rank"


class Labelling(BaseConfig):
    """How a run labelled its candidates, so that `ctrflow evaluate` can label new ones alike."""

    config: LabelConfig
    file_names: dict[str, str]
    """Of the side tables, by their keys under `data`."""

    @classmethod
    def from_source(cls, source: MarketSource, config: LabelConfig) -> Self:
        """Record the label sources that `sample.labels: auto` chose, and no directory or host."""
        has_posters, has_applicants = (
            key in source.side_tables for key in ("labels", "applicants")
        )
        labels = "applicants" if not has_posters else "both" if has_applicants else "poster"
        return cls(
            config=config.model_copy(update={"labels": labels}),
            file_names={
                key: PurePosixPath(urlsplit(name).path if is_url(name) else name).name
                for key, name in source.side_tables.items()
            },
        )


class TaggingSummary(BaseConfig):
    columns: PostingColumns
    labelling: Labelling
    posting_count: int
    labelled_posting_count: int
    skill_count: int
    member_count: int
    candidate_count: int
    label_counts: dict[str, int]
    """By label source."""
    unmatched_label_count: int


class MarketProfile(Profile):
    tagging: TaggingSummary
    cohort_coverage: float
    """The fraction of labelled rows whose posting has a cohort."""

    def get_row_counts(self) -> dict[str, Any]:
        return super().get_row_counts() | {"postings": self.tagging.labelled_posting_count}
