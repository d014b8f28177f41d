from .likelihood import Likelihood as Likelihood
from .search import fit_firth as fit_firth
