"""Corpora and word vectors in; tagged files out."""
