"""How time and memory grow with the rows and with the commits.

The appends go by path to a million events with their four indexes. Their spread is of the last hundred, and their peak
of them all.
"""
