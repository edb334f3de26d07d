"""Selective joins and the 22 queries on TPC-H."""
