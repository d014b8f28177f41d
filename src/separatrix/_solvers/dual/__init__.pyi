from .one_vs_one import Calibration as Calibration
from .one_vs_one import Machines as Machines
from .one_vs_one import fit_one_vs_one as fit_one_vs_one
from .plan import DualSettings as DualSettings
from .single import fit_one_class as fit_one_class
from .single import fit_regression as fit_regression
