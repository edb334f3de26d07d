"""A load test of `pilum serve` on loopback. Run it with `python -m benches.serve`."""
