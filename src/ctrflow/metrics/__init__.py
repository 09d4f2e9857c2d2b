"""Metrics, calibration and confidence intervals, in NumPy."""
