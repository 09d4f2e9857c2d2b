"""Recommenders: their data, models, evaluation and scoring."""
