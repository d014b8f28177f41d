"""Why a problem has no solution. The estimators put these into the user's terms."""

from separatrix._runtime.arrays import Array


class NotFiniteError(ArithmeticError):
    """The rows hold NaN or infinity, or values so large that the objective or a step overflows."""


class InseparableError(Exception):
    """The classes are proved to overlap, so no hard margin exists."""


class NearlyDependentError(Exception):
    """The fit relies on differences between `columns` and others that are too small for the Hessian to hold."""

    def __init__(self, columns: Array) -> None:
        super().__init__(columns)
        self.columns = columns
