"""Every public classifier, found by its base class so that a new one is held to the promises too."""

import numpy as np
import pytest
from sklearn.base import ClassifierMixin, clone

import separatrix as sx

_CLASSES = {
    name: kind
    for name in sx.__all__
    if isinstance(kind := getattr(sx, name), type) and issubclass(kind, ClassifierMixin)
}
_SETTINGS = {
    "BernoulliNB": {"binarize": 2.5},
    "LinearSVCCV": {"Cs": [0.01, 1.0], "cv": 3},
    "LogisticRegressionCV": {"Cs": [0.01, 1.0], "cv": 3},
    "NuSVC": {"nu": 0.55},
    "Perceptron": {"max_iter": 5},
    "SVCCV": {"Cs": [0.5, 5.0], "gammas": [0.02, 0.2], "cv": 3},
}
MODELS = {name: kind(**_SETTINGS.get(name, {})) for name, kind in _CLASSES.items()} | {
    "SVC-probability": sx.SVC(probability=True),
    "SVC-linear": sx.SVC(kernel="linear"),
    "LinearSVC-hinge": sx.LinearSVC(loss="hinge"),
    "LinearSVC-joint": sx.LinearSVC(multi_class="crammer_singer"),
    "LogisticRegression-lasso": sx.LogisticRegression(l1_ratio=1),
    "BinaryRegression-cloglog": sx.BinaryRegression("cloglog"),
    # Long steps would amplify the rounding in which dense and sparse rows differ.
    "SGDClassifier-softmax": sx.SGDClassifier("softmax", learning_rate="constant", eta0=1e-3),
}
ONLINE = "Perceptron", "SGDClassifier"
COUNTING = "BernoulliNB", "MultinomialNB", "ComplementNB", "CategoricalNB"
GAUSSIAN = "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis", "GaussianNB", "NaiveBayes"
LEAST_SQUARES = "RidgeClassifier", "RidgeClassifierCV"


def every_model(*, but=(), having="fit"):
    names = [name for name, model in MODELS.items() if type(model).__name__ not in but and hasattr(model, having)]
    return pytest.mark.parametrize("name", names)


def make(name, **settings):
    """Those of the settings that the model has are applied."""
    model = clone(MODELS[name])
    known = model.get_params()
    return model.set_params(**{key: value for key, value in ({"random_state": 0} | settings).items() if key in known})


def table(name, classes=3, seed=0, count=90, width=4):
    """Overlapping classes of small whole numbers, which every model takes and single precision holds exactly."""
    rng = np.random.default_rng(seed)
    classes = classes if MODELS[name].__sklearn_tags__().classifier_tags.multi_class else 2
    y = rng.permutation(np.arange(count) % classes)
    return rng.poisson(rng.uniform(1.5, 4.5, (classes, width))[y]).astype(float), y


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)
