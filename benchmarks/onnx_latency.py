"""Time an exported model in ONNX Runtime, on one thread. Needs no ctrflow.

Usage: python -m benchmarks.onnx_latency MODEL.onnx ROWS.tsv
ROWS has a header with the model's inputs.
"""

import csv
import sys
import timeit
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

BATCH_SIZES = (1, 1000)


def main(model_path: str, rows_path: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path, options)
    with Path(rows_path).open(newline="", encoding="utf-8") as file:
        rows = list(islice(csv.DictReader(file, delimiter="\t"), max(BATCH_SIZES)))
    inputs = {}
    for declared in session.get_inputs():
        texts = [row[declared.name] for row in rows]
        if "string" in declared.type:
            inputs[declared.name] = np.array(texts, object)
        else:
            inputs[declared.name] = np.array([text or "nan" for text in texts], np.float32)
    for size in BATCH_SIZES:
        batch = {name: values[:size] for name, values in inputs.items()}
        times = timeit.repeat(partial(session.run, None, batch), number=1, repeat=200)
        print(f"{size:,} rows: {1000 * np.median(times):.3f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
