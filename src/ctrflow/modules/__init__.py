"""PyTorch layers. They take plain arguments, and do not depend on recipes or files."""
