"""Fit the encoder on the counts of the training rows."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa

from ctrflow.artifacts.manifest import read_summary, write_manifest
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import Columns
from ctrflow.data.categories import infer_normalization_rule
from ctrflow.data.schema import BASE_MODEL_DIRECTORY, LABEL
from ctrflow.data.splitting import SplitSummary
from ctrflow.data.string_index import StringIndex
from ctrflow.progress import report_progress
from ctrflow.resource_limits import configure_allocator, count_threads
from ctrflow.tasks.classification.base_encoder import BaseEncoder
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.classification.encoding import CategoricalField, Encoder, Fields, NumericField
from ctrflow.tasks.classification.feature_statistics import (
    CoverageRates,
    fit_numeric,
    fit_vocabulary,
)
from ctrflow.tasks.classification.field_counts import (
    VALUE,
    FieldCounter,
    merge_number_counts,
    take_first_values,
)

MAX_COMPLETE_VOCABULARY_SIZE = 10_000
"""With `min_count: auto`, a field with this few values also keeps its rare ones, for `gbdt`."""
FieldRates = dict[str, dict[str, CoverageRates]]
"""By field, then by split."""


class FitSummary(BaseConfig):
    fields: Fields
    rates: FieldRates
    min_count: int
    row_count: int
    """Of the training rows, with those of the models that the base model continues."""


class FittedEncoder(NamedTuple):
    summary: FitSummary
    encoder: Encoder
    base: BaseEncoder | None

    def save(self, directory: Path) -> None:
        self.encoder.save(directory)
        if self.base:
            shutil.copytree(self.base.directory, directory / BASE_MODEL_DIRECTORY)
        write_manifest(directory, self.summary)

    @classmethod
    def load(cls, directory: Path) -> Self:
        summary = read_summary(directory, FitSummary)
        encoder = Encoder.load(summary.fields, directory)
        return cls(summary, encoder, BaseEncoder.find_in(directory))


def fit_encoder(
    counters: Sequence[FieldCounter],
    split_summary: SplitSummary,
    config: PreprocessConfig,
    base: BaseEncoder | None,
) -> FittedEncoder:
    """`counters` are in row order. The encoder of `base` is only extended with new categories."""
    configure_allocator()
    report_progress("fitting on training rows")
    row_count = split_summary.counts["train"].total
    min_count = config.resolve_min_count(row_count)
    encoder, rates = _fit_fields(
        counters, split_summary.columns, config, min_count, base.encoder if base else None
    )
    if base and base.reference:
        row_count += base.reference.row_count
    summary = FitSummary(
        fields=encoder.fields, rates=rates, min_count=min_count, row_count=row_count
    )
    return FittedEncoder(summary, encoder, base)


def _fit_fields(
    counters: Sequence[FieldCounter],
    columns: Columns,
    config: PreprocessConfig,
    min_count: int,
    base: Encoder | None,
) -> tuple[Encoder, FieldRates]:
    bucket_count = base.fields.hash_buckets if base else config.hash_buckets
    base_fields = (
        {field.name: field for field in base.fields.categorical_and_multi_valued} if base else {}
    )

    def count_categories(name: str) -> chain[pa.Table]:
        return chain.from_iterable(counter.count_categories(name) for counter in counters)

    def fit_numeric_field(name: str) -> tuple[NumericField, dict[str, CoverageRates]]:
        counts = reduce(merge_number_counts, (counter.count_numbers(name) for counter in counters))
        return fit_numeric(name, counts, config.knots)

    def fit_categorical_field(name: str) -> tuple[CategoricalField, pa.Array, FieldRates]:
        """The sequences that share the vocabulary are counted too."""
        rule, base_keys = None, None
        if base:
            rule = base_fields[name].spelling
            base_keys = base.vocabularies[name].values[: base_fields[name].kept_values]
        else:
            rows = take_first_values(
                table for counter in counters for table in counter.read_training_values(name)
            )
            rule = infer_normalization_rule(rows[VALUE].combine_chunks(), rows[LABEL].to_numpy())
        names = [name, *(key for key, source in columns.sequences.items() if source == name)]
        keeps_rare_values = config.min_count == "auto" and name in columns.categorical
        max_complete_size = MAX_COMPLETE_VOCABULARY_SIZE if keeps_rare_values else 0
        counts = list(map(count_categories, names))
        keys, rare_count, rates = fit_vocabulary(
            counts, min_count, bucket_count, rule, max_complete_size, base_keys
        )
        field = CategoricalField(
            name=name, kept_values=len(keys) - rare_count, rare_values=rare_count, spelling=rule
        )
        return field, keys, dict(zip(names, rates, strict=True))

    thread_count = count_threads(sum(counter.estimate_thread_bytes() for counter in counters))
    names = columns.categorical + columns.multi_valued
    with ThreadPoolExecutor(thread_count) as executor:
        categorical_results = executor.map(fit_categorical_field, names)
        numeric_results = list(executor.map(fit_numeric_field, columns.numeric))
    numeric_fields = [field for field, _ in numeric_results]
    rates_by_field = {field.name: rates for field, rates in numeric_results}
    categorical_fields, vocabularies = [], {}
    for field, keys, new_rates in categorical_results:
        categorical_fields.append(field)
        vocabularies[field.name] = StringIndex(keys)
        rates_by_field |= new_rates
    for name, source in columns.sequences.items():
        update = {"name": name, "source": source, "rare_values": 0}
        categorical_fields.append(categorical_fields[names.index(source)].model_copy(update=update))
    single_valued_count = len(columns.categorical)
    fields = Fields(
        numeric=base.fields.numeric if base else tuple(numeric_fields),
        categorical=tuple(categorical_fields[:single_valued_count]),
        multi_valued=tuple(categorical_fields[single_valued_count:]),
        hash_buckets=bucket_count,
        auxiliary_labels=columns.auxiliary_labels,
    )
    return Encoder(fields, vocabularies), rates_by_field
