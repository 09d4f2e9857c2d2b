"""Directories of the checkout."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
STORED = REPOSITORY / "tests" / "stored"
