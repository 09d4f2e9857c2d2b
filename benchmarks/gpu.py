"""Training speed on one GPU beside the peers and a tuned baseline, and AUROC beside the CPU's.

Workers compile in parallel, and are then timed one at a time while the others are idle.

Usage: python -m benchmarks.gpu [--peers PYTHON_WITH_THE_PEERS] [--data CRITEO_FILE] [MODEL ...]
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import torch

from benchmarks import speed, tuned_baseline
from benchmarks.gpu_accuracy import compare_devices
from benchmarks.workload import BATCH_SIZE, LIBRARIES, RESPONSE_PREFIX

LARGE_TABLE_SCALE = 10
MIN_DEEPFM_ROWS_PER_SECOND = 10e6
MIN_PEER_SPEEDUP = 10
MIN_BASELINE_SPEEDUPS = {1: 1, LARGE_TABLE_SCALE: 2}
MAX_AUROC_DIFFERENCE = 0.001
WORKER_GPU_BYTES, WORKERS_PER_CORE = 3.5e9, 1.5

Results = dict[tuple[str, int], dict[str, dict[str, float]]]
"""Each contender's measurements, by (model, table scale)."""


class Worker(NamedTuple):
    kind: str
    table_scale: int
    models: list[str]
    python: str = sys.executable


def list_workers(models: list[str], peer_python: str | None) -> list[Worker]:
    compared = [model for model in models if model in tuned_baseline.MODELS]
    workers = [Worker("ctrflow", 1, [model]) for model in models]
    workers += [Worker("ctrflow", LARGE_TABLE_SCALE, [model]) for model in compared]
    workers += [Worker("baseline", scale, [m]) for scale in MIN_BASELINE_SPEEDUPS for m in compared]
    for library in LIBRARIES if peer_python else ():
        supported = [model for model in models if library in speed.get_peer_libraries(model)]
        workers.append(Worker(library, 1, supported, peer_python))
    return workers


def read_response(process: subprocess.Popen) -> dict:
    for line in process.stdout:
        if line.startswith(RESPONSE_PREFIX):
            return json.loads(line.removeprefix(RESPONSE_PREFIX))
    sys.exit(f"worker {' '.join(process.args[3:])} exited with status {process.wait()}")


def run_workers(workers: list[Worker], background_task) -> Results:
    """Timing starts after the future `background_task` has finished."""
    gpu_bytes, results = torch.cuda.get_device_properties(0).total_memory, {}
    group_size = max(int(min(gpu_bytes / WORKER_GPU_BYTES, WORKERS_PER_CORE * os.cpu_count())), 1)
    environment = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "text": True,
        "env": environment,
    }
    for group in itertools.batched(workers, group_size):
        with ExitStack() as stack:
            processes = []
            for kind, table_scale, models, python in group:
                command = [python, "-m", "benchmarks.gpu_worker", kind, str(table_scale), *models]
                processes.append(stack.enter_context(subprocess.Popen(command, **options)))
            for process in processes:
                read_response(process)
            background_task.result()
            for worker, process in zip(group, processes, strict=True):
                print(file=process.stdin, flush=True)
                for name, measurements in read_response(process).items():
                    model, contender = name.split()
                    results.setdefault((model, worker.table_scale), {})[contender] = measurements
                process.wait()  # Its teardown would disturb the next worker's timing.
    return results


def report_speed(results: Results) -> list[str]:
    """Print a row for each model and table, and return the missed targets."""
    print(f"{'ms per step':20}{'graph':>8}{'compiled':>10}{'M rows/s':>10}{'setup s':>12}", end="")
    print(f"{'baseline':>10}{'speed-up':>10}{'peer':>9}{'speed-up':>10}")
    missed = []
    for (model, table_scale), contenders in results.items():
        name = model if table_scale == 1 else f"{model}, {table_scale}x table"
        graph, compiled = contenders["cuda-graph"], contenders["compiled"]
        rows_per_second = 1000 * BATCH_SIZE / compiled["ms"]
        line = f"{name:20}{graph['ms']:8.3f}{compiled['ms']:10.3f}{rows_per_second / 1e6:10.1f}"
        line += f"{graph['setup_seconds']:6.1f}{compiled['setup_seconds']:6.0f}"
        if math.isnan(graph["ms"] + compiled["ms"]):
            missed.append(f"{name} without a fallback")
        if name == "deepfm" and rows_per_second < MIN_DEEPFM_ROWS_PER_SECOND:
            missed.append(f"{name} {MIN_DEEPFM_ROWS_PER_SECOND:,.0f} rows/s")
        rivals = [(["baseline"], MIN_BASELINE_SPEEDUPS[table_scale]), (LIBRARIES, MIN_PEER_SPEEDUP)]
        for names, target in rivals:
            timings = [(contenders[rival]["ms"], rival) for rival in names if rival in contenders]
            if not timings:
                line += " " * 20
                continue
            milliseconds, rival = min(timings)
            line += f"{milliseconds:10.3f}{milliseconds / compiled['ms']:8.1f}x"
            line += f" {rival}" if rival in LIBRARIES else " "
            if milliseconds / compiled["ms"] < target:
                missed.append(f"{name} {target}x {rival}")
        print(line.rstrip())
    return missed


def report_accuracy(aurocs: dict[str, tuple[float, float]]) -> list[str]:
    print(f"\n{'Test AUROC':20}{'CPU':>8}{'GPU':>10}{'difference':>12}")
    for model, (cpu, gpu) in aurocs.items():
        print(f"{model:20}{cpu:8.4f}{gpu:10.4f}{gpu - cpu:+12.4f}")
    return [
        f"{model} AUROC within {MAX_AUROC_DIFFERENCE}"
        for model, (cpu, gpu) in aurocs.items()
        if abs(gpu - cpu) > MAX_AUROC_DIFFERENCE
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers")
    parser.add_argument("--data")
    parser.add_argument("models", nargs="*", default=list(speed.TARGETS))
    arguments = parser.parse_args()
    compared = [model for model in arguments.models if model in tuned_baseline.MODELS]
    with ThreadPoolExecutor(1) as executor:
        accuracy = executor.submit(compare_devices, compared, arguments.data)
        results = run_workers(list_workers(arguments.models, arguments.peers), accuracy)
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Generated data.")
    missed = report_speed(results) + report_accuracy(accuracy.result())
    print(f"AUROC is measured on {arguments.data or 'generated rows'}.")
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
