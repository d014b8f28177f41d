"""Passes over rows. Only this layer knows how rows are stored."""
