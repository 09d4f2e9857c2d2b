"""The recipe's `cluster` section: Kubernetes settings, which do not affect results."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat

from ctrflow.config.base import BaseConfig, Count, reject_url_credentials

StepName = Literal[
    "plan",
    "read",
    "sample",
    "split",
    "preprocess",
    "count",
    "fit",
    "encode",
    "merge",
    "train",
    "evaluate",
    "ensemble",
    "report",
    "refit",
    "publish",
]
MemoryQuantity = Annotated[str, Field(pattern=r"^[0-9]+[KMGT]i?$")]
ResourceName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$")]
VariableName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
NonNegativeCount = Annotated[int, Field(ge=0, strict=True)]

RETRY_POLICY_VERSION = (2, 18)
"""Older backends reject a retry policy, and do not retry a container that exits with an error."""
MULTI_GPU_SHARED_MEMORY_GIB = 1
"""NCCL needs more than the 64 MB of a container's default /dev/shm."""


class GpuConfig(BaseConfig):
    type: Annotated[str, Field(min_length=1)] = "nvidia.com/gpu"
    count: Literal[0, 1, 2, 4, 8, 16] = 0
    node_selector: dict[str, str] = Field(default_factory=dict)


class ResourceConfig(BaseConfig):
    cpu: PositiveFloat | None = None
    memory: MemoryQuantity | None = None


class SecretConfig(BaseConfig):
    """A Kubernetes secret, whose keys become environment variables of the same names."""

    name: ResourceName
    keys: Annotated[tuple[VariableName, ...], Field(min_length=1)]


class VolumeConfig(BaseConfig):
    """A PersistentVolumeClaim, and the path at which pods mount it."""

    claim: ResourceName
    path: Annotated[str, Field(pattern=r"^/.")] = "/data"


class ClusterConfig(BaseConfig):
    registry: (
        Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*(:[0-9]+)?(/[a-z0-9._-]+)*/?$")] | None
    ) = None
    image_tag: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    image_pull_secrets: tuple[ResourceName, ...] = ()
    tracking_uri: Annotated[str, AfterValidator(reject_url_credentials)] | None = None
    mlflow_secret: SecretConfig | None = None
    storage_secret: SecretConfig | None = None
    volume: VolumeConfig | None = None
    gpu: GpuConfig = GpuConfig()
    resources: dict[StepName, ResourceConfig] = Field(default_factory=dict)
    shared_memory: MemoryQuantity | None = None
    parallelism: Count = 4
    retries: NonNegativeCount = 0
    kfp_version: Annotated[str, Field(pattern=r"^[0-9]+\.[0-9]+\.[0-9]+$")] | None = None
    """The backend's version. `submit` asks the backend; if it is None, the latest is assumed."""
    checkpoints: (
        Annotated[str, Field(pattern=r"^(s3://|gs://|/)."), AfterValidator(reject_url_credentials)]
        | None
    ) = None

    @property
    def supports_retry_policy(self) -> bool:
        if self.kfp_version is None:
            return True
        return tuple(map(int, self.kfp_version.split("."))) >= RETRY_POLICY_VERSION
