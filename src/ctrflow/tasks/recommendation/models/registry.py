"""The registry of recommenders. Imports no PyTorch."""

from ctrflow.tasks.model_registry import ModelRegistry
from ctrflow.tasks.recommendation.models.baselines.spec import POPULARITY, RECENTLY_VIEWED
from ctrflow.tasks.recommendation.models.ease.spec import EASE, EASE_NON_NEGATIVE
from ctrflow.tasks.recommendation.models.elsa.spec import ELSA
from ctrflow.tasks.recommendation.models.matrix_factorization.spec import MATRIX_FACTORIZATION
from ctrflow.tasks.recommendation.models.naecf.spec import DEEPCONN, NAECF
from ctrflow.tasks.recommendation.models.spec import RecommenderSpec
from ctrflow.tasks.recommendation.models.two_tower.spec import TWO_TOWER

MODELS = ModelRegistry(
    RecommenderSpec,
    [
        EASE,
        EASE_NON_NEGATIVE,
        ELSA,
        TWO_TOWER,
        POPULARITY,
        RECENTLY_VIEWED,
        NAECF,
        DEEPCONN,
        MATRIX_FACTORIZATION,
    ],
    entry_point_group="ctrflow.models.recommend",
)
