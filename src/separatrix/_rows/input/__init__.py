"""From what a user passes to `fit` or `predict` to arrays that the engines can trust."""
