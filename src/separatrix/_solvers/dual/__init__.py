"""The dual engine: one quadratic programme for every kernel SVM. docs/architecture.md walks through a fit."""

import lazy_loader

# The names in __init__.pyi load on first use, so a model that only predicts imports no solver.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
