import json

import numpy as np
import polars as pl
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from statsmodels.stats.proportion import proportion_confint

import separatrix as sx
from separatrix._workflow import prediction


def problem(n_classes, n=300):
    """Rounded, so that scores tie."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n)
    X = (rng.normal(size=(n, 2)) + 0.7 * y[:, None]).round()
    return sx.LogisticRegression(C=0.01).fit(X[: n // 2], y[: n // 2]), X, y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_are_scikit_learns(n_classes, weighted):
    model, X, y = problem(n_classes)
    weights = {"sample_weight": np.random.default_rng(1).random(300) if weighted else None}
    found, chances = sx.evaluate(model, X, y, **weights), model.predict_proba(X)
    scores = chances[:, 1] if n_classes == 2 else chances
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr", **weights))
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y, scores, **weights))
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, scores, **weights))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, chances, **weights))
    expected = metrics.precision_recall_fscore_support(y, model.predict(X), zero_division=np.nan, **weights)[:3]
    ours = np.array([[one[key] for one in found.per_class] for key in ("precision", "recall", "f1")], float)
    assert_allclose(ours, expected)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False)) == dict(found)


@pytest.mark.parametrize("positive", [0, 1])
def test_the_figures_of_an_event(positive):
    model, X, y = problem(2)
    found = sx.evaluate(model, X, y, positive=positive, costs={"miss": 4})
    is_event, risk, flagged = y == positive, model.predict_proba(X)[:, positive], model.predict(X) == positive
    assert found.ks == pytest.approx(scipy.stats.ks_2samp(risk[is_event], risk[~is_event]).statistic)
    assert found.expected_cost == pytest.approx(np.mean(4 * (is_event & ~flagged) + (flagged & ~is_event)))
    log_odds = np.log(risk / (1 - risk))
    slope = sm.Logit(is_event, sm.add_constant(log_odds)).fit(disp=0).params[1]
    (intercept,) = sm.GLM(is_event, np.ones(300), sm.families.Binomial(), offset=log_odds).fit().params
    assert_allclose([found.calibration_slope, found.calibration_intercept], [slope, intercept], atol=1e-4)


def test_lift_by_decile():
    model, X, y = problem(2)
    X = X + np.random.default_rng(0).normal(0, 0.1, X.shape)
    rates = y[np.argsort(-model.decision_function(X))].reshape(10, 30).mean(axis=1)
    lift = pl.DataFrame(sx.evaluate(model, X, y).lift)
    assert_allclose(
        lift["rate", "lift", "captured"].to_numpy().T,
        [rates, rates / y.mean(), rates.cumsum() / rates.sum()],
        atol=1e-12,
    )
    assert_allclose([one["lift"] for one in sx.evaluate(model, 0 * X, y).lift], 1)


def test_the_intervals_are_wilsons_and_delongs():
    model, X, y = problem(2)
    found, scores = sx.evaluate(model, X, y), model.decision_function(X)
    assert_allclose(found.intervals["accuracy"], proportion_confint(round(300 * found.accuracy), 300, method="wilson"))
    wins = (np.sign(scores[y == 1][:, None] - scores[y == 0]) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis).var() / wins.shape[1 - axis] for axis in (0, 1)))
    ends = scipy.special.logit(found.auc) + np.array([-1, 1]) * 1.959964 * error / (found.auc * (1 - found.auc))
    assert_allclose(found.intervals["auc"], scipy.special.expit(ends), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_copies_within_a_group_add_no_certainty(n_classes):
    model, X, y = problem(n_classes)
    rows = np.arange(300).repeat(9)
    once = sx.evaluate(model, X, y).intervals
    grouped, copied = (sx.evaluate(model, X[rows], y[rows], groups=groups).intervals for groups in (rows, None))
    counted = sx.evaluate(model, X, y, sample_weight=np.full(300, 9)).intervals
    sampled = sx.evaluate(model, X, y, sample_weight=np.full(300, 9), weights="sampling").intervals
    for key in ("accuracy", "auc"):
        assert_allclose(grouped[key], once[key], atol=1e-3)
        assert_allclose(sampled[key], once[key])
        assert_allclose(counted[key], copied[key])


def test_perfect_and_one_class_tables_have_what_figures_they_can():
    model = problem(2)[0]
    X, y = np.array([[-9.0, -9], [-8, -8], [8, 8], [9, 9]]), np.array([0, 0, 1, 1])
    perfect, alike = sx.evaluate(model, X, y), sx.evaluate(model, X[:2], y[:2], groups=[7, 7])
    assert (perfect.auc, perfect.calibration_slope) == (1, None)
    assert perfect.intervals["auc"][0] < 0.5
    assert (alike.accuracy, alike.auc, alike.lift, alike.intervals) == (1, None, None, {"accuracy": None, "auc": None})
    assert "Accuracy" in str(alike)


def test_many_classes_show_their_commonest_confusions():
    y = np.arange(600) % 30
    X = np.random.default_rng(0).normal(0, 0.01, (600, 1)) + y[:, None]
    model = sx.GaussianNB().fit(X, y)
    X[(y == 4) | (np.arange(600) == 9)] += 1
    found = sx.evaluate(model, X, y)
    assert [tuple(one.values()) for one in found.confusions] == [(4, 5, 20, 1), (9, 10, 1, 0.05)]
    assert "Commonest confusions" in str(found)


def test_the_column_that_moved_is_found(customers):
    model = make_pipeline(sx.TableEncoder(), sx.LogisticRegression()).fit(customers.drop("left"), customers["left"])
    found = sx.evaluate(model, customers.with_columns(pl.col("plan").replace("basic", "gold")), "left")
    shares = customers["plan"].value_counts(normalize=True)
    basic, gold = (shares.filter(plan=plan)["proportion"].item() for plan in ("basic", "gold"))
    expected = (basic - 1e-4) * np.log(basic / 1e-4) + basic * np.log((basic + gold) / gold)
    assert [(one["column"], one["psi"]) for one in found.drift[:1]] == [("plan", pytest.approx(expected, rel=1e-3))]
    assert found.drift[1]["psi"] < 1e-6
    assert "moved since training: 'plan'." in str(found)


def test_scikit_learns_own_steps_and_searches_are_evaluated():
    texts = ["good film", "good plot", "bad film", "bad bad plot", "dull film", "so dull", "good but dull", "bad"] * 2
    y = ["up", "up", "down", "down", "flat", "flat", "up", "flat"] * 2
    pipeline = make_pipeline(CountVectorizer(), OneVsRestClassifier(sx.RidgeClassifier()))
    search = GridSearchCV(pipeline, {"countvectorizer__binary": [False, True]}, cv=2).fit(texts, y)
    assert sx.evaluate(search, texts, y).confusion == metrics.confusion_matrix(y, search.predict(texts)).tolist()


def test_an_offset_from_python_follows_its_rows(monkeypatch):
    monkeypatch.setattr(prediction, "BATCH_CELLS", 100)
    _, X, y = problem(2)
    model = sx.LogisticRegression().fit(X[:, :1], y, offset=X[:, 1])
    expected = metrics.log_loss(y, model.predict_proba(X[:, :1], offset=X[:, 1]))
    assert sx.evaluate(model, X[:, :1], y, offset=X[:, 1]).log_loss == pytest.approx(expected)


def test_a_table_without_the_weights_says_so(run, customers):
    customers.with_columns(w=2).write_csv("w.csv")
    run("fit w.csv --target left --weight w --out m")
    assert "no column 'w', so its rows count equally" in run("evaluate m t.csv").stderr
    assert "no column 'w'" in run("evaluate m t.csv --weight w", 2).stderr
    assert "is an input" in run("evaluate m t.csv --report m", 2).stderr
