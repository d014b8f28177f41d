"""The closed-form models, from class counts, means and scatter."""
