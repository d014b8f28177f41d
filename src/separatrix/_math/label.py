"""The type of a class's label. The command line's help needs it, so this imports nothing."""

Label = str | int | float | bool
