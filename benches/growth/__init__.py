"""How time and memory grow with the rows and with the commits. Run it with `python -m benches.growth`."""
