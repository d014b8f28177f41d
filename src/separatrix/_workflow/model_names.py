"""The names by which the command line knows the models. `--help` reads this, so it imports nothing heavy."""

from typing import NamedTuple


class Recipe(NamedTuple):
    estimator: str
    encoding: str = "one-hot"
    is_likelihood: bool = False  # Without a penalty, such a model needs a reference level.
    sparse_estimator: str | None = None  # For svmlight files, where it differs.


MODELS = {
    "svm": Recipe("SVC"),
    "nu-svm": Recipe("NuSVC"),
    "linear-svm": Recipe("LinearSVC"),
    "logistic": Recipe("LogisticRegression", is_likelihood=True),
    "probit": Recipe("ProbitRegression", is_likelihood=True),
    "ordinal": Recipe("OrdinalRegression", is_likelihood=True),
    "least-squares": Recipe("RidgeClassifier"),
    "lda": Recipe("LinearDiscriminantAnalysis", "reference"),
    "qda": Recipe("QuadraticDiscriminantAnalysis", "reference"),
    "naive-bayes": Recipe("NaiveBayes", "codes", sparse_estimator="MultinomialNB"),
    "perceptron": Recipe("Perceptron"),
}
