import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import Perceptron, SGDClassifier


def expected_failures(estimator):
    reason = "A weight scales the row's step, which is not the same as repeating the row."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([Perceptron(max_iter=50), SGDClassifier()], expected_failed_checks=expected_failures)
def test_scikit_learn_check(estimator, check):
    check(estimator)
