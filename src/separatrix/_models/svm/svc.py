"""The two parametrisations of the kernel SVM."""

import math
from typing import Any, ClassVar

import numpy as np

from separatrix._models import parameters as rules
from separatrix._models.svm.fitting import KernelMachine
from separatrix._models.validation import ClassWeight, Targets
from separatrix._solvers.dual.problem import largest_nu


class SVC(KernelMachine):
    """The support vector machine, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss. `inf` asks for the hard margin.
    kernel : {"rbf", "poly", "linear", "laplacian", "chi2", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of examples and returns their kernel matrix.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is `1 / (n_features * X.var())` and "auto" is `1 / n_features`.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    shrinking, verbose
        Accepted for compatibility. They change nothing.
    probability : bool, default=False
        Also fit Platt's sigmoid to five-fold decision values. `predict` then follows `predict_proba`.
    tol : float, default=1e-3
        Bounds both the relative duality gap and the largest violation of the optimality conditions.
    cache_size : float, default=1024
        The most megabytes of kernel values to store.
    class_weight : dict or "balanced", default=None
    max_iter : int, default=-1
        The most steps for each pair of classes, or -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One column for each class, or for each pair.
    break_ties : bool, default=False
        Break tied votes by the decision values rather than by the order of the classes.
    random_state : int or RandomState, default=None
        Seeds the folds of `probability=True`. None is the same as 0.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit and predict.

    Attributes
    ----------
    certificate_ : Certificate
        True of the returned coefficients in double precision.
    margin_ : float, or ndarray with one entry for each pair of classes
        `1 / ‖w‖` in feature space.
    gamma_ : float
        The value that `gamma` stood for.
    classes_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, probA_, probB_, n_iter_
        As in scikit-learn.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = KernelMachine._rules | {"C": rules.number("(0, inf]")}

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _strength(self, targets: Targets) -> tuple[float, float | None]:
        return float(self.C), None


class NuSVC(KernelMachine):
    """The support vector machine, with the share of margin errors in place of their cost.

    The solution is that of an `SVC` whose C is the largest `dual_coef_` of a row of unit weight,
    and `certificate_` is about that problem. All other parameters and attributes are as for `SVC`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight is margin errors, and at least this share is support vectors.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = KernelMachine._rules | {"nu": rules.number("(0, 1]")}

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _strength(self, targets: Targets) -> tuple[float, float | None]:
        totals = np.bincount(targets.labels, targets.weights)
        largest = largest_nu(totals.min(), totals.max())
        if self.nu > largest * (1 + 1e-12):
            rare, common = targets.classes[[totals.argmin(), totals.argmax()]].tolist()
            raise ValueError(
                f"nu={self.nu} is infeasible: class {rare!r} has too little weight beside class {common!r}. "
                f"The largest feasible nu is {math.floor(largest * 1e8 + 1e-6) / 1e8:.8g}."
            )
        return 1.0, float(self.nu)
