"""The config and the spec of matrix factorization."""

from ctrflow.config.base import BaseConfig
from ctrflow.tasks.model_spec import LazyFunction, list_setting_keys
from ctrflow.tasks.recommendation.models.search_space import L2Penalty
from ctrflow.tasks.recommendation.models.spec import GRADIENT_SETTINGS, RaterSpec


class MatrixFactorizationConfig(BaseConfig):
    l2: L2Penalty = "auto"


MATRIX_FACTORIZATION = RaterSpec(
    name="mf",
    fit=LazyFunction(f"{__package__}.training:fit_matrix_factorization"),
    load=LazyFunction("ctrflow.tasks.recommendation.models.factors:load_factors"),
    settings=GRADIENT_SETTINGS | list_setting_keys("network", MatrixFactorizationConfig),
    is_baseline=True,
    default_learning_rate=3e-2,
)
