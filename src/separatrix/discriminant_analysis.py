"""`sklearn.discriminant_analysis`, with separatrix's classes in the place of scikit-learn's."""

import functools
import typing

from separatrix._compat import modules as _modules

if typing.TYPE_CHECKING:
    from separatrix import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from separatrix import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis

__getattr__ = functools.partial(_modules.attribute, __name__)
__dir__ = functools.partial(_modules.names_in, __name__)
