"""The gradient loop, the embedding table and its optimiser. Needs neither KFP nor MLflow."""
