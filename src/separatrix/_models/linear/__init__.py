"""Classifiers whose scores are linear in the columns."""
