"""The working sets of the dual engine, kept on a GPU."""
