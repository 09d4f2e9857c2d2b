"""ELSA: the low-rank form of EASE, for large catalogues."""
