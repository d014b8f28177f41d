import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import hinge_loss, make_scorer, matthews_corrcoef
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from svm.forcing import force

from separatrix import SVC, SVCCV

CS, GAMMAS = [10.0, 0.3, 100.0], [0.02, 0.4]
HINGE = make_scorer(hinge_loss, greater_is_better=False, response_method="decision_function")


def assert_agrees(X, y, *, gammas=GAMMAS, cv=3, scoring=None, peer=sklearn.svm.SVC, fit=None, **parameters):
    parameters, fit = {"tol": 1e-7} | parameters, fit or {}
    ours = SVCCV(Cs=CS, gammas=gammas or 5, cv=cv, scoring=scoring, **parameters).fit(X, y, **fit)
    grid = {"C": CS, "gamma": gammas} if gammas else {"C": CS}
    theirs = GridSearchCV(peer(**parameters), grid, cv=cv, scoring=scoring).fit(X, y, **fit)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, values in theirs.cv_results_.items():
        if key.endswith("_test_score") and not key.startswith("rank"):
            assert_allclose(ours.cv_results_[key], values, atol=3e-4, err_msg=key)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=3e-4)
    assert theirs.cv_results_["mean_test_score"][ours.best_index_] == pytest.approx(theirs.best_score_, abs=3e-4)
    return ours, theirs


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "scoring", [None, "balanced_accuracy", "f1_macro", HINGE, make_scorer(matthews_corrcoef)], ids=str
)
def test_scores_are_those_of_a_grid_search_over_libsvm(draw, n_classes, scoring):
    assert_agrees(*draw(n_classes), scoring=scoring)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"gammas": ["scale", "auto", 0.1]},
        {"class_weight": "balanced"},
        {"class_weight": {"d": 3.0}},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
        {"kernel": "linear", "gammas": None},
        {"cache_size": 0.05},
        {"cv": ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0)},
        {"cv": TimeSeriesSplit(3)},
        {"cv": GroupKFold(3), "fit": {"groups": np.arange(240) % 7}},
        {"fit": {"sample_weight": np.arange(240) % 3 + 0.5}},
        {"cv": [(np.random.default_rng(0).integers(200, size=200), np.arange(150, 240))]},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_option_agrees_with_a_grid_search(draw, n_classes, options):
    assert_agrees(*draw(n_classes), scoring=HINGE, **options)


def test_pairs_too_large_to_store_give_the_same_scores(draw, monkeypatch):
    X, y = draw(2)
    stored = SVCCV(Cs=CS, gammas=GAMMAS, tol=1e-7, scoring=HINGE).fit(X, y).cv_results_
    force(monkeypatch, batched=False)
    streamed = SVCCV(Cs=CS, gammas=GAMMAS, tol=1e-7, scoring=HINGE).fit(X, y).cv_results_
    assert_allclose(streamed["split3_test_score"], stored["split3_test_score"], atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_path_may_end_in_a_huge_C_or_the_hard_margin(draw, n_classes):
    X, y = (part[:100] for part in draw(n_classes))
    grid = {"C": [1.0, 1e7, np.inf], "gamma": [0.01]}
    ours = SVCCV(Cs=grid["C"], gammas=grid["gamma"], scoring=HINGE).fit(X, y)
    theirs = GridSearchCV(SVC(), grid, scoring=HINGE).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=0.01)


def test_ties_are_broken_as_asked(draw):
    assert_agrees(*draw(4), break_ties=True)


def test_larger_problems_agree_at_the_default_tolerance(draw):
    X, y = draw(3, 1500)
    ours = SVCCV(Cs=CS, gammas=GAMMAS, cv=3, scoring=HINGE).fit(sp.csr_array(X), y)
    theirs = GridSearchCV(sklearn.svm.SVC(), {"C": CS, "gamma": GAMMAS}, cv=3, scoring=HINGE).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=3e-3)


def test_kernels_of_the_user_give_the_scores_of_the_built_in_one(draw):
    X, y = draw(3)
    built_in = SVCCV(Cs=CS, gammas=[1 / 6], tol=1e-7, scoring=HINGE).fit(X, y).cv_results_["mean_test_score"]
    for kernel, rows in [("precomputed", rbf_kernel(X)), (rbf_kernel, X), (rbf_kernel, list(X))]:
        model = SVCCV(Cs=CS, kernel=kernel, tol=1e-7, scoring=HINGE).fit(rows, y)
        assert_allclose(model.cv_results_["mean_test_score"], built_in, atol=1e-5)
        assert model.best_params_.keys() == {"C"}


def test_a_function_of_the_user_gets_real_models(draw):
    def scoring(model, X, y):
        return model.score(X, y) + model.margin_

    assert_agrees(*draw(2), scoring=scoring, peer=SVC)


def test_candidates_are_calibrated_only_for_a_score_that_reads_probabilities(draw):
    X, y = draw(3)
    assert_agrees(X, y, scoring="neg_log_loss", probability=True, peer=SVC)
    calibrated, plain = (SVCCV(Cs=CS, gammas=GAMMAS, probability=p).fit(X, y) for p in (True, False))
    assert_array_equal(calibrated.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)
    with pytest.raises(ValueError, match="probability=True"):
        SVCCV(scoring="neg_log_loss").fit(X, y)


def test_a_fold_may_lack_a_class(draw):
    X, y = draw(3, 60)
    y[0], y[1] = "A", "z"
    assert_agrees(X, y, cv=LeaveOneOut(), gammas=[0.1])


def test_the_chosen_model_is_the_plain_one(draw):
    X, y = draw(3)
    model = SVCCV().fit(X, y)
    plain = SVC(**model.best_params_).fit(X, y)
    assert model.best_estimator_.get_params() == plain.get_params()
    assert (model.C_, model.gamma_) == (plain.C, plain.gamma)
    assert_array_equal(model.decision_function(X), plain.decision_function(X))
    assert_array_equal(model.best_estimator_.predict(X), plain.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_default_grid_follows_the_units_and_ignores_the_origin(draw, kernel, form):
    X, y = draw(2)
    model = SVCCV(kernel=kernel, tol=1e-7, scoring=HINGE)
    before = model.fit(X, y).cv_results_["mean_test_score"]
    after = model.fit(form(1000 * X + 1e4 * np.arange(6)), y).cv_results_["mean_test_score"]
    assert len(before) == 25
    assert_allclose(after, before, atol=1e-5)
