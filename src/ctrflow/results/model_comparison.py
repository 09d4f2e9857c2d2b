"""The result of `ctrflow evaluate`: saved models of one task, ranked on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import MetricSamples, estimate_difference
from ctrflow.results.comparison import flatten_differences, get_verdict
from ctrflow.results.records import METRICS, flatten_bounds, flatten_estimate

Record = dict[str, Any]


class ModelMeasurement(NamedTuple):
    """One model's metrics on the rows of a comparison."""

    model: str
    metrics: Mapping[str, float]
    intervals: Mapping[str, Estimate]
    constant_difference: Estimate
    samples: Mapping[str, MetricSamples]
    """Of the compared metrics, starting with the primary one."""
    predictions: pa.Table

    @property
    def primary_metric(self) -> str:
        return next(iter(self.samples))


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    measurements: Mapping[str, ModelMeasurement]
    """By variant name, in the order in which the models were given."""
    row_count: int
    description: str
    """Of the evaluated rows, such as "1,000 ratings of 200 users"."""
    notes: Sequence[str]
    protocol: str = ""
    """The report's explanation of what was predicted."""
    dates: str = ""
    terminal_metrics: Mapping[str, str] = field(default_factory=dict)
    report_metrics: Mapping[str, str] = field(default_factory=dict)
    """The titles of the metrics that are displayed after the compared ones, by column."""
    tables: Mapping[str, list[Record]] = field(default_factory=dict)
    """Further CSV files, by name."""
    drifted_fields: Sequence[str] = ()
    template_path: Path | None = None
    """Replaces the shared template of the report."""

    @property
    def compared_metrics(self) -> dict[str, str]:
        """The titles of the metrics with paired differences, by column, primary first."""
        return {key: METRICS[key].title for key in next(iter(self.measurements.values())).samples}

    def build_results(self) -> list[Record]:
        """Return the rows of results.csv, best first, with paired differences from the best."""
        metric = next(iter(self.compared_metrics))
        sign = METRICS[metric].sign
        ranking = sorted(
            self.measurements.items(), key=lambda pair: -sign * pair[1].samples[metric].values[0]
        )
        results, (_, best) = [], ranking[0]
        for name, measurement in ranking:
            differences = {
                key: estimate_difference(samples, best.samples[key], len(ranking) - 1)
                for key, samples in measurement.samples.items()
                if measurement is not best
            }
            constant_gap = measurement.constant_difference
            results.append(
                {"variant": name, "model": measurement.model, **measurement.metrics}
                | {key: interval.value for key, interval in measurement.intervals.items()}
                | flatten_bounds(measurement.intervals)
                | flatten_estimate("constant_gap", constant_gap)
                | {"beats_constant": min(sign * constant_gap.low, sign * constant_gap.high) > 0}
                | {"verdict": get_verdict(differences, metric)}
                | flatten_differences(differences)
            )
        return results
