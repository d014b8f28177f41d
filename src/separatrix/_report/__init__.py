"""Comparison, plots and HTML reports."""
