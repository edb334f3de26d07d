"""Nearest vectors of 768 floats under `IVF_RQ`, beside Lance and faiss.

The vectors are drawn, and the systems tuned, as in the vectors suite. faiss has three indexes for its fast scan, with
one bit or half a bit for a float, and the target is judged against the fastest. Lance has its default bits.
"""
