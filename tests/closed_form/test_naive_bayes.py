import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn import naive_bayes as peer

import separatrix as sx
from separatrix import Family, NaiveBayes


class Geometric(Family):
    def __repr__(self):
        return "Geometric()"

    support = "whole numbers from 0"

    def contains(self, x):
        return (x >= 0) & (x % 1 == 0)

    def fit(self, mean):
        return {"p": 1 / (1 + mean)}

    def natural(self, p):
        return [np.log1p(-p)]

    def log_normaliser(self, p):
        return np.log(p)


def frequencies(x):
    return stats.rv_discrete(values=(np.arange(3), np.bincount(x.astype(int)) / len(x)))


# The family, where its test values come from, and SciPy's maximum-likelihood fit.
COLUMNS = [
    ("gaussian", stats.norm(3), lambda x: stats.norm(*stats.norm.fit(x))),
    ("bernoulli", stats.bernoulli(0.4), lambda x: stats.bernoulli(x.mean())),
    ("categorical", stats.randint(0, 3), frequencies),
    ("poisson", stats.poisson(3), lambda x: stats.poisson(x.mean())),
    ("exponential", stats.expon(), lambda x: stats.expon(scale=x.mean())),
    ("gamma", stats.gamma(0.7), lambda x: stats.gamma(*stats.gamma.fit(x, floc=0))),
    ("log-normal", stats.lognorm(1), lambda x: stats.lognorm(*stats.lognorm.fit(x, floc=0))),
    (Geometric(), stats.poisson(2), lambda x: stats.geom(1 / (1 + x.mean()), loc=-1)),
]


