"""Convert a saved click model to an ONNX graph from raw values to calibrated probabilities."""
