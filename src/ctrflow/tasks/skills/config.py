"""Settings of the skills task, and the names of its features."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ctrflow.artifacts.manifest import hash_file, hash_json
from ctrflow.config.base import Count
from ctrflow.config.data import (
    BaseSource,
    DataConfig,
    Dialect,
    Name,
    Names,
    SampleConfig,
    Separator,
    SideTablePath,
    SplitConfig,
    normalize_column_name,
)
from ctrflow.tasks.classification.config import PreprocessConfig

MENTION_FEATURES = ("mentions", "first mention", "skill words", "posting words", "posting skills")
"""Every model uses these, and the mention count of each text column."""
FEATURE_GROUPS = {
    "salience": ("sentence salience", "segment salience", "posting salience"),
    "supply": ("supply", "cohort PMI", "cohort entropy"),
    "demand": ("demand", "segment PMI"),
}
LabelSource = Literal["poster", "applicants"]
Fraction = Annotated[float, Field(ge=0, le=1)]


class MarketData(DataConfig):
    """`path` locates the postings. The side tables default to files in the same directory."""

    skills: SideTablePath = "skills.csv"
    members: SideTablePath = "members.csv"
    labels: SideTablePath = "labels.csv"
    applicants: SideTablePath = "applicants.csv"


class PostingColumns(Dialect):
    posting: Name = "posting"
    title: Name = "title"
    text: Name = "text"
    segments: Annotated[Names, Field(max_length=30)] = ()
    industry: Name | None = None
    separator: Separator = "|"

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        normalized_names = [normalize_column_name(name) for name in self.names]
        for name, normalized_name in zip(self.names, normalized_names, strict=True):
            if normalized_names.count(normalized_name) > 1:
                raise ValueError(f"columns lists the column {name!r} more than once")
        return self

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.title, self.text, *self.segments

    @property
    def names(self) -> tuple[str, ...]:
        return self.posting, *self.text_columns, *filter(None, [self.industry])

    @property
    def features(self) -> tuple[str, ...]:
        count_features = (f"mentions in {name}" for name in self.text_columns)
        grouped_features = (name for names in FEATURE_GROUPS.values() for name in names)
        return *MENTION_FEATURES, *count_features, *grouped_features


class LabelConfig(SampleConfig):
    labels: Literal[LabelSource, "both", "auto"] = "auto"
    min_applicants: Count = 3
    shared_by: tuple[Fraction, Fraction] = (0.2, 0.5)

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        lower, upper = self.shared_by
        if lower >= upper:
            raise ValueError(
                f"sample.shared_by=[{lower}, {upper}]: the first fraction must be less than "
                "the second"
            )
        return self


class MarketSource(BaseSource):
    columns: PostingColumns
    side_tables: dict[str, str]
    """File names, by their keys under `data`."""


class PostingSplit(SplitConfig):
    by: Literal["group"] = "group"


class FeatureConfig(PreprocessConfig):
    text_model: Annotated[str, Field(min_length=1)] | None = None


class FeatureSettings(FeatureConfig):
    """The resolved settings of the preprocess step, which are part of its cache key."""

    text_model_fingerprint: str | None


def fingerprint_text_model(text_model: str | None) -> str | None:
    """Hash the non-hidden files of a local model directory. Return None for a hub name."""
    if not (text_model and Path(text_model).is_dir()):
        return None
    paths = {path.relative_to(text_model).as_posix(): path for path in Path(text_model).rglob("*")}
    visible_names = (
        name for name, path in paths.items() if path.is_file() and "/." not in f"/{name}"
    )
    return hash_json({name: hash_file(paths[name]) for name in visible_names})
