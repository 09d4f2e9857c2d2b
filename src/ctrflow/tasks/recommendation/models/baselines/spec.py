"""The specs of the ranking baselines."""

from ctrflow.tasks.model_spec import LazyFunction
from ctrflow.tasks.recommendation.models.spec import RankerSpec

POPULARITY = RankerSpec(
    name="popularity",
    fit=LazyFunction(f"{__package__}.training:fit_popularity"),
    load=LazyFunction(f"{__package__}.model:load_popularity"),
    is_baseline=True,
)
RECENTLY_VIEWED = RankerSpec(
    name="recently-viewed",
    fit=LazyFunction(f"{__package__}.training:fit_recently_viewed"),
    load=LazyFunction(f"{__package__}.model:load_recently_viewed"),
    is_baseline=True,
    split_strategies=("time",),  # No other split has repeated items as targets.
    default_split_strategy="time",
)
