"""Settings of the data steps. Importing them does not load Arrow, so recipes load quickly."""

import codecs
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from ctrflow.config.base import BaseConfig, Count, Seed, is_url, reject_url_credentials
from ctrflow.errors import InputError

MAX_GENERATED_ROWS = 10_000_000
MAX_FEATURES = 1000
MAX_AUXILIARY_LABELS = 16
MAX_SHARDS = 100
URL_SCHEMES = ("s3://", "gs://", "https://", "http://")


def _validate_path(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path must not contain a null character")
    if is_url(path) and not path.startswith(URL_SCHEMES):
        scheme = path.partition("://")[0][:20]
        raise ValueError(f"the URL scheme {scheme!r} is not one of {', '.join(URL_SCHEMES)}")
    return reject_url_credentials(path)


def normalize_encoding(name: str) -> str:
    """Return the canonical name of the text encoding `name`."""
    try:
        "".encode(name)
    except LookupError as error:
        raise InputError(f"unknown text encoding '{name}'") from error
    return codecs.lookup(name).name


DataPath = Annotated[str, AfterValidator(_validate_path)]
FileNamePattern = Annotated[str, Field(pattern=r"^[^/\\]+$")]
SideTablePath = Annotated[str, Field(min_length=1), AfterValidator(_validate_path)]
"""A side table's URL, absolute path, or path relative to the directory of the data."""
Separator = Annotated[str, Field(min_length=1, max_length=8)]
FIXED_SPLIT_KEYS = {"val": "validation_path", "test": "test_path"}
"""The key under `data` that names each split's own file."""
PATH_KEYS = ("path", *FIXED_SPLIT_KEYS.values(), "word_vectors")
"""The keys under `data` that name a file or a URL."""


class DataConfig(BaseConfig):
    path: DataPath | None = None
    file: FileNamePattern | None = None
    """Selects the files to read from a directory or an archive."""
    encoding: Annotated[str, AfterValidator(normalize_encoding)] = "utf-8"
    generated_rows: Annotated[Count, Field(le=MAX_GENERATED_ROWS)] | None = None
    """The number of rows to generate if `path` is not set."""

    def list_paths(self) -> list[str]:
        return [value for key, value in self if key in PATH_KEYS and value]


Name = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
# YAML reads a key with nothing under it as null.
Names = Annotated[tuple[Name, ...], BeforeValidator(lambda names: () if names is None else names)]
FEATURE_TYPES = ("numeric", "categorical", "multi_valued")


TimeUnit = Literal["s", "ms", "us", "ns"]
Key = Name | Annotated[tuple[Name, ...], Field(min_length=1)]
"""The name of a key column, or the names of the columns of a composite key."""


def get_key_columns(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else key


class Dialect(BaseConfig):
    """How a table is written as text. Each task's `columns` section inherits these keys.

    A key applies wherever a file is ambiguous. A file that is clearly in another dialect is read
    in that dialect. A null `delimiter` or `decimal` is inferred from the training data.
    """

    delimiter: Literal[",", "\t", ";", "|", "::", " "] | None = None
    decimal: Literal[".", ","] | None = None
    multiline: bool | None = None
    """Whether quoted text is one cell even if each of its lines is also a valid row."""


class Join(BaseConfig):
    """Features that are looked up by key in a side table."""

    file: SideTablePath
    key: Key
    table_key: Key | None = None
    """The key's names in the side table, if they differ from `key`."""
    columns: Annotated[Names, Field(min_length=1)]

    @model_validator(mode="after")
    def _validate_key_lengths(self) -> Self:
        if len(self.key_columns) != len(self.table_key_columns):
            raise ValueError(
                f"columns.joins: key has {len(self.key_columns)} columns and table_key has "
                f"{len(self.table_key_columns)} in the join of {self.file}"
            )
        return self

    @property
    def key_columns(self) -> tuple[str, ...]:
        return get_key_columns(self.key)

    @property
    def table_key_columns(self) -> tuple[str, ...]:
        return get_key_columns(self.table_key or self.key)


class Columns(Dialect):
    """The role of each column of the source. If no features are listed, they are Criteo's."""

    label: Name = "label"
    positive: Name | None = None
    threshold: float | None = None
    auxiliary_labels: Annotated[Names, Field(max_length=MAX_AUXILIARY_LABELS)] = Field(
        default=(), exclude_if=lambda names: not names
    )
    numeric: Names = ()
    categorical: Names = ()
    multi_valued: Names = ()
    sequences: Annotated[dict[Name, Name], BeforeValidator(lambda names: names or {})] = Field(
        default_factory=dict, exclude_if=lambda names: not names
    )
    """For each ordered history, the categorical column whose vocabulary it shares."""
    missing_values: Names = ()
    """Texts that mean a missing value in numeric columns, in addition to the usual placeholders."""
    separator: Separator = "|"
    weight: Name | None = None
    time: Name | None = None
    time_format: str | None = None
    time_unit: TimeUnit | None = None
    time_features: tuple[Literal["hour", "weekday"], ...] = ()
    """Each adds the feature `<time>.<name>` to `categorical`."""
    group: Name | None = None
    ids: Names = ()
    ignored: Names = ()
    order: Names = ()
    joins: tuple[Join, ...] = ()
    segments: Names = Field(default=(), exclude_if=lambda names: not names)
    """Not a recipe key: the plan step copies `evaluate.segments` here for the data steps."""
    champion_inputs: Names = Field(default=(), exclude_if=lambda names: not names)
    """Not a recipe key: further columns that the registry's champion needs for the gate."""

    # Validators run in the reverse of this order, so Criteo's defaults come first.
    @model_validator(mode="before")
    @classmethod
    def _add_time_features(cls, settings: Any) -> Any:
        if not (isinstance(settings, dict) and (parts := settings.get("time_features"))):
            return settings
        if not settings.get("time"):
            raise ValueError("columns.time_features requires columns.time")
        categorical = settings.get("categorical") or ()
        if not (isinstance(parts, list | tuple) and isinstance(categorical, list | tuple)):
            return settings
        names = dict.fromkeys(f"{settings['time']}.{part}" for part in parts)
        return settings | {
            "categorical": [*categorical, *(n for n in names if n not in categorical)]
        }

    @model_validator(mode="before")
    @classmethod
    def _apply_criteo_defaults(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and not settings.keys() & {*FEATURE_TYPES, "sequences"}:
            numeric = [f"I{number}" for number in range(1, 14)]
            categorical = [f"C{number}" for number in range(1, 27)]
            order = [settings.get("label", "label"), *numeric, *categorical]
            ignored = (
                settings["ignored"] if isinstance(settings.get("ignored"), list | tuple) else ()
            )
            return {
                "numeric": [name for name in numeric if name not in ignored],
                "categorical": [name for name in categorical if name not in ignored],
                "order": order,
            } | settings
        return settings

    @model_validator(mode="after")
    def _validate_roles(self) -> Self:
        if not 0 < len(self.features) <= MAX_FEATURES:
            raise ValueError(
                f"columns lists {len(self.features):,} features; the valid range is 1 to "
                f"{MAX_FEATURES:,}"
            )
        names = (self.label, *self.auxiliary_labels, *self.features, *self.ignored)
        counts = Counter(map(normalize_column_name, names))
        for name in names:
            if counts[normalize_column_name(name)] > 1:
                raise ValueError(f"columns lists '{name}' twice among label, features and ignored")
        for name, source in self.sequences.items():
            if source not in self.categorical:
                raise ValueError(
                    f"columns.sequences: '{name}' shares the vocabulary of '{source}', which must "
                    "be listed under columns.categorical"
                )
        if self.positive is not None and self.threshold is not None:
            raise ValueError(
                f"columns.positive={self.positive!r} and columns.threshold={self.threshold:g} "
                "are mutually exclusive"
            )
        if unused := set(self.joined) - set(self.features):
            raise ValueError(
                f"columns.joins: the column '{min(unused)}' must also be listed under "
                "columns.numeric, categorical or multi_valued"
            )
        return self

    @property
    def features(self) -> tuple[str, ...]:
        return self.numeric + self.categorical + self.list_valued

    @property
    def list_valued(self) -> tuple[str, ...]:
        return (*self.multi_valued, *self.sequences)

    @property
    def joined(self) -> tuple[str, ...]:
        """The features that come from side tables."""
        return tuple(name for join in self.joins for name in join.columns)

    @property
    def derived(self) -> dict[str, str]:
        """The part of the time, by the name of its feature."""
        return {f"{self.time}.{part}": part for part in self.time_features}

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that are required to score a row."""
        direct_features = (
            str(self.time) if name in self.derived else name
            for name in self.features
            if name not in self.joined
        )
        keys = (name for join in self.joins for name in join.key_columns)
        return tuple(dict.fromkeys([*direct_features, *keys]))


@lru_cache(maxsize=4 * MAX_FEATURES)
def normalize_column_name(name: str) -> str:
    """Return a comparison key for `name` that ignores letter case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


CRITEO = Columns()


class BaseSource(DataConfig):
    """Data settings with a content hash, so that an edited file changes every cache key."""

    fingerprint: str
    code: str
    """The version of the code that planned the run, so that a rebuilt image changes cache keys."""

    @property
    def name(self) -> str:
        return self.path or "generated data"


class ClickLogConfig(DataConfig):
    shards: Annotated[Count, Field(le=MAX_SHARDS)] = 1
    """The maximum number of tasks that read the files in parallel."""
    validation_path: DataPath | None = None
    test_path: DataPath | None = None

    @property
    def fixed_split_paths(self) -> dict[str, str]:
        paths = {split: getattr(self, key) for split, key in FIXED_SPLIT_KEYS.items()}
        return {split: path for split, path in paths.items() if path}


class Source(BaseSource):
    """A fingerprinted click log, or one shard of it."""

    columns: Columns
    shards: tuple[tuple[int, int, str], ...] = ()
    """For each shard, the start and stop index of its files, and their fingerprint."""
    file_range: tuple[int, int] | None = None
    """The start and stop index of the files, if this is a shard."""
    base_model: tuple[str, str] | None = None
    """The value of `train.warm_start`, and the fingerprint of that model."""
    fixed_splits: dict[str, BaseSource] = Field(default_factory=dict)
    """The source of each split that is read from its own files."""

    @property
    def first_file_index(self) -> int:
        return self.file_range[0] if self.file_range else 0

    def list_shards(self) -> list[Self]:
        """Return a source for each shard, or a single one if there are no shards.

        A shard does not depend on the others, so its cache key survives the addition of a file.
        """
        unsharded = self.model_copy(update={"shards": (), "fixed_splits": {}, "base_model": None})
        if not self.shards:
            return [unsharded]
        return [
            unsharded.model_copy(update={"file_range": (start, stop), "fingerprint": fingerprint})
            for start, stop, fingerprint in self.shards
        ]


class SampleConfig(BaseConfig):
    rows: Count | None = None
    seed: Seed = 42


class SplitConfig(BaseConfig):
    by: Literal["label", "time", "group"] = "label"
    ratios: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (6, 2, 2)
    seed: Seed = 42
