import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from linear.oracles import estimator, table
from sklearn.model_selection import cross_val_score

import separatrix as sx


@pytest.mark.parametrize(("l1_ratio", "power"), [(0, 0.5), (1, 1)])
@pytest.mark.parametrize(("loss", "n_classes"), [("logistic", 2), ("softmax", 3), ("probit", 2)])
def test_a_weight_equals_shrinking_the_column(loss, n_classes, l1_ratio, power):
    X, y = table(0, 3000, 5, n_classes, noise=4)
    weights = np.array([0.01, 0.5, 1, 20, 300])
    weighted = estimator(loss, l1_ratio, C=0.1, penalty_weights=weights).fit(X, y).certificate_
    shrunk = estimator(loss, l1_ratio, C=0.1, tol=1e-11).fit(X / weights**power, y).certificate_
    assert weighted.dual <= shrunk.primal
    assert weighted.primal == pytest.approx(shrunk.primal, rel=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(3000, 5, 2), (400, 5, 3), (60, 900, 2)])
def test_the_bound_with_unpenalised_columns_holds_wherever_it_stops(shape, l1_ratio):
    X, y = table(0, *shape, noise=5)
    X[:, 0] = 50 + 10 * X[:, 0]
    weights = np.where(np.arange(shape[1]) < 2, 0.0, 1.0)
    settings = {"C": 0.05, "l1_ratio": l1_ratio}
    # A slight penalty gives a point of the same problem that owes nothing to the handling of zeros.
    best = sx.LogisticRegression(penalty_weights=weights + 1e-9, tol=1e-9, **settings).fit(X, y).certificate_.primal
    for max_iter in (1, 3, -1):
        proof = sx.LogisticRegression(penalty_weights=weights, max_iter=max_iter, **settings).fit(X, y).certificate_
        assert proof.dual <= best
    assert proof.converged
    assert proof.primal == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_strong_lasso_leaves_maximum_likelihood_in_the_unpenalised_columns(convert):
    X, y = table(0, 300, 6, noise=3)
    model = sx.LogisticRegression(C=1e-4, l1_ratio=1, penalty_weights=[0, 0, 1, 1, 1, 1]).fit(convert(X), y)
    expected = sm.Logit(y, sm.add_constant(X[:, :2])).fit(disp=0).params
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), np.append(expected, np.zeros(4)), atol=1e-7)


def test_an_unpenalised_column_that_separates_is_named():
    X, y = table(0, 200, noise=3)
    X = pd.DataFrame(X, columns=["age", "dose", "weight"]).assign(leak=(y == 1) & (np.arange(200) < 9))
    sx.LogisticRegression(penalty_weights={"age": 0}).fit(X, y)
    with pytest.raises(ValueError, match=r"separated by column 'leak'.*penalty weight"):
        sx.LogisticRegression(penalty_weights={"age": 0, "leak": 0}).fit(X, y)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "3 columns"), ([1, -1, 1], "negative"), ([1, np.nan, 1], "NaN"), ({"agee": 0}, "no such column")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        sx.LogisticRegression(penalty_weights=weights).fit(*table(0))


def test_a_search_uses_them_in_every_fold_and_a_file_keeps_them(tmp_path):
    X, y = table(0, 120, 4, noise=3)
    X = pd.DataFrame(X, columns=list("abcd"))
    settings = {"penalty_weights": {"a": 0, "c": 3}}
    search = sx.LogisticRegressionCV(Cs=[0.01], l1_ratios=[1], cv=3, scoring="neg_log_loss", **settings).fit(X, y)
    plain = sx.LogisticRegression(C=0.01, l1_ratio=1, **settings)
    np.testing.assert_allclose(search.scores_.ravel(), cross_val_score(plain, X, y, cv=3, scoring="neg_log_loss"))
    sx.save(search, tmp_path / "lasso.model")
    loaded = sx.load(tmp_path / "lasso.model")
    assert loaded.penalty_weights == settings["penalty_weights"]
    np.testing.assert_allclose(loaded.coef_, plain.fit(X, y).coef_, atol=1e-8)
    assert loaded.summary(X, y) is not None
