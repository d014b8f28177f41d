"""Why a problem has no solution. The estimators put these into the user's terms."""


class NotFiniteError(ArithmeticError):
    """The rows hold NaN or infinity, or values so large that the objective or a step overflows."""


class InseparableError(Exception):
    """The classes are proved to overlap, so no hard margin exists."""
