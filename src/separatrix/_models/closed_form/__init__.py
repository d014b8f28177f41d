"""Models that are computed from one pass of class moments."""
