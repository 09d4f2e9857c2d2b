"""The report section of skill rankers."""
