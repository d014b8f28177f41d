from ._models.closed_form.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
from ._models.closed_form.ridge import RidgeClassifier as RidgeClassifier
from ._models.closed_form.ridge_cv import RidgeClassifierCV as RidgeClassifierCV
from ._models.svm.svc import SVC as SVC
from ._models.svm.svc import NuSVC as NuSVC
from ._solvers.certificate import Certificate as Certificate
from ._tables.encoder import TableEncoder as TableEncoder
from ._tables.read import read_table as read_table
