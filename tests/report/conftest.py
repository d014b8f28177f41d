import matplotlib as mpl
from customers import customers, run  # noqa: F401

mpl.use("agg")
