"""The summary of a fitted likelihood model."""
