"""Biased matrix factorization, the baseline for rating prediction."""
