"""Tables of other shapes than the events, beside Lance."""
