"""One estimator or transformer, to and from its description in the file."""

from functools import cache
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import separatrix
from separatrix._models.parameters import check_parameters
from separatrix._runtime.arrays import Array
from separatrix._store.declarations import DECLARATIONS
from separatrix._store.fields import sizes_of
from separatrix._store.values import Decoder, UnstorableError, encode

# These matter only while fitting. One that is an object is not stored, and has its default once loaded.
_ONLY_FOR_FITTING = {"random_state", "cv", "scoring", "covariance_estimator", "Cs", "gammas", "l1_ratios"}


def describe_step(step: BaseEstimator, arrays: list[Array]) -> dict[str, Any]:
    kind = type(step).__name__
    if kind not in DECLARATIONS or type(step) is not _class_named(kind):
        name = repr(step) if isinstance(step, str | None) else f"{type(step).__module__}.{kind}"
        raise ValueError(
            f"{name} cannot be saved: a model file holds only separatrix's own estimators, "
            "TableEncoder and StandardScaler."
        )
    if "classes_" not in vars(step):  # The check is slow, and a fitted classifier needs none.
        check_is_fitted(step)
    # Where a model was fitted is no part of it: once loaded, it predicts on any machine.
    portable = {name: getattr(step, name) for name in _parameter_names(kind) if name != "device"}
    parameters = _describe_values(kind, portable, arrays)
    fitted = {name: vars(step)[name] for name in DECLARATIONS[kind].fields if name in vars(step)}
    return {"class": kind, "parameters": parameters, "attributes": _describe_values(kind, fitted, arrays)}


@cache
def _parameter_names(kind: str) -> list[str]:
    return list(_class_named(kind)().get_params(deep=False))


def _describe_values(kind: str, values: dict[str, Any], arrays: list[Array]) -> dict[str, Any]:
    described = {}
    for name, value in values.items():
        try:
            described[name] = encode(value, arrays)
        except UnstorableError as error:
            if name not in _ONLY_FOR_FITTING:
                raise ValueError(
                    f"{kind} cannot be saved: its {name} is {error}, and a model file holds no code."
                ) from None
    return described


def build_step(description: dict[str, Any], decode: Decoder) -> Any:
    kind = description["class"]
    if kind not in DECLARATIONS:
        raise ValueError(f"this version of separatrix has no {kind!r}")
    fields, is_consistent = DECLARATIONS[kind]
    step = _class_named(kind)(**{name: decode(value) for name, value in description["parameters"].items()})
    check_parameters(step, getattr(step, "_rules", {}))
    fitted = {name: decode(value) for name, value in description["attributes"].items()}
    required = {name for name, field in fields.items() if field.required}
    if odd := (fitted.keys() - fields.keys()) | (required - fitted.keys()):
        raise ValueError(f"{kind} has unknown or missing attributes {sorted(odd)}")
    sizes = sizes_of(len(fitted.get("classes_", ())), fitted["n_features_in_"])
    for name, field in fields.items():
        if name in fitted and not field.allows(fitted[name], sizes):
            raise ValueError(f"{kind}'s {name} is not {field.description}")
    vars(step).update(fitted)
    fewest_classes = 1 if getattr(step, "_fits_one_class", False) else 2
    if sizes["d"] < 1 or ("classes_" in fields and sizes["K"] < fewest_classes) or not is_consistent(step):
        raise ValueError(f"{kind}'s parameters and attributes contradict each other")
    return step


def _class_named(kind: str) -> Any:
    if kind == "StandardScaler":
        from sklearn.preprocessing import StandardScaler  # Slow to import, and rarely needed.

        return StandardScaler
    return getattr(separatrix, kind)
