"""Recommender architectures, one per package.

In each, `spec` has the config and the ModelSpec and imports no PyTorch, `model` has the
architecture, and `training` fits it.
"""
