"""The click models, their specifications and their registry."""
