"""Lookups, scans and builds on a table of events."""
