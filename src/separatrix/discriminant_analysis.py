"""`sklearn.discriminant_analysis`, with separatrix's classes in the place of scikit-learn's."""

import functools

from separatrix import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
from separatrix import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
from separatrix._compat.modules import from_sklearn

__getattr__ = functools.partial(from_sklearn, __name__)
