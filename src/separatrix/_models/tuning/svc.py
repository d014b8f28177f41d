"""The kernel SVM with C and gamma chosen by cross-validation."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.kernels import KERNELS
from separatrix._models import parameters as rules
from separatrix._models.parameters import CrossValidation, RandomState, Scoring
from separatrix._models.placement import on_its_device
from separatrix._models.svm.prediction import KernelClassifier
from separatrix._models.svm.svc import SVC
from separatrix._models.tuning.kernel import score_by_refitting, score_on_shared_kernel, typical_gamma
from separatrix._models.tuning.search import COUNT, CS, FoldedSet, Search, grid_of, grid_values, rules_except
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.input.targets import ClassWeight
from separatrix._rows.kernel.given import count_examples
from separatrix._solvers.fit_counter import FitCounter

_C_RANGE = 0.2, 125  # What a count of values spans.
_GAMMA_REACH = 16  # A count of gammas spans this factor on either side of the natural one.


class SVCCV(Search, KernelClassifier):
    """`SVC` with `C` and `gamma` chosen by cross-validation. Folds and values of C share their kernel values.

    Parameters
    ----------
    Cs : int or list of float, default=5
        The candidates. A count stands for so many from 0.2 to 125, at equal ratios.
    gammas : int or list of float, "scale" and "auto", default=5
        A count stands for so many from 1/16 to 16 times the value that suits the spread of the rows.
        A kernel that has no gamma ignores them.
    cv : int, splitter or iterable of splits, optional
        By default, five stratified folds.
    scoring : str or callable, optional
        By default, accuracy.
    probability : bool, default=False
        Calibrate the chosen model. Candidates are calibrated only if `scoring` reads probabilities.
    kernel, degree, coef0, tol, cache_size, class_weight, max_iter, break_ties, random_state, device, ...
        As in `SVC`.

    Attributes
    ----------
    C_, gamma_ : float
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_
        As in `GridSearchCV`.
    classes_, support_, support_vectors_, dual_coef_, intercept_, certificate_, margin_, ...
        Those of `SVC(**best_params_)` on all the rows.
    """

    _plain = SVC
    _path_attributes = ("C_",)
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **rules_except(SVC, "C", "gamma", "shrinking", "verbose"),
        "Cs": CS,
        "gammas": COUNT | grid_of(SVC._rules["gamma"]),
    }

    Cs: Any
    gammas: Any

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 5,
        gammas: int | ArrayLike = 5,
        cv: CrossValidation = None,
        scoring: Scoring = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomState = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @on_its_device
    @allows_one_weighted_class
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose `C` and `gamma`, and fit the model to all the rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `SVC.fit`. The weights count in the scores too.
        groups : array-like of shape (n_samples,), optional
            For the splitter. If `cv` is a number or None, each group stays within one fold.
        **params
            Under scikit-learn's metadata routing, whatever else the splitter or the scorer requests.
        """
        self._begin_fit()
        examples = SVC._examples_to_fit(self, X)
        if self._has_gamma or self.kernel == "linear":
            require_finite(self, examples)
        folded = self._folded_set(examples, count_examples(examples), y, sample_weight, groups, params)
        Cs = np.array(grid_values(self.Cs, *_C_RANGE))
        variants = self._variants(folded)
        search = score_on_shared_kernel if self._shares_kernel(folded) else score_by_refitting
        counter = FitCounter(len(folded.folds) * len(Cs) * len(variants))
        with counter.reporting():
            results = [search(self._new_model(variant), folded, Cs, counter) for variant in variants]
        scores = np.stack([scores for scores, _ in results], axis=2).reshape(len(folded.folds), -1)
        candidates = [{"C": C, **variant} for C in Cs.tolist() for variant in variants]
        self._choose(candidates, scores, sum(unconverged for _, unconverged in results))
        self.C_ = self.best_params_["C"]
        self._adopt(self._new_model(self.best_params_).fit(examples, y, sample_weight))
        return self

    @property
    def _has_gamma(self) -> bool:
        return self._has_built_in_kernel and self.kernel != "linear"

    def _variants(self, folded: FoldedSet) -> list[dict[str, Any]]:
        if not self._has_gamma:
            return [{}]
        middle = 1.0
        if COUNT.allows(self.gammas):
            kernel = KERNELS[str(self.kernel)](1.0, self.coef0, self.degree)
            middle = typical_gamma(kernel, folded.X, folded.targets.sample_weights)
        return [{"gamma": gamma} for gamma in grid_values(self.gammas, middle / _GAMMA_REACH, middle * _GAMMA_REACH)]

    def _shares_kernel(self, folded: FoldedSet) -> bool:
        """Under the linear kernel, `SVC` has quicker ways than through kernel values."""
        if folded.scorer.method in ("predict", "decision_function"):
            return bool(self.kernel != "linear")
        if folded.scorer.method and not self.probability:
            raise ValueError(f"scoring={self.scoring!r} needs probabilities. Set probability=True.")
        return False
