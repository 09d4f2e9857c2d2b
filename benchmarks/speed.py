"""Training speed on the CPU beside the peers, each in a separate process.

The processes alternate in short rounds, so that drift in the machine's speed affects all equally.

Usage: python -m benchmarks.speed [--peers PYTHON_WITH_THE_PEERS] [MODEL ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from subprocess import PIPE

from benchmarks.workload import BATCH_SIZE, LIBRARIES, RESPONSE_PREFIX
from ctrflow.config.training import TrainConfig
from ctrflow.training.device import select_hardware

BFLOAT16_TARGETS = {"fm": 10, "dnn": 5, "deepfm": 5, "dcnv2": 3.5, "dcn-mix": 3.5}
BFLOAT16_TARGETS |= {"autoint": 5, "autoint-plus": 5, "cin": 60, "xdeepfm": 60}
FLOAT32_TARGET = 2
MIN_MATMUL_FRACTION = 0.7
"""A float32 step this close to the machine's matrix multiplication rate only has to lead."""
MAX_GB = {"bfloat16": 1.5, "float32": 2.5}
"""Activations take twice the memory in float32."""
ROUNDS, MAX_SECONDS = 5, 15
Metrics = dict[str, float]


@contextmanager
def start_contender(python: str, module: str, *arguments: str) -> Iterator[Callable[[], Metrics]]:
    """Start a process, and yield a function that makes it measure one round."""
    command = [python, "-m", f"benchmarks.{module}", *arguments]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as process:
        lines = (
            line.removeprefix(RESPONSE_PREFIX)
            for line in process.stdout
            if line.startswith(RESPONSE_PREFIX)
        )
        next(lines)

        def measure_round() -> Metrics:
            print(file=process.stdin)
            metrics = json.loads(next(lines))
            return metrics | {"ms": metrics["ms"] + metrics.get("snapshot_ms", 0)}

        yield measure_round


def measure_medians(contenders: dict[str, Callable[[], Metrics]]) -> dict[str, Metrics]:
    rounds, started = [], time.monotonic()
    while len(rounds) < ROUNDS and time.monotonic() - started < MAX_SECONDS:
        rounds.append({name: measure_round() for name, measure_round in contenders.items()})
    return {
        name: {
            key: statistics.median(measurements[name][key] for measurements in rounds)
            for key in first
        }
        for name, first in rounds[0].items()
    }


def get_default_precision() -> str:
    return select_hardware(TrainConfig(device="cpu")).precision


def get_peer_libraries(model: str) -> tuple[str, ...]:
    """Only FuxiCTR's attention can be wider than the embedding."""
    return LIBRARIES[:1] if model.startswith("autoint") else LIBRARIES


def benchmark_model(model: str, peer_python: str | None, precisions: list[str]) -> list[str]:
    """Print each contender's metrics, and return the missed targets."""
    print(f"\n{model}")
    comparisons = {}
    with ExitStack() as stack:
        ours = {
            precision: stack.enter_context(
                start_contender(sys.executable, "time_ctrflow", model, precision)
            )
            for precision in precisions
        }
        if not peer_python:
            print_comparison(measure_medians(ours))
            return []
        for name in get_peer_libraries(model):  # One at a time, as a peer's CIN takes 10 GB.
            with start_contender(peer_python, "time_peer", model, name) as measure_round:
                comparisons[name] = measure_medians({name: measure_round} | ours)
            print_comparison(comparisons[name], name)
    missed = []
    for precision in precisions:
        speedup, peer = min(
            (each[name]["ms"] / each[precision]["ms"], name) for name, each in comparisons.items()
        )
        metrics = comparisons[peer][precision]
        target = select_target(model, precision, metrics)
        print(f"  Over the fastest peer in {precision}: {speedup:.1f}x (at least {target}x)")
        missed += [f"{model} {target}x in {precision}"] * (speedup < target)
        if precision == precisions[0] and metrics["gb"] > MAX_GB[precision]:
            missed.append(f"{model} in {MAX_GB[precision]} GB")
    return missed


def select_target(model: str, precision: str, metrics: Metrics) -> float:
    if precision == "bfloat16":
        return BFLOAT16_TARGETS[model]
    return 1 if metrics["products_ms"] >= MIN_MATMUL_FRACTION * metrics["ms"] else FLOAT32_TARGET


def print_comparison(comparison: dict[str, Metrics], peer: str = "") -> None:
    for name, metrics in comparison.items():
        ms, label = metrics["ms"], name if name == peer else f"  ctrflow {name}"
        line = f"  {label:18}{ms:10,.1f} ms/step {1000 * BATCH_SIZE / ms:12,.0f} rows/s"
        line += f" {metrics['gb']:6.2f} GB"
        if name != peer:
            line += f" {metrics['products_ms'] / ms:5.0%} of the machine's product rate"
            line += f" {comparison[peer]['ms'] / ms:7.1f}x" if peer else ""
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers")
    parser.add_argument("models", nargs="*", default=BFLOAT16_TARGETS)
    arguments = parser.parse_args()
    precisions = list(dict.fromkeys([get_default_precision(), "float32"]))
    print("Generated data. The peers compute in float32.")
    if missed := [
        miss
        for model in arguments.models
        for miss in benchmark_model(model, arguments.peers, precisions)
    ]:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
