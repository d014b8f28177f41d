"""The models that the command line names, each with the encoding that suits it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl
from sklearn.pipeline import Pipeline

import separatrix
from separatrix._models.parameters import check_parameters
from separatrix._tables import text
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table
from separatrix._workflow.model_names import MODELS
from separatrix._workflow.tuning import new_tuner


class Fitting(NamedTuple):
    """A model whose encoder is fitted, and whose estimator is ready to be."""

    model: Any  # A pipeline, or for sparse rows the estimator alone.
    encoder: TableEncoder | None
    estimator: Any
    X: Any
    y: Any
    weights: Any

    def finish(self) -> Any:
        self.estimator.fit(self.X, self.y, sample_weight=self.weights)
        vars(self.estimator).pop("feature_names_in_", None)  # From now on the encoder hands it arrays.
        return self.model


def begin_fitting(
    name: str, examples: Examples, settings: Mapping[str, Any], *, tune: bool = False, **choices: Any
) -> Fitting:
    """Encode the examples for a model. `choices` are the user's `drop`, `categorical` and `numeric`."""
    sparse = not isinstance(examples.X, Table)
    estimator = new_tuner(name, settings) if tune else new_estimator(name, settings, sparse=sparse)
    y = examples.classes[examples.labels]
    if not isinstance(examples.X, Table):
        estimator.first_index_ = examples.first_index
        return Fitting(estimator, None, estimator, examples.X, y, examples.weights)
    encoder = new_encoder(name, estimator, **choices)
    X = encoder.fit_transform(examples.X, sample_weight=examples.weights)
    if encoder.encoding != "one-hot" and not encoder.sparse_output_:  # These models name columns in errors.
        X = pl.DataFrame(X, encoder.get_feature_names_out().tolist(), orient="row")
    return Fitting(
        pipeline_of(name, encoder, estimator, settings, examples), encoder, estimator, X, y, examples.weights
    )


def pipeline_of(
    name: str, encoder: TableEncoder, estimator: Any, settings: Mapping[str, Any], examples: Examples
) -> Pipeline:
    """A fitted encoder, and the estimator with the settings that suit its columns."""
    estimator.set_params(**_settings_that_suit(name, encoder, settings))
    model = Pipeline([("encoder", encoder), ("model", estimator)])
    model.target_name_, model.weight_name_ = examples.target, examples.weight
    return model


def _settings_that_suit(name: str, encoder: TableEncoder, settings: Mapping[str, Any]) -> dict[str, Any]:
    roles = [output.role for output in encoder.outputs_]
    if name == "naive-bayes" and "families" not in settings:
        return {"families": ["categorical" if role == "code" else "gaussian" for role in roles]}
    # A 0/1 column that is constant in one class has no variance there, and would alone decide every row.
    if name == "qda" and set(roles) - {"number", "date"} and not settings.keys() & {"reg_param", "shrinkage"}:
        return {"reg_param": 0.1}
    return {}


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


def new_encoder(name: str, estimator: Any, **choices: Any) -> TableEncoder:
    recipe, parameters = MODELS[name], estimator.get_params()
    unpenalised = parameters.get("C") == math.inf or parameters.get("penalty", "") is None or parameters.get("firth")
    encoding = "reference" if unpenalised and recipe.is_likelihood else recipe.encoding
    is_coded = encoding == "codes"
    sparse_output = "auto" if estimator.__sklearn_tags__().input_tags.sparse and not is_coded else False
    return TableEncoder(encoding=encoding, scale=not is_coded, sparse_output=sparse_output, **choices)
