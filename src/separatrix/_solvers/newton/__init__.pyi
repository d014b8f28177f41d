from .path import Settings as Settings
from .problem import Solution as Solution
from .run import STAGE as STAGE
from .separation import SeparatedError as SeparatedError
from .solve import minimise as minimise
