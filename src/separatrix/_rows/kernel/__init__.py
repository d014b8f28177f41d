"""Kernel blocks and kernel sums, for each way of storing examples."""
