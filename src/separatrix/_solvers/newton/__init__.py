"""The Newton engine: any loss plus a penalty, stopped by the duality gap."""

import lazy_loader

# The names in __init__.pyi load on first use, so a model that only predicts imports no solver.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
