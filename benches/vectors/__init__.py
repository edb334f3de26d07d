"""Nearest vectors under a filter, beside Lance and faiss. Run it with `python -m benches.vectors`."""
