"""What the user, or a fitted model, says about how to read a table."""

from collections.abc import Callable
from dataclasses import dataclass, field

from separatrix._tables.description import NOTATIONS, Layout


@dataclass(frozen=True)
class ReadOptions:
    """`read_table` explains the first nine."""

    decimal: str | None = None
    dates: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    first_index: int | None = None
    header: bool | None = None
    case: str | None = None
    missing: tuple[str, ...] | None = None
    allow_shift: bool = False  # Whether to take numbers whose units seem to differ from training's.

    # From the model that the table is read for.
    trained: Layout = field(default_factory=Layout)
    unlabelled_names: tuple[str, ...] = ()  # Of a table that has no header and lacks training's labels.
    classes: tuple[str, ...] = ()

    on_note: Callable[[str], None] | None = None  # Is told what was skipped, merged or detected.

    def __post_init__(self) -> None:
        choices = {
            "decimal": NOTATIONS["number"],
            "dates": NOTATIONS["date"],
            "first_index": (0, 1),
            "header": (True, False),
            "case": ("keep", "fold"),
        }
        for name, (one, other) in choices.items():
            if getattr(self, name) not in (None, one, other):
                raise ValueError(f"{name} must be {one!r} or {other!r}, not {getattr(self, name)!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n\0'):
            raise ValueError(f"separator must be one character, such as ';', not {self.separator!r}.")

    def note(self, message: str) -> None:
        if self.on_note:
            self.on_note(message)
