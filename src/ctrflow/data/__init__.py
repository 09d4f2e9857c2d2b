"""Fingerprint, sample and split tables. The `io` package reads and writes their files."""
