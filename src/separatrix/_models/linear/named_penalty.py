"""scikit-learn's `penalty`, which names what `l1_ratio` and `C` say in numbers."""

from numbers import Integral

from separatrix._models import parameters as rules
from separatrix._runtime.warning import warn

UNNAMED = "deprecated"  # scikit-learn's default, which leaves the choice to `l1_ratio` and `C`.
PENALTY = rules.one_of("l2", "l1", "elasticnet", None, UNNAMED)
N_JOBS = rules.instance(Integral, "an integer") | rules.NONE

_L1_RATIOS = {"l2": 0.0, "l1": 1.0, None: 0.0}


def named_l1_ratio(penalty: str | None) -> float | None:
    """The share of the L1 penalty that this name fixes, or None if it leaves that to `l1_ratio`."""
    return _L1_RATIOS.get(penalty)


def warn_of_override(penalty: str | None, name: str, value: object) -> None:
    message = (
        f"Setting penalty=None will ignore the {name} parameter, which is {value}."
        if penalty is None
        else f"Inconsistent values: penalty={penalty} with {name}={value}. The fit follows penalty and ignores {name}."
    )
    warn(message)
