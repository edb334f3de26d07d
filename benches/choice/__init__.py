"""Whether the planner picks the faster of an index and a scan."""
