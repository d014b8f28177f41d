"""`sklearn.svm`, with separatrix's classes where it has them, and scikit-learn's for the rest."""

import functools
import typing

from separatrix._compat import modules as _modules

if typing.TYPE_CHECKING:
    from separatrix import SVC as SVC
    from separatrix import SVR as SVR
    from separatrix import LinearSVC as LinearSVC
    from separatrix import LinearSVR as LinearSVR
    from separatrix import NuSVC as NuSVC
    from separatrix import NuSVR as NuSVR
    from separatrix import OneClassSVM as OneClassSVM

__getattr__ = functools.partial(_modules.attribute, __name__)
__dir__ = functools.partial(_modules.names_in, __name__)
