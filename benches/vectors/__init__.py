"""Nearest vectors under a filter, beside Lance and faiss.

The vectors lie in 1,000 overlapping clusters. The filter is on `shop`, whose 1,000 values have nothing to do with them.
Each system is tuned on 100 queries, and timed on others.
"""
