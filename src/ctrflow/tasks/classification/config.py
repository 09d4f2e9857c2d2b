"""Settings of the click models and their inputs. Does not import PyTorch."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ctrflow.config.base import BaseConfig, Count
from ctrflow.config.data import Names
from ctrflow.config.training import REFERENCE_ROWS, Auto, TrainConfig
from ctrflow.config.tuning import TuneConfig
from ctrflow.config.variant import Dropout, EmbeddingDim, Width, Widths
from ctrflow.tasks.classification.models.registry import MODELS
from ctrflow.tasks.classification.models.spec import ClassifierSpec
from ctrflow.tasks.model_variant import BaseNetworkConfig, RegisteredVariant

DEFAULT_HIDDEN, WIDE_HIDDEN = (128, 64), (256, 128)
"""The values that `network.hidden: auto` chooses from."""
MAX_AUTO_EPOCHS = 100
MAX_SHORT_RUN_EPOCHS = 3
MAX_FULL_RATE_CELL_COUNT, MIN_REDUCED_TABLE_LEARNING_RATE = 10_000_000, 1e-3

Depth = Annotated[int, Field(ge=0, le=16, strict=True)]


class PreprocessConfig(BaseConfig):
    min_count: Count | Auto = "auto"
    knots: Annotated[Count, Field(ge=2, le=64)] = 8
    hash_buckets: Annotated[Count, Field(ge=2, le=1 << 30)] | None = None

    def resolve_min_count(self, train_row_count: int) -> int:
        """`auto` is 2 up to about 180,000 rows, and increases to 10 at Criteo's 27 million."""
        auto_count = max(round(2 * (train_row_count / REFERENCE_ROWS) ** 0.28), 2)
        return auto_count if self.min_count == "auto" else self.min_count


class NetworkConfig(BaseNetworkConfig):
    registry = MODELS

    numeric: Literal["knots", "linear"] = "knots"
    initial_bias: Literal["click-rate", "zero"] = "click-rate"
    first_order_scale: Annotated[float, Field(gt=0, le=100)] = 2.0
    hidden: Widths | Literal["auto", "halving"] = "auto"
    layer_norm: bool = False
    dropout: Dropout = 0.2
    cin: Widths = (64, 64)
    cin_normalised: bool = False
    cross_layers: Depth = 2
    cross_structure: Literal["parallel", "stacked", "alone"] = "parallel"
    cross_rank: Width | Literal["full"] = 64
    field_dims: Literal["same", "by-vocabulary"] | dict[str, EmbeddingDim] = "same"
    experts: Annotated[Count, Field(le=64)] = 4
    expert_rank: Annotated[Count, Field(le=1024)] = 32
    gate: Literal["softmax", "sigmoid", "constant"] = "softmax"
    attention_layers: Depth = 1
    attention_heads: Annotated[Count, Field(le=64)] = 2
    attention_size: Annotated[Count, Field(le=1024)] = 16
    attention_gain: Annotated[float, Field(gt=0, le=1000)] = 25.0
    attention_residual: bool = True
    attention_dropout: Dropout = 0.0
    attention_form: Literal["paper", "code"] = "paper"
    second_hidden: Widths = (64,)
    fusion_heads: Annotated[Count, Field(le=256)] = 4
    exponential_layers: Depth = 2
    linear_layers: Depth = 1
    fcn_dropout: Dropout = 0.1


class FitConfig(TrainConfig):
    """Adds the sampling of training rows and the number of processes to the trainer's settings."""

    keep_negatives: Annotated[float, Field(gt=0, le=1)] = 1.0
    baseline_rows: Count = 2_000_000
    processes: Annotated[Count, Field(le=16)] = 1
    warm_start: Annotated[str, Field(min_length=1)] | None = None

    def resolve_max_epochs(self, row_count: int) -> int:
        """Only a stalled validation score ends the training, unless the schedule needs an end."""
        is_open_ended = self.schedule == "constant"
        return MAX_AUTO_EPOCHS if is_open_ended else super().resolve_max_epochs(row_count)

    @model_validator(mode="after")
    def _validate_step(self) -> Self:
        if self.processes > 1 and self.step not in ("auto", "sparse"):
            raise ValueError(
                f"train.step={self.step} needs train.processes=1, not {self.processes}"
            )
        return self


class ExplainConfig(BaseConfig):
    rows: Annotated[int, Field(ge=0, le=1_000_000, strict=True)] | Auto = "auto"

    def resolve_row_count(self, train_row_count: int) -> int:
        auto_count = min(max(train_row_count // 100, 4096), 32_768)
        return auto_count if self.rows == "auto" else self.rows


class EvaluateConfig(BaseConfig):
    calibrate: bool = True
    segments: Annotated[Names, Field(max_length=20)] = ()


class Member(BaseConfig):
    """A variant in an ensemble, which adds `weight * sigmoid(scale * logit + offset)`."""

    variant: "Variant"
    weight: float
    scale: float
    offset: float


class Variant(RegisteredVariant):
    registry = MODELS

    network: NetworkConfig = NetworkConfig()
    train: FitConfig = FitConfig()
    explain: ExplainConfig = ExplainConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    tune: TuneConfig = Field(default=TuneConfig(), exclude_if=lambda tune: not tune.trials)
    without: tuple[str, ...] = ()
    """The numeric fields that are excluded from the model's input."""
    members: tuple[Member, ...] = Field(default=(), exclude_if=lambda members: not members)
    """Of a trained ensemble, by descending weight."""

    def resolve_train_config(self, row_count: int, field_count: int) -> FitConfig:
        """Reduce the `auto` learning rate of the table under a DNN, in a short run on many cells.

        Each field's updates add noise to the logit, and a short run's average removes little of it.
        A longer run converges to a higher AUROC at the full rate.
        """
        config, plan = self.train, self.train.resolve_plan(row_count)
        is_short = plan.max_epochs <= MAX_SHORT_RUN_EPOCHS
        has_dnn = self.spec.reads_setting("network.hidden")
        if config.table_learning_rate != "auto" or not (is_short and has_dnn):
            return config
        rate = plan.learning_rate * MAX_FULL_RATE_CELL_COUNT / (row_count * field_count)
        rate = min(max(float(f"{rate:.2g}"), MIN_REDUCED_TABLE_LEARNING_RATE), plan.learning_rate)
        return config.model_copy(update={"table_learning_rate": rate})

    def find_counterpart(self, variant: "Variant") -> "tuple[Variant, str] | None":
        """Return the network of this trained model that `variant` can continue, if it has one.

        That is its variant, and the prefix of its tensors' names.
        """
        parts = [(each.variant, f"members.{index}.") for index, each in enumerate(self.members)]
        parts.sort(key=lambda part: part[0].get_axes() != variant.get_axes())
        for trained, prefix in parts or [(self, "")]:
            is_same = (trained.model, trained.embedding_dim) == (
                variant.model,
                variant.embedding_dim,
            )
            if is_same and variant.spec.reads_setting("train.warm_start"):
                return trained, prefix
        return None

    @property
    def distributions(self) -> tuple[str, ...]:
        nested = (name for member in self.members for name in member.variant.distributions)
        return tuple(dict.fromkeys([*super().distributions, *nested]))

    @property
    def spec(self) -> ClassifierSpec:
        return MODELS[self.model]
