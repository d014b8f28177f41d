import numpy as np
import pytest
import sklearn
from sklearn import metrics
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GroupKFold, KFold, cross_validate

import separatrix as sx

rng = np.random.default_rng(0)
NUMBERS = np.arange(90) % 3
X = rng.normal(size=(90, 3)) + NUMBERS[:, None]
WEIGHTS, GROUPS = rng.random(90), np.arange(90) // 6

SEARCHES = {
    "logistic": lambda **more: sx.LogisticRegressionCV(Cs=[0.1, 1], **more),
    "linear-svm": lambda **more: sx.LinearSVCCV(Cs=[0.1, 1], **more),
    "svm": lambda **more: sx.SVCCV(Cs=[1], gammas=[0.3], **more),
    "least-squares": lambda **more: sx.RidgeClassifierCV([1, 10], **{"cv": 3} | more),
}


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("scoring", ["f1", "average_precision", "roc_auc", metrics.make_scorer(metrics.recall_score)])
def test_text_labels_score_as_zero_and_one(name, scoring):
    y = (NUMBERS == 2).astype(int)
    words = np.array(["no", "yes"])[y]
    by_number, by_word = (SEARCHES[name](scoring=scoring).fit(X, labels) for labels in (y, words))
    assert by_word.best_score_ == pytest.approx(by_number.best_score_)
    if name != "least-squares":  # Its `score` is always accuracy, as scikit-learn's is.
        assert by_word.score(X, words) == pytest.approx(metrics.get_scorer(scoring)(by_number, X, y))


@pytest.mark.parametrize(
    ("scoring", "oracle"),
    [
        ("d2_log_loss_score", lambda y, p: metrics.d2_log_loss_score(y, p, labels=[0, 1, 2])),
        ("top_k_accuracy", lambda y, p: metrics.top_k_accuracy_score(y, p, labels=[0, 1, 2])),
        ("roc_auc_ovr", lambda y, p: np.mean([metrics.roc_auc_score(y == k, p[:, k]) for k in (0, 2)])),
        ("roc_auc_ovo", lambda y, p: metrics.roc_auc_score(y == 2, p[:, 2] / (p[:, 0] + p[:, 2]))),
    ],
)
def test_a_fold_that_lacks_a_class_is_scored_on_those_it_has(scoring, oracle):
    test = np.flatnonzero(NUMBERS != 1)[:30]
    train = np.setdiff1d(np.arange(90), test)
    search = sx.LogisticRegressionCV(Cs=[1], cv=[(train, test)], scoring=scoring).fit(X, NUMBERS)
    chances = sx.LogisticRegression().fit(X[train], NUMBERS[train]).predict_proba(X[test])
    assert search.best_score_ == pytest.approx(oracle(NUMBERS[test], chances), rel=1e-3)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("scoring", ["top_k_accuracy", "roc_auc", "f1_macro"])
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_of_one_row_spoils_no_score(name, scoring):
    y = np.array(["a", "b", "c", "d"])[np.append(NUMBERS[:-1], 3)]
    assert 0.3 < SEARCHES[name](scoring=scoring).fit(X, y).best_score_ <= 1


def test_a_lasso_on_a_rare_class_is_not_empty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = X[:, 0] + rng.logistic(size=600) > 3.4
    model = sx.LogisticRegressionCV(l1_ratios=[1]).fit(X, y)
    assert model.coef_[0, 0] > 0.4
    assert model.score(X, y) == np.mean(model.predict(X) == y)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("cv", [GroupKFold(2), 2])
def test_groups_are_routed(routing, name, cv):
    outer = {"cv": GroupKFold(2), "params": {"groups": GROUPS}, "return_estimator": True, "return_indices": True}
    found = cross_validate(SEARCHES[name](cv=cv), X, NUMBERS, error_score="raise", **outer)
    rows = found["indices"]["train"][0]
    with sklearn.config_context(enable_metadata_routing=False):
        direct = SEARCHES[name](cv=cv).fit(X[rows], NUMBERS[rows], groups=GROUPS[rows])
    assert found["estimator"][0].best_score_ == direct.best_score_


@pytest.mark.parametrize("name", SEARCHES)
def test_a_scorer_gets_the_weights_that_it_asks_for(routing, name):
    def best_score(request, **params):
        def mean_weight(y_true, y_pred, sample_weight=None):
            return -1 if sample_weight is None else sample_weight.mean()

        scorer = metrics.make_scorer(mean_weight).set_score_request(sample_weight=request)
        return SEARCHES[name](cv=KFold(3), scoring=scorer).fit(X, NUMBERS, sample_weight=WEIGHTS, **params).best_score_

    assert best_score(True) == pytest.approx(WEIGHTS.mean())
    assert best_score(False) == -1
    assert best_score("amounts", amounts=np.full(90, 7.0)) == 7
    with pytest.raises(UnsetMetadataPassedError):
        best_score(None)


def test_other_arguments_need_routing():
    with pytest.raises(TypeError, match="got amounts"):
        sx.LogisticRegressionCV().fit(X, NUMBERS, amounts=WEIGHTS)
