"""Selective joins and the 22 queries on TPC-H. Run it with `python -m benches.joins`."""
