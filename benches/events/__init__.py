"""Lookups, scans and builds on a table of events. Run it with `python -m benches.events`."""
