"""Windows on a table of buildings."""
