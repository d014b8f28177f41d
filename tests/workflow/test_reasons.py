import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx


def total(frame):
    return frame.select(pl.sum_horizontal("^contribution.*$", "baseline")).to_series()


@pytest.mark.parametrize("target", ["left", "plan"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("encoding", ["one-hot", "reference"])
def test_contributions_are_the_columns_distance_from_the_average_row(customers, target, sparse, encoding):
    X = customers.drop("number", target).with_columns(pl.when(pl.int_range(240) % 5 > 0).then("spend"))
    model = make_pipeline(sx.TableEncoder(sparse_output=sparse, encoding=encoding), sx.LogisticRegression())
    scores = model.fit(X, customers[target]).decision_function(X)
    found, best = sx.reasons(model, X, 9), model.classes_.searchsorted(model.predict(X))
    assert found["prediction"].to_list() == model.predict(X).tolist()
    assert_allclose(
        [total(found), found["score"]], [scores if scores.ndim == 1 else scores.max(axis=1)] * 2, atol=1e-12
    )

    encoded = sp.csr_array(model[0].transform(X)).toarray()
    terms = (encoded - encoded.mean(axis=0)) * model[-1].coef_[best if target == "plan" else 0]
    parts = pd.DataFrame(terms.T, [output.source for output in model[0].outputs_]).groupby(level=0).sum().T
    order = np.argsort(-parts.to_numpy() * (1 if target == "plan" else 2 * best[:, None] - 1))
    assert_allclose(found.select(r"^contribution_\d$"), np.take_along_axis(parts.to_numpy(), order, 1), atol=1e-4)
    assert found["reason_1"].to_list() == parts.columns[order[:, 0]].tolist()


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    "formula", ["spend * plan", "cut(spend, 3) + bs(noise, df=4):plan", "I(spend > 50) + exp(noise)"]
)
def test_a_formulas_baseline_is_the_average_score(customers, formula, scale):
    weights = 1 + np.arange(240) % 3
    encoder = sx.TableEncoder(formula=formula, scale=scale).fit(customers, sample_weight=weights)
    model = make_pipeline(encoder, sx.LogisticRegression().fit(encoder.transform(customers), customers["left"]))
    found = sx.reasons(model, customers)
    assert_allclose(found["baseline"], np.average(model.decision_function(customers), weights=weights))


def test_sparse_rows_are_explained_by_the_values_that_they_have():
    X = sp.random_array((80, 30), density=0.06, format="csr", rng=0)
    model = sx.RidgeClassifier().fit(X, np.arange(80) % 2)
    found = sx.reasons(model, X, 2)
    assert_allclose(total(found), model.decision_function(X), atol=1e-12)
    assert found["reason_2"].is_null().to_list() == (np.diff(X.indptr) < 2).tolist()
    pushes = np.where(X.toarray() > 0, X.toarray() * model.coef_ * (2 * model.predict(X)[:, None] - 1), -np.inf)
    assert found["reason_1"].to_list() == [f"x{row.argmax()}" if row.max() > -np.inf else None for row in pushes]


def test_a_pandas_frame_gives_one_with_its_index(customers):
    X = customers["spend", "noise"].to_pandas().set_axis(np.arange(240) + 7)
    model = make_pipeline(StandardScaler(), sx.LinearDiscriminantAnalysis()).fit(X, customers["left"])
    found = sx.reasons(model, X, 1)
    assert found.index.equals(X.index)
    assert_allclose(found.score, model.decision_function(X))


def test_the_command_scores_the_positive_class_with_its_offset(run):
    run("fit t.csv --target left --positive no --offset noise --cutoff 0.8 --out m")
    found = pl.read_csv(io.StringIO(run("predict m t.csv --proba --reasons 2").stdout))
    assert_allclose(total(found), np.log(found["probability_no"] / found["probability_yes"]))
    assert set(found["reason_1"]) == {"spend", "plan", "noise"}
    towards = np.where(found["prediction"] == "no", 1, -1)
    assert (towards * (found["contribution_1"] - found["contribution_2"]).to_numpy() >= 0).all()
    assert run("predict m - --reasons 1", stdin="spend,plan,noise\n").stdout.startswith("prediction,reason_1,")


@pytest.mark.parametrize(("name", "estimator"), [("svm", "SVC"), ("naive-bayes", "NaiveBayes")])
def test_other_models_refuse_by_name(run, name, estimator):
    run(f"fit t.csv --target left --model {name} --out m")
    assert f"{estimator} has no score that is a sum" in run("predict m t.csv --reasons 2", 2).stderr
