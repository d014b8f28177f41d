"""The models that the command line names, each with the encoding that suits it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import separatrix
from separatrix._models.parameters import check_parameters
from separatrix._models.separation import SeparationError
from separatrix._runtime.arrays import Array
from separatrix._store.cutoff import Cutoff
from separatrix._store.offset import OffsetPipeline, read_offsets
from separatrix._tables import text
from separatrix._tables.encoder import MOST_DENSE_WORDS, TableEncoder
from separatrix._tables.labels import Examples
from separatrix._tables.roles import Roles
from separatrix._tables.table import Table
from separatrix._workflow.decisions import deciding_at, require_event, settle_decision
from separatrix._workflow.examples import take
from separatrix._workflow.model_names import MODELS
from separatrix._workflow.separation import in_the_tables_words
from separatrix._workflow.splits import divide_counts
from separatrix._workflow.tuning import tuner_for

_FAMILIES = {"code": "categorical", "word": "multinomial"}  # Of naive Bayes, by the role of an output.
_QDA_REGULARISATION = 0.1


class Fitting(NamedTuple):
    """A model whose encoder is fitted, and whose estimator is ready to be."""

    model: Any  # A pipeline, or for sparse rows the estimator alone.
    encoder: TableEncoder | None
    estimator: Any
    X: Any
    y: Any
    weights: Any
    offsets: Array | None = None
    cutoff: Cutoff | None = None
    notes: tuple[str, ...] = ()  # What the user should know of how it will be fitted.

    def finish(self) -> Any:
        offset = {} if self.offsets is None else {"offset": self.offsets}
        try:
            self.estimator.fit(self.X, self.y, sample_weight=self.weights, **offset)
        except SeparationError as error:
            if self.encoder is None:
                raise
            raise in_the_tables_words(error, self.encoder, self.estimator, self.X, self.y, self.weights) from None
        vars(self.estimator).pop("feature_names_in_", None)  # From now on the encoder hands it arrays.
        return deciding_at(self.cutoff, self.model)


def begin_fitting(
    name: str,
    examples: Examples,
    settings: Mapping[str, Any],
    *,
    tune: bool = False,
    cutoff: float | None = None,
    **choices: Any,
) -> Fitting:
    """Encode the examples for a model. `choices` are the user's parameters of the encoder."""
    roles, decision = settle_decision(examples.roles, examples.classes, examples.census().totals, cutoff)
    examples = examples._replace(roles=roles)
    if roles.offset:
        _check_takes_offset(name, examples, tune=tune)
    pieces = divide_counts(examples, choices.get("drop", ())) if tune else None
    divided = examples if pieces is None else take(examples, pieces[0])._replace(weights=pieces[1])
    if tune:
        estimator, notes = tuner_for(name, divided, settings)
    else:
        estimator = new_estimator(name, settings, sparse=not isinstance(examples.X, Table))
        notes = ()
    if decision:
        require_probabilities(name, estimator)
    if isinstance(examples.X, Table):
        encoder = new_encoder(name, estimator, **without_role_columns(choices, roles))
        X = encoder.fit_transform(examples.X, sample_weight=examples.weights)
        model = pipeline_of(name, encoder, estimator, settings, roles)
    else:
        encoder = None
        X = examples.X
        model = estimator
        roles.note_on(model)
        if examples.first_index is not None:
            model.first_index_ = examples.first_index
    X = X if pieces is None else X[pieces[0]]
    if encoder and encoder.encoding != "one-hot" and not encoder.sparse_output_:  # These models name columns in errors.
        X = pl.DataFrame(X, encoder.get_feature_names_out().tolist(), orient="row")
    offsets = read_offsets(examples.X, roles, examples.classes.tolist())
    y = examples.classes[divided.labels]
    return Fitting(model, encoder, estimator, X, y, divided.weights, offsets, decision, notes)


def _check_takes_offset(name: str, examples: Examples, *, tune: bool) -> None:
    if tune or not MODELS[name].is_likelihood:
        raise ValueError("--offset needs --model logistic, probit or ordinal, without --tune.")
    if name != "ordinal":
        require_event("An offset", examples.roles, examples.classes, examples.census().totals)


def require_probabilities(name: str, estimator: BaseEstimator) -> None:
    if "probability" in estimator.get_params():
        estimator.set_params(probability=True)
    elif not hasattr(estimator, "predict_proba"):
        raise ValueError(f"A cut-off needs probabilities, and {name} has none. Use another, such as --model logistic.")


