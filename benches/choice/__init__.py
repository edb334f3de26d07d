"""Whether the planner picks the faster of an index and a scan.

The text keys are 32 hex digits. A range returns `id`: by default, with `use_scalar_index="always"` and with `False`.
Each timed read follows an untimed one of another range. A point over the limit is measured once more for longer, and
that figure stands. The cost rows time the units of work that the planner's constants stand for.
"""
