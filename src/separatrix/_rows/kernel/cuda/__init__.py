"""Kernel passes on a GPU."""
