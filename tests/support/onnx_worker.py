"""Score rows with ONNX Runtime, in an environment without ctrflow.

Usage: python onnx_worker.py MODEL.onnx < {column: values} > {output: values}
"""

import json
import sys

import numpy as np
import onnxruntime

session, columns = onnxruntime.InferenceSession(sys.argv[1]), json.load(sys.stdin)
inputs = {
    each.name: np.array(columns[each.name], object if "string" in each.type else np.float32)
    for each in session.get_inputs()
}
names = [each.name for each in session.get_outputs()]
outputs = dict(zip(names, session.run(names, inputs), strict=True))
single_rows = [
    session.run(["probability"], {name: values[[index]] for name, values in inputs.items()})[0][0]
    for index in range(len(outputs["probability"]))
]
outputs["single"] = np.array(single_rows)
json.dump({name: values.tolist() for name, values in outputs.items()}, sys.stdout)
