"""`sklearn.naive_bayes`, with separatrix's classes in the place of scikit-learn's."""

import functools

from separatrix import BernoulliNB as BernoulliNB
from separatrix import CategoricalNB as CategoricalNB
from separatrix import ComplementNB as ComplementNB
from separatrix import GaussianNB as GaussianNB
from separatrix import MultinomialNB as MultinomialNB
from separatrix._compat.modules import from_sklearn

__getattr__ = functools.partial(from_sklearn, __name__)
