"""`compare`, whose result can write a report."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from separatrix._math.label import Label
from separatrix._models.parameters import CrossValidation
from separatrix._report.reportable import Reportable
from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.dask import refuse_dask
from separatrix._tables.frames import as_rows
from separatrix._tables.roles import Roles
from separatrix._workflow.arguments import Column, examples_from
from separatrix._workflow.comparison import compare_examples
from separatrix._workflow.examples import with_weights_settled
from separatrix._workflow.identifiers import with_groups_found
from separatrix._workflow.ranking import RankedModels


class Comparison(RankedModels, Reportable):
    """What `compare` found. It prints as a table.

    Attributes
    ----------
    ranking : list of dict
        Each model's figures, best first. docs/compare.md lists the keys.
    baseline : dict
        The same, for always predicting the commonest class.
    failures : dict
        Why each of the other models could not be fitted.
    best_name : str
        The winner: the simplest model with probabilities within a standard error of the best, or else the best.
    best_estimator : Pipeline, or for sparse rows an estimator
        The winner, tuned and fitted again on all the rows when it is first asked for.
    best_params : dict
        What that tuning chose.
    """

    def to_html(self) -> str:
        """The report, as one page that needs no other file. It needs the `plot` extra."""
        from separatrix._report.comparison_page import render

        return render(self)


def compare(
    X: MatrixLike,
    y: ArrayLike,
    *,
    sample_weight: Column = None,
    weights: str | None = None,
    groups: Column | bool = None,
    time: Column = None,
    models: Collection[str] | None = None,
    cv: CrossValidation = 5,
    rank_by: str | None = None,
    thorough: bool = False,
    positive: Label | None = None,
    cutoff: float | None = None,
    costs: Mapping[str, float] | None = None,
    **encoding: Any,
) -> Comparison:
    """Cross-validate every model that suits a table. Encoding and tuning are learnt inside the folds.

    Parameters
    ----------
    X : data frame, array or sparse matrix
    y : array-like of shape (n_samples,), or str
        The labels, or the name of their column in X. In that case rows without a label are skipped.
    sample_weight : array-like of shape (n_samples,) or str, optional
        The weights count in the fits and in the scores.
    weights : {"counts", "sampling"}, optional
        What the weights are. By default whole ones are counts.
    groups : array-like of shape (n_samples,), str or False, optional
        No model learns from a group that it is scored on. By default, if `cv` is a number, the groups are the
        values of an identifier that repeats. False means none.
    time : array-like of shape (n_samples,) or str, optional
        Dates or numbers. Each fold then learns from earlier rows alone.
    models : list of str, optional
        Names as on the command line, such as "svm" and "logistic". By default, all.
    cv : int, splitter or iterable of splits, default=5
        A number of folds is stratified and shuffled, in the same way each time.
    rank_by : {"auc", "accuracy", "balanced_accuracy", "log_loss"}, optional
        By default AUC for two classes, and accuracy for more. Each model is tuned for it.
    thorough : bool, default=False
        Whether to tune and fit on all the rows, however long it takes, rather than on samples of a large table.
    positive : class, optional
        Which of two classes is the event. By default it is the second.
    cutoff : float, optional
        The probability from which the winner predicts the event.
    costs : dict, optional
        Those of a "miss" and of a "false_alarm", from which the cut-off follows.
    **encoding
        Parameters of `TableEncoder`, such as `drop`, `categorical` and `numeric`.

    Returns
    -------
    Comparison
        It has the `ranking`, the `best_estimator`, and `write_report(path)`.
    """
    refuse_dask(X, "compare")
    roles = Roles(weights_are=weights, positive=positive, costs=None if costs is None else dict(costs))
    examples = examples_from(as_rows(X), roles, y, sample_weight, None if groups is False else groups, time)
    examples = with_weights_settled(examples)
    if groups is None and isinstance(cv, Integral):
        examples = with_groups_found(examples, encoding, must_settle=True)
    names = [models] if isinstance(models, str) else models
    ranked = compare_examples(
        examples, encoding, models=names, cv=cv, rank_by=rank_by, thorough=thorough, cutoff=cutoff
    )
    return Comparison(**vars(ranked))
