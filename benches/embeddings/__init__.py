"""Nearest vectors of 768 floats under `IVF_RQ`, beside Lance and faiss.

The vectors are drawn, and the systems tuned, as in the vectors suite. faiss has two indexes for its fast scan, each
with one bit for a float, and the target is judged against the faster. Lance has its default bits.
"""
