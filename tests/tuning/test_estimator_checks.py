import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix._models.tuning.linear_svc import LinearSVCCV
from separatrix._models.tuning.logistic import LogisticRegressionCV
from separatrix._models.tuning.svc import SVCCV


@pytest.mark.filterwarnings("ignore:.*max_iter")  # One check sets a limit that is too low for its weights.
@parametrize_with_checks([SVCCV(Cs=2, gammas=2), LogisticRegressionCV(Cs=3), LinearSVCCV(Cs=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
