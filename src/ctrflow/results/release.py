"""The records of the refit step and of the registry's gate."""

from typing import Any, Literal, Self

from ctrflow.config.base import BaseConfig
from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import MetricSamples, estimate_difference
from ctrflow.results.records import METRICS


class RefitOutcome(BaseConfig):
    name: str | None
    """The name of the refitted model, or None if there is none."""
    note: str


class GateDecision(BaseConfig):
    """Whether a new model version takes the alias of the champion."""

    decision: Literal["promoted", "rejected", "undecided"]
    reason: str
    row_count: int | None = None
    metric: str | None = None
    champion_value: float | None = None
    challenger_value: float | None = None
    difference: Estimate | None = None
    """The challenger's value of `metric` minus the champion's."""

    @classmethod
    def from_samples(
        cls,
        metric: str,
        challenger: MetricSamples,
        champion: MetricSamples,
        row_count: int,
        row_description: str,
    ) -> Self:
        """Promote the challenger unless it is significantly worse, by a paired interval."""
        difference = estimate_difference(challenger, champion, comparison_count=1)
        title, sign = METRICS[metric].title, METRICS[metric].sign
        is_worse = max(sign * difference.low, sign * difference.high) < 0
        return cls(
            decision="rejected" if is_worse else "promoted",
            reason=f"its {title} differs from the champion's by {difference.value:+.4f} (95% "
            f"confidence interval {difference.low:+.4f} to {difference.high:+.4f}) on "
            f"{row_description}",
            row_count=row_count,
            metric=metric,
            challenger_value=challenger.values[0],
            champion_value=champion.values[0],
            difference=difference,
        )

    def to_tag_values(self) -> dict[str, Any]:
        """Name the values after the metric, such as `champion_auroc`. `decision` comes last."""
        values = {
            key.replace("_value", f"_{self.metric}"): value
            for key, value in self.model_dump(exclude={"decision"}).items()
        }
        return values | {"decision": self.decision}
