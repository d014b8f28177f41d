"""Definitions: losses, kernels, exponential families and class moments."""
