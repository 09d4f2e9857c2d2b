"""Generated Argo workflows, with the node names and messages that KFP 2.18 produces."""

import base64
import gzip
import json


def make_node(path, phase, message="", node_type="Pod"):
    return {
        "name": f"ctrflow-classify-abcde(0).root(0).exit-handler-1(0).{path}",
        "type": node_type,
        "phase": phase,
        "message": message,
        "startedAt": "2027-01-01T10:00:00Z",
        "finishedAt": "2027-01-01T10:00:07Z",
    }


def make_workflow(*nodes, is_compressed=False):
    nodes_by_id = {str(index): node for index, node in enumerate(nodes)}
    if not is_compressed:
        return {"status": {"nodes": nodes_by_id}}
    compressed_nodes = gzip.compress(json.dumps(nodes_by_id).encode())
    return {"status": {"compressedNodes": base64.b64encode(compressed_nodes).decode()}}
