"""Tokenization, vocabularies and word vectors."""
