"""Naive Bayes with columns of category numbers."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from separatrix._math.families import Categorical
from separatrix._math.moments import Sums
from separatrix._models.closed_form.discrete_nb import DiscreteNB
from separatrix._models.closed_form.generative import Generative
from separatrix._models.derived import while_equal
from separatrix._models.parameters import ARRAY, NON_NEGATIVE, NONE, Rule, integer
from separatrix._rows.input.matrices import require_finite
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.discrete import count_categories, largest_values
from separatrix._rows.moments.memory import blocks
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host
from separatrix._runtime.warning import warn


class CategoricalNB(Generative, DiscreteNB):
    """Naive Bayes in which each column holds category numbers: 0, 1, 2 and so on.

    A number above all those of the training rows counts as missing. `NaiveBayes` takes text as it is.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As in `MultinomialNB`, but `alpha` is one number.
    min_categories : int or array-like of shape (n_features,), optional
        The least number of categories in each column.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_categories_ : ndarray of shape (n_features,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        One for each column.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **DiscreteNB._rules,
        "alpha": NON_NEGATIVE,
        "min_categories": integer(1) | NONE | ARRAY,
    }

    _is_linear = False

    n_categories_: Array
    category_count_: list[Array]

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        min_categories: Any = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _fit(self, rows: ClassRows) -> None:
        self._add_batch(rows, is_first=True)

    def _add_batch(self, rows: ClassRows, is_first: bool) -> None:
        family = Categorical(np.maximum(self._sizes(rows), 1 if is_first else self.n_categories_))
        sums = rows.combine(partial(count_categories, starts=family.starts), Sums.merge)
        if sums.least < 0:
            _warn_of(rows.inspect(self._find_fraction))
        if not is_first:
            sums = sums.merge(Sums(self.class_count_[:, None], family.side_by_side(self.category_count_)))
        log_probabilities = family.estimate(sums, self._smoothing())["log_probability"]
        self._publish_classes(sums.counts[:, 0])
        self.n_categories_ = family.sizes
        self.category_count_ = family.by_column(sums.totals)
        self.feature_log_prob_ = family.by_column(log_probabilities)

    def _sizes(self, rows: ClassRows) -> Array:
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.shape not in ((), (rows.shape[1],)) or least.dtype.kind not in "iu":
            raise ValueError(f"'min_categories' should have shape () or ({rows.shape[1]},), and hold integers.")
        sizes = np.maximum(rows.combine(largest_values, np.maximum) + 1, least)
        if not np.isfinite(sizes).all():
            rows.inspect(partial(require_finite, self))
        what = f"category numbers, which reach {sizes.max() - 1:.0f} in {self._column(sizes.argmax())}"
        self._check_size(rows.n_classes * sizes.sum(), what)
        return sizes

    def _find_fraction(self, X: Matrix) -> str | None:
        """Worse faults raise."""
        require_finite(self, X := to_host(X))
        self._refuse_negative(X)
        for _, block in blocks(X, 0, X.shape[0], short=True):
            for i, j in np.argwhere(block != np.floor(block))[:1]:
                return f"{self._column(j)} holds {block[i, j]:g}"
        return None

    def _score(self, X: Matrix, complete: bool) -> tuple[Array, bool]:
        scores, all_known = while_equal(
            self,
            [*self.feature_log_prob_, self.class_log_prior_],
            None,
            lambda: self._scorer(Categorical(self.n_categories_), np.concatenate(self.feature_log_prob_, axis=1)),
        )(X)
        if not all_known:
            _warn_of(self._find_fraction(X))
        return scores, True

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        return Categorical(self.n_categories_).draw(rng, np.hstack(self.feature_log_prob_)[labels])


def _warn_of(fraction: str | None) -> None:
    if fraction:
        message = f"Categories are whole numbers, but {fraction}. Fractions are rounded down."
        warn(message, DataConversionWarning)
