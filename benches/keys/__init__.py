"""Ordered reads, reads by primary key, covered lookups, and what a primary key adds to an append."""
