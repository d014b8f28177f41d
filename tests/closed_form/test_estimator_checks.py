import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    LinearDiscriminantAnalysis,
    MultinomialNB,
    NaiveBayes,
    QuadraticDiscriminantAnalysis,
    RidgeClassifier,
    RidgeClassifierCV,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@parametrize_with_checks(
    [
        RidgeClassifier(),
        RidgeClassifierCV(),
        LinearDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(),
        NaiveBayes(),
        GaussianNB(),
        BernoulliNB(),
        MultinomialNB(),
        ComplementNB(),
        CategoricalNB(),
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
