"""One process of the GPU benchmark. It prepares, waits for a line of input, and then measures.

Usage: python -m benchmarks.gpu_worker ctrflow|baseline TABLE_SCALE MODEL
       python -m benchmarks.gpu_worker LIBRARY 1 MODEL ...
"""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable

import torch

from benchmarks import workload

ROUNDS, ROUND_SECONDS = 3, 0.15
Measure = Callable[[], dict[str, float]]


def measure_milliseconds(run_step: Callable[[], object]) -> float:
    """The median of several rounds, after one that warms up."""
    seconds = [workload.measure_seconds(run_step, "cuda", ROUND_SECONDS) for _ in range(ROUNDS + 1)]
    return 1000 * statistics.median(seconds[1:])


def prepare_ctrflow(model: str, table_scale: int, step: str) -> Measure:
    from benchmarks import time_ctrflow  # A peer's environment has no ctrflow.

    arguments = time_ctrflow.create_trainer_arguments(model, "cuda", table_scale, step=step)
    started = time.perf_counter()
    trainer = time_ctrflow.create_embedding_trainer(*arguments)
    setup_seconds = time.perf_counter() - started
    if (description := trainer.describe_step()) != {"step": step}:
        print(f"{model}: {description['step_fallback']}", file=sys.stderr)
        return lambda: {"ms": math.nan, "setup_seconds": setup_seconds}

    def measure_step() -> dict[str, float]:
        steps = trainer.train_steps()
        milliseconds = measure_milliseconds(lambda: next(steps))
        milliseconds += time_ctrflow.measure_snapshot_ms(trainer, ROUND_SECONDS / 3)
        return {"ms": milliseconds, "setup_seconds": setup_seconds}

    return measure_step


def prepare_contenders(kind: str, table_scale: int, models: list[str]) -> dict[str, Measure]:
    """Return a measuring function for each "MODEL CONTENDER"."""
    if kind == "ctrflow":
        return {
            f"{model} {step}": prepare_ctrflow(model, table_scale, step)
            for model in models
            for step in ("cuda-graph", "compiled")
        }
    if kind == "baseline":
        from benchmarks.tuned_baseline import create_baseline_step

        run_step = create_baseline_step(*models, table_scale)
        return {f"{models[0]} {kind}": lambda: {"ms": measure_milliseconds(run_step)}}
    from benchmarks.time_peer import create_peer_step

    def measure_peer(model: str) -> dict[str, float]:
        milliseconds = measure_milliseconds(create_peer_step(model, kind, "cuda"))
        torch.cuda.empty_cache()
        return {"ms": milliseconds}

    create_peer_step("fm", kind, "cuda")()  # Imports the library while other workers compile.
    return {f"{model} {kind}": lambda model=model: measure_peer(model) for model in models}


def main(kind: str, table_scale: str, *models: str) -> None:
    contenders = prepare_contenders(kind, int(table_scale), list(models))
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    print(workload.RESPONSE_PREFIX, "{}", flush=True)
    input()
    results = {name: measure() for name, measure in contenders.items()}
    print(workload.RESPONSE_PREFIX, json.dumps(results), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
