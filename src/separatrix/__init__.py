"""The classic classifiers, fitted to their certified optimum, fast."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `separatrix --help` needs no NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
