"""`sklearn.naive_bayes`, with separatrix's classes in the place of scikit-learn's."""

import functools
import typing

from separatrix._compat import modules as _modules

if typing.TYPE_CHECKING:
    from separatrix import BernoulliNB as BernoulliNB
    from separatrix import CategoricalNB as CategoricalNB
    from separatrix import ComplementNB as ComplementNB
    from separatrix import GaussianNB as GaussianNB
    from separatrix import MultinomialNB as MultinomialNB

__getattr__ = functools.partial(_modules.attribute, __name__)
__dir__ = functools.partial(_modules.names_in, __name__)
