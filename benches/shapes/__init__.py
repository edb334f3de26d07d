"""Tables of other shapes than the events, beside Lance. Run it with `python -m benches.shapes`."""
