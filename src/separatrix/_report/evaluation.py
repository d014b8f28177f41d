"""`evaluate`, whose result can write a report."""

from collections.abc import Mapping

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._math.label import Label
from separatrix._report.reportable import Reportable
from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.dask import refuse_dask
from separatrix._workflow.arguments import Column, examples_from, past_foreign_steps
from separatrix._workflow.evaluation import Scores, evaluate_examples
from separatrix._workflow.examples import complete_cases, has_column, with_weights_settled
from separatrix._workflow.prediction import Predictor


class Evaluation(Scores, Reportable):
    """What `evaluate` found. It prints as tables.

    Each figure is both a key and an attribute, such as `["auc"]` and `.auc`. docs/evaluate.md lists them.
    """

    def to_html(self) -> str:
        """The report, as one page that needs no other file. It needs the `plot` extra."""
        from separatrix._report.evaluation_page import render

        return render(self)


def evaluate(
    model: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: Column = None,
    weights: str | None = None,
    groups: Column = None,
    offset: ArrayLike | None = None,
    positive: Label | None = None,
    costs: Mapping[str, float] | None = None,
) -> Evaluation:
    """Score a fitted model on labelled rows, which it should not have been fitted to.

    A model that `separatrix fit` or `compare` made knows the columns of its labels, weights and groups. Those
    are the defaults, where X has them.

    Parameters
    ----------
    model : fitted classifier or Pipeline
        scikit-learn's own will do too. Any cut-off round it is obeyed.
    X : data frame, array or sparse matrix
    y : array-like of shape (n_samples,), or str
        The labels, or the name of their column in X. A label that the model lacks counts as a mistake.
    sample_weight : array-like of shape (n_samples,) or str, optional
    weights : {"counts", "sampling"}, optional
        What the weights are, which decides the intervals. By default whole ones are counts.
    groups : array-like of shape (n_samples,) or str, optional
        Each row's group, for intervals that allow for alike rows.
    offset : array-like, optional
        As the model's `predict` takes it, if it was fitted with one from Python.
    positive : class, optional
        Which of two classes is the event. By default it is the model's own, or else the second.
    costs : dict, optional
        Those of a "miss" and of a "false_alarm", for the expected cost. They do not change the predictions.

    Returns
    -------
    Evaluation
        It has the figures, `to_dict()` and `write_report(path)`.
    """
    refuse_dask(X, "evaluate")
    model, X = past_foreign_steps(model, X)
    predictor = Predictor(model)
    rows = predictor.rows_of(X)
    stored = predictor.roles
    if y is None and stored.target is None:
        raise ValueError("Pass the labels as y: the model does not know their column.")
    if sample_weight is None and has_column(rows, stored.weight):
        sample_weight = stored.weight
        weights = weights or stored.weights_are
    if groups is None and has_column(rows, stored.groups):
        groups = stored.groups
    roles = stored._replace(weight=None, weights_are=weights, time=None)
    examples = examples_from(rows, roles, stored.target if y is None else y, sample_weight, groups, offset=offset)
    examples = with_weights_settled(complete_cases(examples, predictor.encoder))
    return Evaluation(**vars(evaluate_examples(predictor, examples, positive, costs)))
