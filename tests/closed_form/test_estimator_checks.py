from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix._models.closed_form.categorical_nb import CategoricalNB
from separatrix._models.closed_form.discrete_nb import BernoulliNB, ComplementNB, MultinomialNB
from separatrix._models.closed_form.gaussian_nb import GaussianNB
from separatrix._models.closed_form.lda import LinearDiscriminantAnalysis
from separatrix._models.closed_form.naive_bayes import NaiveBayes
from separatrix._models.closed_form.qda import QuadraticDiscriminantAnalysis
from separatrix._models.closed_form.ridge import RidgeClassifier
from separatrix._models.closed_form.ridge_cv import RidgeClassifierCV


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
