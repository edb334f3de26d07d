"""Nearest vectors under a filter, beside Lance and faiss.

The vectors lie in 1,000 overlapping clusters. The filter is on `shop`, whose 1,000 values have nothing to do with them.

A search times 500 queries once each, whatever the budget. Each system is tuned on those same queries, so that all are
compared at one recall, and is warmed up on others. The batches are five, and are repeated in turn.
"""
