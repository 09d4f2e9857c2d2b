"""The shapes, generated batches and timing functions that all contenders share."""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.criteo_like import FREQUENT_VALUE_COUNTS, NUMERIC_FIELDS, draw_codes

LIBRARIES = ("FuxiCTR", "DeepCTR-Torch", "torch-rechub")
BATCH_SIZE = 4096
GPU_BATCH_COUNT = 500
NUMERIC_BUCKETS = 40
ROUND_SECONDS = 0.7
RESPONSE_PREFIX = "response:"


class Shape(NamedTuple):
    size: int = 16
    hidden: tuple[int, ...] = (400, 400, 400)
    cin: tuple[int, ...] = (200, 200, 200)
    cross_layers: int = 3
    experts: int = 4
    expert_rank: int = 32
    attention_layers: int = 3
    heads: int = 2
    head_size: int = 32


def generate_batches(
    batch_count: int, table_scale: int = 1
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.float32]]:
    """Normal numbers, category codes and labels. No batch repeats. Rare values share code 0."""
    rng, rows = np.random.default_rng(0), batch_count * BATCH_SIZE
    codes, is_singleton = draw_codes(rng, rows, table_scale)
    codes = np.ascontiguousarray((codes * ~is_singleton).T)
    numbers = rng.standard_normal((rows, NUMERIC_FIELDS), dtype=np.float32)
    return numbers, codes, (rng.random(rows) < 0.256).astype(np.float32)


def generate_bucketed(batch_count: int, device: str, table_scale: int = 1) -> tuple[Tensor, Tensor]:
    """Return an id for each field, with numbers bucketed, and the labels."""
    numbers, codes, labels = generate_batches(batch_count, table_scale)
    buckets = np.digitize(numbers, np.linspace(-3, 3, NUMERIC_BUCKETS - 1))
    ids = np.hstack([buckets, codes])
    return torch.from_numpy(ids).to(device), torch.from_numpy(labels).to(device)


def get_field_sizes(table_scale: int = 1) -> list[int]:
    """The number of ids in each column of `generate_bucketed`."""
    return [NUMERIC_BUCKETS] * NUMERIC_FIELDS + [
        table_scale * size + 1 for size in FREQUENT_VALUE_COUNTS
    ]


def get_peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def measure_seconds(
    function: Callable[[], object], device: str, min_seconds: float = ROUND_SECONDS
) -> float:
    started, count = time.perf_counter(), 0
    while not count or time.perf_counter() - started < min_seconds:
        function()
        count += 1
    getattr(torch, device).synchronize()
    return (time.perf_counter() - started) / count


def serve_measurements(
    step: Callable[[], object], measure_extra: Callable[[], dict] = dict
) -> None:
    """Warm up, then answer each line of input with one round's step time and the peak memory."""
    measure_seconds(step, "cpu")
    print(RESPONSE_PREFIX, "{}", flush=True)
    for _ in sys.stdin:
        ms = 1000 * measure_seconds(step, "cpu")
        gigabytes = get_peak_bytes() / 1e9
        print(
            RESPONSE_PREFIX, json.dumps({"ms": ms, "gb": gigabytes} | measure_extra()), flush=True
        )
