"""The columns of a table that are not predictors, and the choices about them that a model remembers."""

from typing import Any, NamedTuple, Self

from separatrix._math.label import Label


class Roles(NamedTuple):
    """Each field is None unless it applies. Those that name a column hold its name."""

    target: str | None = None
    weight: str | None = None
    weights_are: str | None = None  # "counts" or "sampling". None if they are whole and the user did not say.
    positive: Label | None = None  # None stands for the second of two classes.
    groups: str | None = None
    time: str | None = None
    offset: str | None = None
    trials: str | None = None
    complete: list[str] | None = None  # A row with no value in one of these columns is left out.
    costs: dict[str, float] | None = None  # Of a "miss" and of a "false_alarm".

    @classmethod
    def of(cls, model: Any) -> Self:
        return cls(*(getattr(model, attribute, None) for attribute in ATTRIBUTES.values()))

    def note_on(self, model: Any) -> None:
        notes = {ATTRIBUTES[field]: value for field, value in self._asdict().items() if value is not None}
        vars(model).update(notes)

    def updated(self, **fields: Any) -> Self:
        """With those of the fields that are not None."""
        return self._replace(**{field: value for field, value in fields.items() if value is not None})


# The attribute of a fitted model that holds each field.
ATTRIBUTES = {
    "target": "target_name_",
    "weight": "weight_name_",
    "weights_are": "weights_are_",
    "positive": "positive_class_",
    "groups": "groups_name_",
    "time": "time_name_",
    "offset": "offset_name_",
    "trials": "trials_name_",
    "complete": "complete_columns_",
    "costs": "costs_",
}
