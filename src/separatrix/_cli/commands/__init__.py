"""One module for each command.

`--help` imports them all, so each imports the numerical stack only inside its function.
"""
