"""Select the device and the precision of matrix multiplications."""

import os
import re
from dataclasses import dataclass

import torch

from ctrflow.config.training import TrainConfig
from ctrflow.environment import REQUIRE_GPU
from ctrflow.errors import InputError
from ctrflow.resource_limits import read_memory_limit

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Hardware:
    device: torch.device = CPU
    precision: str = "float32"

    def create_autocast(self) -> torch.autocast:
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"
        )

    def get_generator(self) -> torch.Generator:
        """Return the random generator that dropout uses."""
        if self.device.type == "cuda":
            return torch.cuda.default_generators[torch.cuda.current_device()]
        return torch.default_generator

    def describe_environment(self) -> dict[str, str | int | float]:
        version = str(torch.__version__).partition("+")[0]
        return {"device": self.device.type, "arithmetic": self.precision, "torch": version}

    def get_memory_limit(self) -> int:
        """Return the GPU's memory, or on a CPU the host's or cgroup's limit, in bytes."""
        return torch.cuda.mem_get_info()[1] if self.device.type == "cuda" else read_memory_limit()


def select_hardware(config: TrainConfig) -> Hardware:
    use_cuda = config.device != "cpu" and torch.cuda.is_available()
    if config.device == "cuda" and not use_cuda:
        raise InputError("train.device is cuda, but PyTorch finds no GPU")
    if config.device == "auto" and not use_cuda and os.environ.get(REQUIRE_GPU):
        raise InputError(
            f"cluster.gpu.count is above 0, but PyTorch {torch.__version__} finds no usable GPU in "
            f"the pod; the node's NVIDIA driver must support CUDA {torch.version.cuda}"
        )
    if use_cuda:
        _require_supported_gpu()
    precision = config.precision
    if precision == "auto":
        # Emulated bfloat16 is slower than float32.
        has_native_bfloat16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if use_cuda
            else torch.cpu.get_capabilities().get("avx512_bf16", False)
        )
        precision = "bfloat16" if has_native_bfloat16 else "float32"
    return Hardware(torch.device("cuda" if use_cuda else "cpu"), precision)


def _require_supported_gpu() -> None:
    """PyTorch reports an older GPU as available, and then fails at its first kernel."""
    major, minor = torch.cuda.get_device_capability()
    architectures = re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if 10 * major + minor < (oldest := min(map(int, architectures), default=0)):
        raise InputError(
            f"{torch.cuda.get_device_name()} has compute capability {major}.{minor}, and PyTorch "
            f"{torch.__version__} needs at least {oldest / 10}; set train.device=cpu, or install "
            "a PyTorch build for this GPU"
        )
