"""A model as LIBSVM holds it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from separatrix._runtime.arrays import Array, Matrix

# In the order of svm-train's -s and -t, with our names for them.
ESTIMATORS = {"c_svc": "SVC", "nu_svc": "NuSVC", "one_class": "OneClassSVM", "epsilon_svr": "SVR", "nu_svr": "NuSVR"}
KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid", "precomputed": "precomputed"}
KERNEL_PARAMETERS = {"polynomial": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
CLASSIFIERS = "c_svc", "nu_svc"
REGRESSORS = "epsilon_svr", "nu_svr"

_nothing = partial(np.empty, 0)


@dataclass(frozen=True)
class Record:
    """The fields have the names of the file's lines, and an absent line is an empty array.

    The value of a pair of classes is Σ coef × kernel - rho, and is positive for the first in `label`.
    """

    svm_type: str
    kernel_type: str
    rho: Array
    coef: Array  # Laid out as scikit-learn's `dual_coef_`.
    vectors: Matrix  # CSR, with the file's indices. Of a precomputed kernel, column 0 counts training rows from 1.
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    label: Array = field(default_factory=_nothing)
    nr_sv: Array = field(default_factory=_nothing)
    probA: Array = field(default_factory=_nothing)  # Of a regression, the scale of its Laplace errors.
    probB: Array = field(default_factory=_nothing)
    prob_density_marks: Array = field(default_factory=_nothing)  # Of one class: the deciles of its decision values.

    @property
    def has_probabilities(self) -> bool:
        return bool(len(self.probA) or len(self.prob_density_marks))

    @property
    def serial_numbers(self) -> Array:
        """Those of the support vectors, for a precomputed kernel."""
        return np.asarray(self.vectors[:, [0]].toarray().ravel())

    def reordered(self, order: Array) -> Self:
        """The same classifier with the labels `label[order]`."""
        count = len(order)
        first, second = (order[side] for side in np.triu_indices(count, 1))
        numbers = np.zeros((count, count), np.intp)
        numbers[np.triu_indices(count, 1)] = np.arange(len(first))
        pairs = (numbers + numbers.T)[first, second]
        signs = np.sign(second - first)

        ends = np.cumsum(self.nr_sv)
        members = [np.arange(ends[k] - self.nr_sv[k], ends[k]) for k in order]
        blocks = []
        for place, k in enumerate(order):
            rivals = np.delete(order, place)
            is_turned = (rivals > k) != (np.arange(count - 1) >= place)
            block = self.coef[np.ix_(rivals - (rivals > k), members[place])]
            blocks.append(np.where(is_turned[:, None], -block, block))

        sigmoids = {"probA": self.probA[pairs], "probB": signs * self.probB[pairs]} if len(self.probA) else {}
        return replace(
            self,
            label=self.label[order],
            nr_sv=self.nr_sv[order],
            rho=signs * self.rho[pairs],
            coef=np.hstack(blocks),
            vectors=self.vectors[np.concatenate(members)],
            **sigmoids,
        )
