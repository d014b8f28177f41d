"""Passes over the rows of a linear model."""
