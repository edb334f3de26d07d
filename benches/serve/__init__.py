"""A load test of `pilum serve` on loopback."""
