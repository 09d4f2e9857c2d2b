"""Ranking baselines that need no training."""
