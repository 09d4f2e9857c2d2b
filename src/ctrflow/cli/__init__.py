"""The command line: one module per command. Imports are lazy, so that `--help` starts quickly."""
