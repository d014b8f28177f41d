"""What follows from the curvature of a likelihood: covariances, Firth's fit, profiles and the evidence."""

import lazy_loader

# The names in __init__.pyi load on first use, so a model that only predicts imports no solver.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
