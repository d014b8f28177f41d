"""Pictures of fitted models. Each function takes and returns Matplotlib axes, and needs the `plot` extra."""

from separatrix._report.plots.coefficients import coefficients
from separatrix._report.plots.fisher import fisher_projection
from separatrix._report.plots.path import coefficient_path
from separatrix._report.plots.regions import decision_regions
from separatrix._report.plots.tuning import tuning_surface

__all__ = ["coefficient_path", "coefficients", "decision_regions", "fisher_projection", "tuning_surface"]
