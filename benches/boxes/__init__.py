"""Windows on a table of buildings. Run it with `python -m benches.boxes`."""
