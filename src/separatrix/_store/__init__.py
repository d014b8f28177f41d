"""Model files and export."""
