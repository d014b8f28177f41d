"""A formula gives the model that statsmodels gives, and survives a model file and ONNX."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from sklearn.pipeline import make_pipeline

import separatrix as sx
from separatrix._store.container import read_verified, unpack, write_container

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": rng.uniform(20, 70, 600),
        "net pay": rng.lognormal(7, 1, 600),
        "smokes": rng.integers(0, 2, 600),
        "town": rng.choice(["north", "south", "west"], 600, p=[0.2, 0.5, 0.3]),
        "arm": rng.integers(1, 4, 600),
    }
)
ILL = (rng.random(600) < 1 / (1 + np.exp(2 - 0.04 * TABLE.age))).astype(int).to_numpy()


def fitted(formula, table=TABLE, **weights):
    encoder = sx.TableEncoder(formula=formula)
    X = encoder.fit_transform(table, **weights)
    return make_pipeline(encoder, sx.LogisticRegression(C=np.inf, tol=1e-12).fit(X, ILL, **weights))


def names(formula, table=TABLE):
    return sx.TableEncoder(formula=formula).fit(table).get_feature_names_out().tolist()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("ill ~ bs(age, df=5) + smokes * town", None),
        ("town:C(arm) + age", None),
        ("town / age + bs(age, knots=[35, 50], degree=2):smokes", None),
        ("cr(age, df=4) + np.log(Q('net pay'))", "cr(age, df=3, constraints='center') + np.log(Q('net pay'))"),
        ("poly(age, 3) + log10(`net pay`)", "age + I(age**2) + I(age**3) + np.log(Q('net pay'))"),
        ("scale(age) + I(age^2 / 100) + I(age >= 50)", "age + I(age**2) + I(age >= 50)"),
        ("cut(age, c(0, 30, 50, 120)) * I(town != 'WEST')", "pd.cut(age, [0, 30, 50, 120]) * I(town != 'west')"),
        ("I((age - 50)^2) + I(`net pay`^(1/2))", "I((age - 50)**2) + np.sqrt(Q('net pay'))"),
        (
            "(as.factor(arm) + smokes)^2 + square(clip(age, 30, 60))",
            "C(arm) * smokes + np.square(np.clip(age, 30, 60))",
        ),
        ("I((age > 60) | (age < 40) & (town == 'west'))", None),
        ("relevel(factor(arm), ref='2')", "C(arm)"),
        (". - arm", "age + Q('net pay') + smokes + town"),
    ],
)
def test_it_fits_saves_and_exports_the_model_that_statsmodels_fits(ours, theirs, tmp_path):
    peer = smf.logit(f"ill ~ {theirs}" if theirs else "ill ~ " + ours.removeprefix("ill ~"), TABLE.assign(ill=ILL))
    sx.save(fitted(ours), tmp_path / "m.model")
    model = sx.load(tmp_path / "m.model")
    assert model[-1].n_features_in_ == peer.exog.shape[1] - 1
    assert_allclose(model.predict_proba(TABLE[:7])[:, 1], peer.fit(disp=0).predict()[:7], atol=1e-6)

    new = TABLE.assign(age=np.linspace(10, 90, 600))
    new.loc[0, ["age", "town"]] = np.nan, "east"
    session = InferenceSession(sx.to_onnx(model).SerializeToString())
    inputs = {one.name: new[[one.name]].astype(str if "string" in one.type else float) for one in session.get_inputs()}
    (chances,) = session.run(["probabilities"], {name: cells.to_numpy() for name, cells in inputs.items()})
    assert_allclose(chances, model.predict_proba(new), atol=1e-9)


def test_coefficients_lead_back_to_the_tables_units_and_the_chosen_reference():
    model = fitted("age * C(town, ref='north') + bs(Q('net pay'), df=3)")
    peer = smf.logit("ill ~ age * town + bs(Q('net pay'), df=3)", TABLE.assign(ill=ILL)).fit(disp=0).params
    found = {one.name: coef / one.scale for one, coef in zip(model[0].outputs_, model[1].coef_[0], strict=True)}
    assert found["age:town=west"] == pytest.approx(peer["age:town[T.west]"], rel=1e-4)
    assert found["town=south"] == pytest.approx(peer["town[T.south]"], rel=1e-4)
    assert found["bs(Q('net pay'), df=3)[2]"] == pytest.approx(peer["bs(Q('net pay'), df=3)[1]"], rel=1e-4)
    last = model[0].outputs_[-1]
    assert (last.term, last.sources) == ("age:C(town, ref='north')", ("age", "town"))
    assert model[0].left_out_ == dict.fromkeys(["smokes", "arm"], "not in the formula")


def test_names_of_outputs():
    assert names("town + qcut(arm, 2)") == ["town=north", "town=west", "arm > 2"]
    assert names("C(town, Treatment('west'))") == ["town=north", "town=south"]
    assert names("age", TABLE.assign(age=TABLE.age.where(TABLE.age < 60))) == ["age", "age is missing"]
    assert names("3 ~ .", TABLE.iloc[:, :3].set_axis(["1", "2", "3"], axis=1)) == ["1", "2"]
    never_together = TABLE[(TABLE.town != "west") | (TABLE.smokes == 0)]
    assert names("town * smokes", never_together)[-1] == "town=north:smokes"


def test_a_product_that_training_never_met_disturbs_no_other():
    table = TABLE[(TABLE.town != "west") | (TABLE.age < 35)]
    encoder = sx.TableEncoder(formula="town:bs(age, knots=[40, 55], degree=1)")
    dense = encoder.fit_transform(table)
    assert dense.shape[1] == 7
    assert_allclose(dense, encoder.set_params(sparse_output=True).fit_transform(table).toarray())
    assert dense.any(axis=0).all()


def test_natural_splines_are_straight_beyond_the_data_and_polynomials_orthonormal():
    outside = pd.DataFrame({"age": [-50.0, -20, 10, 80, 110, 140]})
    X = sx.TableEncoder(formula="ns(age, df=3)").fit(TABLE).transform(outside)
    assert_allclose(np.diff(X.reshape(2, 3, 3), 2, axis=1), 0, atol=1e-9)
    X = sx.TableEncoder(formula="poly(age, 4)", scale=False).fit_transform(TABLE.assign(age=TABLE.age + 1e6))
    assert_allclose(X.T @ X, np.eye(4), atol=1e-9)


def test_a_whole_weight_is_a_repeated_row():
    weights = np.arange(600) % 3
    encoder = sx.TableEncoder(formula="bs(age, df=5) * town + poly(`net pay`, 2) + qcut(age, 3) + scale(arm)")
    weighted = encoder.fit(TABLE, sample_weight=weights).transform(TABLE)
    assert_allclose(weighted, encoder.fit(TABLE.loc[TABLE.index.repeat(weights)]).transform(TABLE), atol=1e-9)
    assert_allclose(
        encoder.set_params(sparse_output=True).fit(TABLE, sample_weight=weights).transform(TABLE).toarray(), weighted
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("print(age)", "'print' is not allowed here"),
        ("I(age.mean())", "is not allowed here"),
        ("I([x for x in age][0])", "There is no column 'x'"),
        ("log(bs(age))", "'bs' is not allowed here"),
        ("age + height", "no column 'height'"),
        ("log(town)", "'town' holds categories"),
        ("log(smokes)", r"Row \d+ of column 'smokes' holds '0.0', .* 'log\(smokes\)' is a finite number"),
        ("C(town, ref='east')", "no level 'east'"),
        ("bs(smokes, df=6)", "knots .* must differ"),
        ("bs(age, dof=4)", "bs takes x, df, knots"),
        ("age - 1", "cannot remove the intercept"),
        ("age + (1 | town)", "formula"),
        ("age +* town", "cannot be read"),
        ("y ~ 1", "No column is left"),
        ("log(y) ~ age", "one column of labels"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        sx.TableEncoder(formula=formula).fit(TABLE)


def test_a_model_file_can_name_no_other_function(tmp_path):
    path = tmp_path / "m.model"
    sx.save(fitted("log(age)"), path)
    with path.open("rb") as file:
        content, arrays, _ = unpack(read_verified(file))
    with path.open("wb") as file:
        write_container(file, json.loads(json.dumps(content).replace('"log"', '"load"')), arrays)
    with pytest.raises(ValueError, match="cannot apply 'load'"):
        sx.load(path)
