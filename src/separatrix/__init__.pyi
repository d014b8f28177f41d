from ._solvers.certificate import Certificate as Certificate
