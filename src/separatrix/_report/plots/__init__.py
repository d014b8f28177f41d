"""Pictures of models. Only this package and the HTML page need the `plot` extra."""

from separatrix._runtime.extras import import_extra

import_extra("matplotlib", "plot")
