"""The DAGs, which hold wiring only, and the packaged recipes."""
