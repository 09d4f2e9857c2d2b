"""Part of model format 1: the loader in a model saved by 0.3.0 imports this name."""

from ctrflow.serving.loader import load_predictor as open_model

__all__ = ["open_model"]
