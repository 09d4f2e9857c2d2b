"""Train and compare click models and recommenders with a Kubeflow pipeline."""

from ctrflow.api import evaluate, load_model, read_results, run
from ctrflow.errors import CtrflowError

__all__ = ["CtrflowError", "evaluate", "load_model", "read_results", "run"]
