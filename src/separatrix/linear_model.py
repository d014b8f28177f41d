"""`sklearn.linear_model`, with separatrix's classes where it has them, and scikit-learn's for the rest."""

import functools
import typing

from separatrix._compat import modules as _modules

if typing.TYPE_CHECKING:
    from separatrix import LogisticRegression as LogisticRegression
    from separatrix import LogisticRegressionCV as LogisticRegressionCV
    from separatrix import Perceptron as Perceptron
    from separatrix import RidgeClassifier as RidgeClassifier
    from separatrix import RidgeClassifierCV as RidgeClassifierCV
    from separatrix import SGDClassifier as SGDClassifier

__getattr__ = functools.partial(_modules.attribute, __name__)
__dir__ = functools.partial(_modules.names_in, __name__)
