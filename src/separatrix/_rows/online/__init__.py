"""The pass of the online models: one step for each row."""
