"""Compiling every loop ahead of time."""
