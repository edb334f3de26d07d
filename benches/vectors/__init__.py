"""Nearest vectors under a filter, beside Lance and faiss."""