def without_role_columns(choices: Mapping[str, Any], roles: Roles) -> dict[str, Any]:
    """The encoder's parameters, such that the groups, the time and the offset are no predictors."""
    drop = [*choices.get("drop", ()), *filter(None, [roles.groups, roles.time, roles.offset])]
    return {**choices, "drop": list(dict.fromkeys(drop))}


def column_reader(examples: Examples, choices: Mapping[str, Any]) -> TableEncoder:
    """An encoder that is fitted only to say which columns are used, and how they are read."""
    encoder = TableEncoder(**without_role_columns(choices, examples.roles))
    return _naming_roles(encoder.fit(examples.X, sample_weight=examples.weights), examples.roles)


def _naming_roles(encoder: TableEncoder, roles: Roles) -> TableEncoder:
    for role in ("groups", "time", "offset"):
        if getattr(roles, role) in encoder.left_out_:
            encoder.left_out_[getattr(roles, role)] = role
    return encoder


def pipeline_of(
    name: str, encoder: TableEncoder, estimator: BaseEstimator, settings: Mapping[str, Any], roles: Roles
) -> Pipeline:
    """A fitted encoder, and the estimator with the settings that suit its columns."""
    estimator.set_params(**_settings_that_suit(name, encoder, settings))
    kind = OffsetPipeline if roles.offset else Pipeline
    model = kind([("encoder", _naming_roles(encoder, roles)), ("model", estimator)])
    roles.note_on(model)
    return model


def _settings_that_suit(name: str, encoder: TableEncoder, settings: Mapping[str, Any]) -> dict[str, Any]:
    roles = [output.role for output in encoder.outputs_]
    if name == "naive-bayes" and "families" not in settings:
        return {"families": [_FAMILIES.get(role, "gaussian") for role in roles]}
    # A 0/1 column that is constant in one class has no variance there, and would alone decide every row.
    if name == "qda" and set(roles) - {"number", "date"} and not settings.keys() & {"reg_param", "shrinkage"}:
        return {"reg_param": _QDA_REGULARISATION}
    if isinstance(by_name := settings.get("penalty_weights"), Mapping):
        return {"penalty_weights": _by_output(by_name, encoder)}
    return {}


def _by_output(weights: Mapping[str, float], encoder: TableEncoder) -> list[float]:
    """A weight may name one output, a formula's term, or a column with all its categories. The first wins."""
    outputs = encoder.outputs_
    if unknown := weights.keys() - {name for output in outputs for name in (output.name, output.term, output.source)}:
        raise ValueError(f"penalty_weights names {text.listing(list(unknown))}, which is no column or term in use.")
    of_columns = [1.0 if output.other_sources else weights.get(output.source, 1.0) for output in outputs]
    return [weights.get(one.name, weights.get(one.term, rest)) for one, rest in zip(outputs, of_columns, strict=True)]


def new_estimator(name: str, settings: Mapping[str, Any], *, sparse: bool = False) -> Any:
    """The named model with the user's settings. Any randomness is seeded, so that a command repeats."""
    recipe = MODELS[name]
    estimator = getattr(separatrix, (sparse and recipe.sparse_estimator) or recipe.estimator)()
    known = estimator.get_params()
    if unknown := sorted(settings.keys() - known.keys()):
        raise ValueError(f"{name} has no parameter {text.listing(unknown)}. It has {', '.join(known)}.")
    seed = {"random_state": 0} if "random_state" in known else {}
    check_parameters(estimator.set_params(**{**seed, **settings}), estimator._rules)
    return estimator


def new_encoder(name: str, estimator: BaseEstimator, **choices: Any) -> TableEncoder:
    recipe = MODELS[name]
    parameters = estimator.get_params()
    unpenalised = parameters.get("C") == math.inf or parameters.get("penalty", "") is None or parameters.get("firth")
    by_name = parameters.get("penalty_weights")
    has_free_column = isinstance(by_name, Mapping) and 0 in by_name.values()
    encoding = "reference" if (unpenalised or has_free_column) and recipe.is_likelihood else recipe.encoding
    is_coded = encoding == "codes"
    sparse_output = "auto" if estimator.__sklearn_tags__().input_tags.sparse and not is_coded else False
    if name in ("lda", "qda"):  # A covariance is dense, and takes the cube of its width.
        choices = {"max_words": MOST_DENSE_WORDS, **choices}
    return TableEncoder(encoding=encoding, scale=not is_coded, sparse_output=sparse_output, **choices)
