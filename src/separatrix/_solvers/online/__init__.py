"""The online models: one step for each row."""
