"""Tables of other shapes than the events, beside Lance.

The wide table's columns are integers, floats, categories and short strings in turn. A row of the heavy one has a vector
of 768 floats, a list and a random blob of 100 KB.
"""
