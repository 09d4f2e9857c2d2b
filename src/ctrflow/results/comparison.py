"""The comparison of all variants of a run, and its form as results.csv."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ctrflow.config.base import BaseConfig
from ctrflow.errors import TrainingError
from ctrflow.metrics.estimate import Estimate
from ctrflow.results.records import METRICS, VariantFailure, VariantResult, flatten_estimate

Verdict = Literal["leader", "tied", "worse", "better"]


def get_verdict(differences: Mapping[str, Estimate], metric: str) -> Verdict:
    """Classify the difference from the best in `metric`. The best itself has no differences."""
    if not differences:
        return "leader"
    difference = differences[metric]
    if difference.low <= 0 <= difference.high:
        return "tied"
    return "better" if difference.value * METRICS[metric].sign > 0 else "worse"


def flatten_differences(differences: Mapping[str, Estimate]) -> dict[str, float]:
    """Return `differences` under their column names in results.csv and MLflow."""
    columns: dict[str, float] = {}
    for metric, difference in differences.items():
        columns |= flatten_estimate(f"{metric}_gap", difference)
    return columns


class LeaderboardRow(BaseConfig):
    """One variant, or all seeds of one configuration, compared with the best on the test split."""

    name: str
    model: str
    primary_metric: str
    val_score: float
    """The primary metric on the validation split, averaged over seeds."""
    metrics_by_seed: dict[str, list[float]]
    """For each compared test metric, its value for each seed."""
    differences: dict[str, Estimate]
    """For each compared test metric, its mean minus the best row's. Empty for the best row."""

    def get_verdict(self, metric: str | None = None) -> Verdict:
        """Classify the difference in `metric`, which defaults to the primary metric."""
        return get_verdict(self.differences, metric or self.primary_metric)

    def get_difference_metrics(self) -> dict[str, float]:
        return flatten_differences(self.differences)


class Comparison(BaseConfig):
    """Results and leaderboard rows are sorted by validation metric, best first."""

    results: list[VariantResult]
    variant_rows: list[LeaderboardRow]
    """One row for each of `results`."""
    configuration_rows: list[LeaderboardRow]
    """One row for each group of variants that differ only in seed. Empty with a single seed."""
    failures: list[VariantFailure]
    row_counts: dict[str, Any] = Field(default_factory=dict)
    """Sizes of the data, by stage and split."""

    @property
    def leaderboard(self) -> list[LeaderboardRow]:
        """One row for each configuration, averaged over its seeds if it has several."""
        return self.configuration_rows or self.variant_rows

    def require_success(self, list_causes: bool = False) -> None:
        """Raise `TrainingError` if any variant failed; with `list_causes`, a line for each."""
        if self.failures:
            variant_count = len(self.results) + len(self.failures)
            names = ", ".join(failure.name for failure in self.failures)
            lines = [f"{len(self.failures)} of {variant_count} variants failed: {names}"]
            if list_causes:
                lines += [f"{failure.name} failed: {failure.error}" for failure in self.failures]
            raise TrainingError("\n".join(lines))

    def to_csv_rows(self) -> list[dict[str, Any]]:
        """Return one row per variant. Failed variants come last, with `error` and no metrics."""
        result_rows = [
            {
                "variant": result.name,
                **result.axes,
                **result.metrics,
                "verdict": row.get_verdict(),
                **row.get_difference_metrics(),
                **result.get_constant_metrics(),
                "beats_constant": result.beats_constant,
            }
            for result, row in zip(self.results, self.variant_rows, strict=True)
        ]
        failure_rows = [
            {"variant": failure.name, **failure.axes, "error": failure.error}
            for failure in self.failures
        ]
        return result_rows + failure_rows

    def write_csv(self, path: Path) -> None:
        rows = self.to_csv_rows()
        axis_columns = [key for result in self.results for key in result.axes]
        all_columns = [key for row in rows for key in row]
        columns = list(dict.fromkeys(["variant", *axis_columns, *all_columns]))
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(rows)
