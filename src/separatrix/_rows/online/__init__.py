"""The passes of the online models over one row."""
