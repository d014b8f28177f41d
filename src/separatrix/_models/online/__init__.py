"""Models that learn from one row at a time."""
