"""`sklearn.linear_model`, with separatrix's classes where it has them, and scikit-learn's for the rest."""

import functools

from separatrix import LogisticRegression as LogisticRegression
from separatrix import LogisticRegressionCV as LogisticRegressionCV
from separatrix import Perceptron as Perceptron
from separatrix import RidgeClassifier as RidgeClassifier
from separatrix import RidgeClassifierCV as RidgeClassifierCV
from separatrix import SGDClassifier as SGDClassifier
from separatrix._compat.modules import from_sklearn

__getattr__ = functools.partial(from_sklearn, __name__)
