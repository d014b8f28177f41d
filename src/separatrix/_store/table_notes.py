"""What `separatrix fit` notes on a model about its table, each with the test that a stored value must pass."""

import math
from collections.abc import Callable
from typing import Any

from separatrix._math.label import Label


def _is_name(value: Any) -> bool:
    return isinstance(value, str)


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _is_list_of(value: Any, allows: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(allows, value))


def _are_costs(costs: Any) -> bool:
    return costs.keys() == {"miss", "false_alarm"} and all(_is_amount(cost) and cost > 0 for cost in costs.values())


TABLE_NOTES: dict[str, Callable[[Any], bool]] = {
    "target_name_": _is_name,
    "weight_name_": lambda value: value is None or _is_name(value),
    "weights_are_": lambda value: value in ("counts", "sampling"),
    "positive_class_": lambda value: isinstance(value, Label),
    "groups_name_": _is_name,
    "time_name_": _is_name,
    "offset_name_": _is_name,
    "trials_name_": _is_name,
    "complete_columns_": lambda value: _is_list_of(value, _is_name),
    "costs_": _are_costs,
    "first_index_": lambda value: value in (0, 1),  # Of the columns of svmlight text.
}
