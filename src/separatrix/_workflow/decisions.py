"""Which of two classes is the event, and from which probability it is predicted."""

import math
from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from separatrix._math.label import Label
from separatrix._runtime.arrays import Array
from separatrix._store.cutoff import Cutoff, with_cutoff, without_cutoff
from separatrix._tables import text
from separatrix._tables.roles import Roles

_RARE = 0.4  # Of an equal share. With two classes, that is one row in five.
# Pairs of labels whose second is the event by convention, as `text.keys` spells them.
_CONVENTIONAL = [["0", "1"], ["-1", "1"], ["FALSE", "TRUE"], ["NO", "YES"], ["N", "Y"], ["NEGATIVE", "POSITIVE"]]


def roles_of(model: BaseEstimator) -> Roles:
    return Roles.of(without_cutoff(model)[0])


def positive_of(model: BaseEstimator) -> int:
    """The position of a fitted model's positive class: that of its cut-off, else the user's, else the second."""
    model, cutoff = without_cutoff(model)
    return cutoff.positive if cutoff else position_of_positive(Roles.of(model).positive, model.classes_)


def position_of_positive(positive: Label | None, classes: Array) -> int:
    """By default it is the second class."""
    if positive is None:
        return 1
    if len(classes) != 2:
        raise ValueError(f"A positive class takes two classes, and there are {len(classes):,}.")
    labels = classes.tolist()
    if positive in labels:
        return labels.index(positive)
    (position,) = text.positions(text.as_text([positive]), text.as_text(labels))
    if position < 0:
        raise ValueError(f"The positive class must be one of {text.listing(labels)}, not {text.quote(positive)}.")
    return int(position)


def has_rare_class(totals: Array) -> bool:
    """From each class's weight."""
    return bool(totals[totals > 0].min() < _RARE * totals[totals > 0].mean())


def is_positive_in_doubt(roles: Roles, classes: Array, totals: Array) -> bool:
    """The event is usually the rarer class, so a second class that is the commoner may well not be it."""
    if roles.positive is not None or len(classes) != 2:
        return False
    return totals[1] > totals[0] and text.keys(text.as_text(classes)).to_list() not in _CONVENTIONAL


def settle_decision(roles: Roles, classes: Array, totals: Array, cutoff: float | None) -> tuple[Roles, Cutoff | None]:
    """Check the user's positive class, and cut-off or costs. The roles that return spell the class as `classes` do."""
    position = position_of_positive(roles.positive, classes)
    costs = None if roles.costs is None else checked_costs(roles.costs)
    if costs and cutoff is not None:
        raise ValueError("Give a cut-off or costs, not both: the cut-off follows from the costs.")
    if costs:
        cutoff = costs["false_alarm"] / (costs["miss"] + costs["false_alarm"])  # Elkan (2001).
    if cutoff is not None and not 0 < cutoff < 1:
        raise ValueError(f"The cut-off must be a probability between 0 and 1, not {cutoff!r}.")
    if cutoff is not None:
        require_event("A cut-off", roles, classes, totals)
    positive = None if roles.positive is None else classes.tolist()[position]
    return roles._replace(positive=positive, costs=costs), None if cutoff is None else Cutoff(cutoff, position)


def require_event(purpose: str, roles: Roles, classes: Array, totals: Array) -> None:
    """With the wrong positive class, a cut-off or an offset would work backwards."""
    if len(classes) != 2:
        raise ValueError(f"{purpose} takes two classes, and there are {len(classes):,}.")
    if is_positive_in_doubt(roles, classes, totals):
        raise ValueError(f"{purpose} is for one of {text.listing(classes.tolist())}. Say which with --positive.")


def checked_costs(costs: Mapping[str, Any]) -> dict[str, float]:
    """A cost that is not given is 1."""
    checked = {"miss": 1.0, "false_alarm": 1.0}
    for name, cost in costs.items():
        key = name.lower().replace("-", "_")
        if key not in checked:
            raise ValueError(f"The costs are those of a 'miss' and of a 'false-alarm', not of {text.quote(name)}.")
        if isinstance(cost, str | list | tuple | None) or not 0 < cost < math.inf:
            raise ValueError(f"The cost of a {name} must be a number above 0, not {cost!r}.")
        checked[key] = float(cost)
    return checked


def deciding_at(cutoff: Cutoff | None, model: BaseEstimator) -> Any:
    """The model, predicting by the cut-off if there is one."""
    if cutoff is None:
        return model
    # Only the whole pipeline reads the offsets that the probabilities need.
    return with_cutoff(model, cutoff._replace(around_pipeline=Roles.of(model).offset is not None))
