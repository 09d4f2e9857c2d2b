"""Rank variants on the validation split, and compare each with the best on the test split."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ctrflow.config.variant import VariantKey
from ctrflow.data.io.partitions import read_part
from ctrflow.metrics.intervals import MetricSamples, estimate_difference
from ctrflow.results.comparison import Comparison, LeaderboardRow
from ctrflow.results.records import (
    INFLUENCES_FILE,
    METRICS,
    VariantFailure,
    VariantResult,
    read_variant_result,
)

MISSING_OUTPUT_ERROR = "a step stopped before it finished; its log has the cause"


class _ResultGroup(NamedTuple):
    """The results that make up one leaderboard row."""

    name: str
    results: list[VariantResult]

    @property
    def model(self) -> str:
        return self.results[0].model


def compare_variants(
    planned_variants: Sequence[VariantKey], directory_by_name: Mapping[str, Path]
) -> Comparison:
    """Compare the evaluate outputs in `directory_by_name`. A variant without one has failed."""
    results, failures = [], []
    for key in planned_variants:
        if key.name not in directory_by_name:
            failures.append(VariantFailure.from_key(key, MISSING_OUTPUT_ERROR))
        elif isinstance(outcome := read_variant_result(directory_by_name[key.name]), VariantResult):
            results.append(outcome)
        else:
            failures.append(outcome)
    results.sort(key=_get_rank_key)

    variants = [_ResultGroup(result.name, [result]) for result in results]
    configurations = _group_by_configuration(results)
    has_several_seeds = len(configurations) < len(results)
    return Comparison(
        results=results,
        variant_rows=_build_rows(variants, directory_by_name),
        configuration_rows=(
            _build_rows(configurations, directory_by_name) if has_several_seeds else []
        ),
        failures=failures,
    )


def compare_with_model(model: str, evaluation_directories: Sequence[Path]) -> list[LeaderboardRow]:
    """Compare each configuration with the best one of `model`, which is the first row.

    Return an empty list if no variant of `model` succeeded.
    """
    results, directory_by_name = [], {}
    for directory in evaluation_directories:
        if isinstance(outcome := read_variant_result(directory), VariantResult):
            results.append(outcome)
            directory_by_name[outcome.name] = directory
    if not any(result.model == model for result in results):
        return []
    groups = sorted(_group_by_configuration(results), key=lambda group: group.model != model)
    return _build_rows(groups, directory_by_name)


def _get_rank_key(result: VariantResult) -> float:
    """Return a sort key that is lowest for the best validation metric."""
    return result.val_margin - METRICS[result.primary_metric].sign * result.val_score


def _group_by_configuration(results: Sequence[VariantResult]) -> list[_ResultGroup]:
    """Group the seeds of each configuration, with the best mean validation metric first."""
    results_by_configuration: dict[str, list[VariantResult]] = {}
    for result in results:
        results_by_configuration.setdefault(result.configuration, []).append(result)
    groups = [_ResultGroup(name, members) for name, members in results_by_configuration.items()]
    return sorted(groups, key=lambda group: fmean(map(_get_rank_key, group.results)))


def _build_rows(
    groups: Sequence[_ResultGroup], directory_by_name: Mapping[str, Path]
) -> list[LeaderboardRow]:
    """Compare each group with the first. Only two groups' influences are in memory at a time."""
    rows: list[LeaderboardRow] = []
    reference: dict[str, MetricSamples] = {}
    for group in groups:
        samples = {
            metric: _read_samples(group.results, metric, directory_by_name)
            for metric in group.results[0].intervals
        }
        differences = {
            metric: estimate_difference(samples[metric], reference[metric], len(groups) - 1)
            for metric in reference
        }
        rows.append(
            LeaderboardRow(
                name=group.name,
                model=group.model,
                primary_metric=group.results[0].primary_metric,
                val_score=fmean(result.val_score for result in group.results),
                metrics_by_seed={metric: list(samples[metric].values) for metric in samples},
                differences=differences,
            )
        )
        reference = reference or samples
    return rows


def _read_samples(
    results: Sequence[VariantResult], metric: str, directory_by_name: Mapping[str, Path]
) -> MetricSamples:
    paths = (directory_by_name[result.name] / INFLUENCES_FILE for result in results)
    influence_sum = sum(read_part(path, [metric])[metric].to_numpy() for path in paths)
    values = [result.intervals[metric].value for result in results]
    return MetricSamples(values, np.asarray(influence_sum) / len(results))
