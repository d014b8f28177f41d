"""Naive Bayes with columns of counts or bits."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from separatrix._math.families import Bernoulli, Family, Multinomial, Smoothing
from separatrix._math.moments import Sums, share
from separatrix._models.closed_form.generative import Generative, Posterior, class_priors, log_of
from separatrix._models.derived import while_equal
from separatrix._models.parameters import ARRAY, BOOLEAN, NON_NEGATIVE, NONE, Rule, number
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.likelihoods import binarized, linear_log_likelihood, log_base, scorer
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host
from separatrix._runtime.warning import warn

_LEAST_ALPHA = 1e-10  # As in scikit-learn.
_SUM_ROUNDING = 1e-9
_TINY = np.finfo(np.float64).tiny


class DiscreteNB(Posterior):
    """Naive Bayes on smoothed counts."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "alpha": NON_NEGATIVE | ARRAY,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": NONE | ARRAY,
    }

    _fits_one_class = True
    _is_linear = True  # Whether the scores are linear in X.

    class_count_: Array
    class_log_prior_: Array
    feature_count_: Array
    feature_log_prob_: Any

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags

    def _smoothing(self) -> Smoothing:
        alpha = self.alpha
        if np.ndim(alpha):
            alpha = np.asarray(alpha, np.float64)
            if alpha.shape != (self.n_features_in_,) or not (np.isfinite(alpha) & (alpha >= 0)).all():
                raise ValueError(f"alpha must be one number, or {self.n_features_in_} numbers of at least 0.")
        if not self.force_alpha and np.min(alpha) < _LEAST_ALPHA:
            message = f"alpha too small will result in numeric errors, setting alpha = {_LEAST_ALPHA:.1e}."
            warn(f"{message} With force_alpha=True it is kept.")
            alpha = np.maximum(alpha, _LEAST_ALPHA)
        return Smoothing(alpha)

    def _publish_classes(self, counts: Array) -> None:
        frequencies = counts if self.fit_prior else np.sign(counts)
        self.class_log_prior_ = log_of(class_priors(self.class_prior, frequencies, rescale=True))
        self.class_count_ = counts

    def _sums(self, rows: ClassRows, threshold: float | None = None) -> Sums:
        sums = rows.sums(threshold)
        if not sums.is_finite():
            rows.inspect(partial(require_finite, self))
        if sums.least < 0 and threshold is None:
            rows.inspect(self._refuse_negative)
        return sums

    def _refuse_negative(self, X: Matrix) -> None:
        least = as_dense(to_host(X.min(axis=0))).ravel()
        if least.min() < 0:
            raise ValueError(
                f"Negative values in data passed to {type(self).__name__} (input X): "
                f"{self._column(least.argmin())} holds {least.min():g}."
            )

    def _summarise(self, rows: ClassRows) -> Sums:
        return self._sums(rows)

    def _publish(self, summary: Sums) -> None:
        log_probabilities = self._estimate(summary)
        self._publish_classes(summary.counts[:, 0])
        self.feature_count_ = summary.totals
        self.feature_log_prob_ = log_probabilities

    def _summary(self) -> Sums:
        return Sums(self.class_count_[:, None], self.feature_count_)

    def _estimate(self, summary: Sums) -> Array:
        return Multinomial().estimate(summary, self._smoothing())["log_probability"]

    def _log_priors(self) -> Array:
        return self.class_log_prior_

    def _log_joint(self, X: MatrixLike, *, complete: bool) -> Array:
        X = self._rows_to_predict(X, finite=False, csc=self._is_linear and not complete)
        scores, finite = self._score(X, complete)
        if not finite:
            require_finite(self, X)
        return scores

    def _score(self, X: Matrix, complete: bool) -> tuple[Array, bool]:
        return linear_log_likelihood(X, self.feature_log_prob_, None, self._log_priors())

    def _scorer(self, family: Family, log_probabilities: Array) -> Any:
        return scorer(family, {"log_probability": log_probabilities}, complete=False, offsets=self._log_priors())


class MultinomialNB(Generative, DiscreteNB):
    """Naive Bayes in which each row is a vector of counts, such as those of the words in a text.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, `alpha` is at least 1e-10.
    fit_prior : bool, default=True
        Whether the priors are the class frequencies, rather than equal.
    class_prior : array-like of shape (n_classes,), optional
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    """

    @row_by_row
    def predict_joint_log_proba(self, X: MatrixLike) -> Array:
        """ln p(x, class), less the multinomial coefficient, of shape (n_samples, n_classes)."""
        return self._log_joint(X, complete=False).T

    def _score(self, X: Matrix, complete: bool) -> tuple[Array, bool]:
        scores, finite = super()._score(X, complete)
        if complete:
            self._refuse_negative(X)
            scores += log_base(Multinomial(), to_host(X))
        return scores, finite

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        totals = share(self.feature_count_.sum(axis=1), self.class_count_)
        return Multinomial().draw(rng, self.feature_log_prob_[labels], totals[labels])


class ComplementNB(DiscreteNB):
    """Multinomial naive Bayes that picks the class whose complement fits a row worst.

    It is not a density, so it has no `sample` or `score_samples`, and the priors play no part.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As in `MultinomialNB`.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The counts, and the weights.
    feature_all_ : ndarray of shape (n_features,)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**DiscreteNB._rules, "norm": BOOLEAN}

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @property
    def feature_all_(self) -> Array:
        return self.feature_count_.sum(axis=0)

    def _estimate(self, summary: Sums) -> Array:
        logs = super()._estimate(summary._replace(totals=summary.totals.sum(axis=0) - summary.totals))
        np.maximum(logs, np.log(_TINY), out=logs)  # This stands in for -∞.
        logs /= np.minimum(logs.sum(axis=1, keepdims=True), -_TINY) if self.norm else -1
        return logs

    def _log_priors(self) -> Array:
        return np.where(self.class_count_ > 0, 0.0, -np.inf)


class BernoulliNB(Generative, DiscreteNB):
    """Naive Bayes in which each column is one bit.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As in `MultinomialNB`.
    binarize : float or None, default=0.0
        A value above it counts as 1, any other as 0. With None, X must hold bits already.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**DiscreteNB._rules, "binarize": number("(-inf, inf)") | NONE}
    _is_linear = False

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.binarize is None
        return tags

    def _summarise(self, rows: ClassRows) -> Sums:
        sums = self._sums(rows, self.binarize)
        if self.binarize is None and (excess := (sums.totals > sums.counts * (1 + _SUM_ROUNDING)).any(axis=0)).any():
            raise ValueError(f"With binarize=None, X must hold bits, but {self._column(excess.argmax())} exceeds 1.")
        return sums

    def _estimate(self, summary: Sums) -> Array:
        return Bernoulli().estimate(summary, self._smoothing())["log_probability"]

    def _score(self, X: Matrix, complete: bool) -> tuple[Array, bool]:
        sources = self.feature_log_prob_, self.class_log_prior_
        score = while_equal(self, sources, None, lambda: self._scorer(Bernoulli(), self.feature_log_prob_))
        return score(X) if self.binarize is None else binarized(score, X, self.binarize, len(self.classes_))

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        """Bits, moved to either side of `binarize` if it does not part 0 from 1."""
        bits = Bernoulli().draw(rng, self.feature_log_prob_[labels])
        return bits + np.floor(self.binarize or 0.0)
