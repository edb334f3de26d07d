"""Benchmarks that run Pilum beside its peers. `python -m benches` runs them; a folder with a `suite.py` is a suite."""
