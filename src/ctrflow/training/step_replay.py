"""Select the fastest form of a static step that agrees with the eager one on this machine."""

import logging
import os
import shutil
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ctrflow.config.training import StepMode
from ctrflow.progress import report_progress
from ctrflow.training.cuda_graph import capture_graph
from ctrflow.training.static_step import MIN_QUEUE_STEPS, Stages, StaticStep

TOLERANCES = {"cuda-graph": 1e-3, "compiled": 0.4}
"""The largest relative error of an update. A graph repeats the eager kernels. Compiled kernels
round differently, and Adam's first steps turn that into the sign of gradients near zero: bfloat16
and float32 differ by up to 0.2. A missing update has an error of 1."""
INDUCTOR_OPTIONS: dict[str, Any] = {
    "deterministic": True,  # No kernel that affects rounding is chosen by timing.
    "fallback_random": True,  # Dropout draws the eager masks.
}
MIN_COMPILE_TRAFFIC_BYTES = 5e13
"""About a minute of an H100's memory bandwidth: an estimate of what repays compiling."""
KERNEL_LAUNCH_BYTES = 3e6
"""The allocation that takes as long to write as a kernel takes to start."""


class Replay(NamedTuple):
    """How full batches are trained."""

    mode: StepMode
    run_step: Callable[[], None]
    fallback_reason: str = ""


class ReplayMismatchError(RuntimeError):
    """A replayed step differs from the eager one."""


def select_replay(step: StaticStep, mode: StepMode | None, total_steps: int) -> Replay:
    """Try `mode`, and then each slower one. None selects by the length of the run.

    `step` has not trained yet, and has `MIN_QUEUE_STEPS` batches queued. Its state is unchanged.
    """
    trial = _Trial(step)
    reasons: list[str] = []
    expected, traffic_bytes = trial.measure_updates(step.run_step)
    if mode is None:
        is_long = traffic_bytes * total_steps >= MIN_COMPILE_TRAFFIC_BYTES
        mode = "compiled" if is_long and has_compiler() else "cuda-graph"
    candidates: list[StepMode] = ["compiled", "cuda-graph"]
    for candidate in candidates[candidates.index(mode) :]:
        try:
            stages = compile_stages(step.stages) if candidate == "compiled" else step.stages
            run_step = capture_graph(partial(step.run_step, stages=stages), step.hardware.device)
            trial.restore_state()
            _require_agreement(expected, trial.measure_updates(run_step)[0], TOLERANCES[candidate])
            return Replay(candidate, run_step, "; ".join(reasons))
        except Exception as error:  # Drivers and compilers raise many types; eager steps remain.
            first_line = next(iter(str(error).strip().splitlines()), type(error).__name__)
            reasons.append(f"step {candidate} is unusable: {first_line[:200]}")
            logging.getLogger(__name__).warning(reasons[-1], exc_info=True)
            trial.restore_state()
    return Replay("static", step.run_step, "; ".join(reasons))


def has_compiler() -> bool:
    """Whether Triton is installed, supports this GPU, and has a C compiler for its launchers."""
    commands = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    is_supported = torch.cuda.get_device_capability() >= (8, 0)
    return is_supported and bool(find_spec("triton")) and any(map(shutil.which, commands))


def count_traffic_bytes(device: torch.device) -> float:
    """A proxy for the GPU time so far. Unlike a timing, it selects the same mode in every run."""
    statistics = torch.cuda.memory_stats() if device.type == "cuda" else {}
    launch_bytes = KERNEL_LAUNCH_BYTES * statistics.get("allocation.all.allocated", 0)
    return float(statistics.get("requested_bytes.all.allocated", 0) + launch_bytes)


def compile_stages(stages: Stages) -> Stages:
    report_progress("compiling the training step")
    torch.compiler.reset()  # Earlier variants would count towards the recompilation limit.
    compile_stage = partial(torch.compile, fullgraph=True, dynamic=False, options=INDUCTOR_OPTIONS)
    return Stages(*map(compile_stage, stages))


class _Trial:
    """Runs the queued batches from the initial state, and restores that state."""

    def __init__(self, step: StaticStep) -> None:
        self.step, self.generator = step, step.hardware.get_generator()
        self.generator_state = self.generator.get_state()
        parameters = [parameter.detach() for parameter in step.optimizer.parameters]
        self.tensors = [*parameters, step.loss_sum, step.queue_index]
        self.initial_values = [tensor.clone() for tensor in self.tensors]
        features = step.queue.take_rows(slice(MIN_QUEUE_STEPS * step.batch_size)).features
        self.rows = step.model.create_lookup(*features).list_rows().unique()

    def measure_updates(self, run_step: Callable[[], None]) -> tuple[dict[str, Tensor], float]:
        """Return the change of each part of the state, and the memory traffic of one step.

        There are two steps, so that a value that the capture froze is detected.
        """
        device = self.step.hardware.device
        before, traffic_before = self._read_state(), count_traffic_bytes(device)
        for _ in range(MIN_QUEUE_STEPS):
            run_step()
        traffic_bytes = (count_traffic_bytes(device) - traffic_before) / MIN_QUEUE_STEPS
        updates = {name: values - before[name] for name, values in self._read_state().items()}
        self.restore_state()
        return updates, traffic_bytes

    def restore_state(self) -> None:
        for tensor, initial_value in zip(self.tensors, self.initial_values, strict=True):
            tensor.copy_(initial_value)
        for tensor in self.step.optimizer.get_state_tensors():
            tensor.zero_()
        self.step.table_optimizer.reset_state()
        self.generator.set_state(self.generator_state)

    @torch.no_grad()
    def _read_state(self) -> dict[str, Tensor]:
        optimizer, table_optimizer = self.step.optimizer, self.step.table_optimizer
        weight, moment = table_optimizer.read_rows(self.rows)
        groups = {
            "loss": [self.step.loss_sum],
            "step count": [self.step.queue_index, table_optimizer.clock, *optimizer.step_counts],
            "table weights": [weight],
            "table moments": [moment.sqrt()],
            "dense weights": optimizer.parameters,
            "dense moments": optimizer.first_moments,
        }
        return {name: torch.cat([t.flatten() for t in group]) for name, group in groups.items()}


def _require_agreement(
    expected: dict[str, Tensor], actual: dict[str, Tensor], tolerance: float
) -> None:
    for name, update in expected.items():
        error, scale = (actual[name] - update).norm(), update.norm()
        if not error <= tolerance * scale:
            raise ReplayMismatchError(
                f"the update of the {name} differs from an eager step's by a relative "
                f"{(error / scale).item():.2g}, and the tolerance is {tolerance:g}"
            )
