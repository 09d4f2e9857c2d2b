"""The spec of ELSA."""

from ctrflow.tasks.model_spec import LazyFunction
from ctrflow.tasks.recommendation.models.spec import GRADIENT_SETTINGS, RankerSpec

ELSA = RankerSpec(
    name="elsa",
    fit=LazyFunction(f"{__package__}.training:fit_elsa"),
    load=LazyFunction(f"{__package__}.model:load_elsa"),
    settings=GRADIENT_SETTINGS,
    default_learning_rate=0.03,
)
