"""Benchmarks that run Pilum beside its peers. Each subpackage with a `__main__` is one suite."""
