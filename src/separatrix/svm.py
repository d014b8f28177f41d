"""`sklearn.svm`, with separatrix's classes where it has them, and scikit-learn's for the rest."""

import functools

from separatrix import SVC as SVC
from separatrix import SVR as SVR
from separatrix import LinearSVC as LinearSVC
from separatrix import LinearSVR as LinearSVR
from separatrix import NuSVC as NuSVC
from separatrix import NuSVR as NuSVR
from separatrix import OneClassSVM as OneClassSVM
from separatrix._compat.modules import from_sklearn

__getattr__ = functools.partial(from_sklearn, __name__)
