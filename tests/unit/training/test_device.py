import pytest
import torch

from ctrflow.config.training import TrainConfig
from ctrflow.errors import InputError
from ctrflow.training.device import CPU, select_hardware


def test_gpu_that_pytorch_has_no_kernels_for_is_rejected(monkeypatch):
    answers = {"is_available": True, "get_device_name": "V100", "get_device_capability": (7, 0)}
    answers["get_arch_list"] = ["sm_75", "sm_100", "compute_120"]
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    with pytest.raises(InputError, match=r"V100 has compute capability 7.0, .* at least 7.5"):
        select_hardware(TrainConfig())
    assert select_hardware(TrainConfig(device="cpu")).device == CPU


def test_pod_that_requested_a_gpu_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert select_hardware(TrainConfig()).device == CPU
    monkeypatch.setenv("CTRFLOW_REQUIRE_GPU", "true")
    with pytest.raises(InputError, match="finds no usable GPU in the pod"):
        select_hardware(TrainConfig())
    assert select_hardware(TrainConfig(device="cpu")).device == CPU
