"""Validated settings. These modules import neither Arrow nor PyTorch."""
