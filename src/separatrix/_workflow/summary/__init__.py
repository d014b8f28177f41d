"""The summary of a model's fit to a table, in the table's own units."""
