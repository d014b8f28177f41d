"""The modules that carry scikit-learn's names: `separatrix.svm` and its kin. A class is imported on first use."""

from importlib import import_module

import separatrix

# Our classes in each. The modules list them again, for type checkers.
MODULES = {
    "svm": ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"],
    "linear_model": [
        *("LogisticRegression", "LogisticRegressionCV", "Perceptron"),
        *("RidgeClassifier", "RidgeClassifierCV", "SGDClassifier"),
    ],
    "naive_bayes": ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"],
    "discriminant_analysis": ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"],
}


def names_in(module: str) -> list[str]:
    return MODULES[module.removeprefix("separatrix.")]


def attribute(module: str, name: str) -> object:
    """Our class, or else what scikit-learn's module of the same name offers, so that one import line may take both."""
    if name in names_in(module):
        return getattr(separatrix, name)
    if name.startswith("_") and name != "__all__":  # Tools probe for such names, and scikit-learn is slow to import.
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    theirs = import_module(module.replace("separatrix", "sklearn", 1))
    if name != "__all__" and name not in theirs.__all__:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(theirs, name)


def replacements(module: str) -> dict[str, type]:
    """Our classes for one of `MODULES`, by name."""
    return {name: getattr(separatrix, name) for name in MODULES[module]}
