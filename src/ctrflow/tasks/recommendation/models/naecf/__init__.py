"""NAECF and DeepCoNN: rating prediction from review text."""