@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_posterior_is_bayes_rule_and_a_missing_value_drops_its_term(missing):
    rng = np.random.default_rng(0)
    X = np.column_stack([source.rvs(200, random_state=rng) for _, source, _ in COLUMNS])
    X[rng.random(X.shape) < missing], y = np.nan, rng.integers(3, size=200)
    joint = np.log(np.bincount(y) / len(y)) + np.zeros((200, 1))
    for k, j in np.ndindex(3, len(COLUMNS)):
        known = ~np.isnan(X[:, j])
        fitted = COLUMNS[j][2](X[known & (y == k), j])
        joint[known, k] += (fitted.logpmf if hasattr(getattr(fitted, "dist", fitted), "pmf") else fitted.logpdf)(
            X[known, j]
        )
    model = NaiveBayes([family for family, *_ in COLUMNS], alpha=0, var_smoothing=0).fit(X, y)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-9)
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1))


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", [sx.MultinomialNB(alpha=0), NaiveBayes("multinomial", alpha=0)], ids=repr)
def test_multinomial_density(model, store):
    X, y = np.random.default_rng(0).poisson(2.0, (60, 4)), np.arange(60) % 2
    halves = [stats.multinomial.pmf(X, X.sum(axis=1), X[y == k].sum(axis=0) / X[y == k].sum()) / 2 for k in (0, 1)]
    assert_allclose(model.fit(store(X), y).score_samples(store(X)), np.log(sum(halves)))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("GaussianNB", {"var_smoothing": 0, "priors": [0.2, 0.3, 0.5]}),
        ("BernoulliNB", {"binarize": 1, "alpha": 0.3}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 11), "fit_prior": False}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True}),
        ("CategoricalNB", {"min_categories": 6, "class_prior": [0.2, 0.3, 0.5]}),
    ],
)
def test_the_named_models_are_those_of_scikit_learn(name, parameters, blobs):
    X, y = blobs(d=11)
    X, weights = np.abs(X).round(), np.linspace(0.5, 2, len(y))
    ours, theirs = (getattr(library, name)(**parameters).fit(X, y, weights) for library in (sx, peer))
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-10)
    for attribute in (name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")):
        expected, found = getattr(theirs, attribute), getattr(ours, attribute)
        assert_allclose(*(np.hstack(a) if isinstance(a, list) else a for a in (found, expected)), atol=1e-10)


def test_without_smoothing_impossible_rows_give_no_nan():
    X = [[1, 0, 1], [1, 1, 0], [1, 0, 0], [1, 1, 1], [0, 1, 0], [1, 1, 0], [1, 0, 0]]
    for model in (sx.BernoulliNB(alpha=0), NaiveBayes("bernoulli", alpha=0), sx.CategoricalNB(alpha=0)):
        found = model.fit(X, [0, 0, 0, 0, 1, 1, 1]).predict_proba([[1, 1, 0], [1, 0, 1], [0, 0, 0], [0, 0, 1]])
        assert_allclose(found[:, 0], [3 / 7, 1, 0, 4 / 7])


TABLE = {
    "colour": ["red", "blue", None, "red", "green", "blue", "red", "blue"],
    "size": [1.0, 2.5, 0.5, None, 3.0, 2.0, 1.5, 2.2],
    "visits": [0, 3, 1, 0, 4, None, 1, 2],
    "member": [True, False, True, None, False, False, True, True],
}
LABELS = ["no", "yes", "no", "no", "yes", "yes", "no", "yes"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda table: pd.DataFrame(table).convert_dtypes()])
def test_a_frame_is_taken_as_it_is(frame):
    model = NaiveBayes({"visits": "poisson"}).fit(frame(TABLE), LABELS)
    assert model.families_ == ["categorical", "gaussian", "poisson", "bernoulli"]
    codes = [[{"red": 0, "blue": 1, "green": 2}.get(colour) for colour in TABLE["colour"]], *[*TABLE.values()][1:]]
    numbers = np.array(codes, float).T
    expected = NaiveBayes({0: "categorical", 2: "poisson", 3: "bernoulli"}).fit(numbers, LABELS).predict_proba(numbers)
    unseen = TABLE | {"colour": [colour or "mauve" for colour in TABLE["colour"]]}
    assert_allclose(model.predict_proba(frame(unseen)), expected)
    assert set(model.sample(50, random_state=0)[0][:, 0]) == {"red", "blue", "green"}


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ({"size": "poisson"}, "whole numbers from 0, but column 'size' holds 2.5"),
        ({"visits": "gamma"}, "above 0, but column 'visits' holds 0"),
        ({"colour": "gaussian"}, "needs numbers in column 'colour'"),
        ({"weight": "gaussian"}, "'weight'"),
        ({"size": "cauchy"}, "not 'cauchy'"),
        (["gaussian"], "4 columns"),
    ],
)
def test_errors_name_the_column(families, message):
    with pytest.raises(ValueError, match=message):
        NaiveBayes(families).fit(pd.DataFrame(TABLE), LABELS)


@pytest.mark.parametrize("family", [family for family, *_ in COLUMNS], ids=str)
def test_a_column_with_no_values_or_only_one_says_nothing(family):
    X = np.column_stack([np.full(8, np.nan), np.ones(8), [np.nan] * 6 + [1, 1]])
    model = NaiveBayes(family, alpha=0).fit(X, [0] * 6 + [1] * 2)
    assert_allclose(model.predict_proba([[1, 1, np.nan]]), [[0.75, 0.25]], atol=1e-5)
    assert np.isfinite(model.predict_proba([[1, 1, 1]])).all()


def test_categorical_numbers_are_checked():
    X, y = np.array([[0, 1], [1, 0], [0, 0], [1, 2]]), [0, 1, 0, 1]
    model = sx.CategoricalNB().fit(X, y)
    assert_allclose(model.predict_proba([[1, 9]]), sx.CategoricalNB().fit(X[:, :1], y).predict_proba([[1]]))
    with pytest.raises(ValueError, match="column 1 holds -1"):
        model.predict([[0, -1]])
    with pytest.raises(ValueError, match=r"column 1.* limit"):
        model.fit(X * [1, 10**12], y)
