"""The recipe of the skills task. Its variants are the classification task's."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from ctrflow.config.base import BaseConfig
from ctrflow.config.recipe import Axis, BaseRecipe
from ctrflow.tasks.classification.config import (
    EvaluateConfig,
    ExplainConfig,
    FitConfig,
    Variant,
)
from ctrflow.tasks.skills.config import (
    FeatureConfig,
    FeatureSettings,
    LabelConfig,
    MarketData,
    PostingColumns,
    PostingSplit,
    fingerprint_text_model,
)
from ctrflow.tasks.skills.models import MODELS


class SkillsRecipe(BaseRecipe[Variant]):
    variant_class = Variant

    task: Literal["skills"] = "skills"
    data: MarketData = MarketData()
    columns: PostingColumns = PostingColumns()
    sample: LabelConfig = LabelConfig()
    split: PostingSplit = PostingSplit()
    preprocess: FeatureConfig = FeatureConfig()
    models: Axis[Annotated[str, AfterValidator(MODELS.validate_name)]] = tuple(MODELS.builtins)
    network: BaseConfig = BaseConfig()
    train: FitConfig = FitConfig()
    explain: ExplainConfig = ExplainConfig()
    evaluate: EvaluateConfig = EvaluateConfig()

    @classmethod
    def get_model_settings(cls, name: str) -> dict[str, object]:
        spec = MODELS[name]
        return {"model": spec.base_model, "alias": name, "without": spec.excluded_features}

    def get_step_configs(self) -> tuple[LabelConfig, PostingSplit, FeatureSettings]:
        fingerprint = fingerprint_text_model(self.preprocess.text_model)
        settings = FeatureSettings(**dict(self.preprocess), text_model_fingerprint=fingerprint)
        return self.sample, self.split, settings
