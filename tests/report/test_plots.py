from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.discriminant_analysis
import statsmodels.api as sm
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix import plot
from separatrix._workflow.model_names import MODELS

MOONS, IRIS = make_moons(120, noise=0.25, random_state=0), load_iris(return_X_y=True)


@pytest.fixture
def ax():
    return Figure().subplots()


def points(ax):
    return [np.asarray(one.get_offsets()) for one in ax.collections if isinstance(one, PathCollection)]


def lines(ax):
    """The boundary of each class, and then any margin."""
    contours = [one for one in ax.collections if isinstance(one, ContourSet) and not one.filled]
    return [one.get_paths()[0].vertices for one in contours]


def words(ax):
    return " ".join(one.get_text() for one in ax.texts)


def labels(ticks):
    return [tick.get_text() for tick in ticks]


@pytest.mark.parametrize("probability", [False, True])
def test_regions_show_the_boundary_the_margin_and_the_support_vectors(ax, probability):
    X, y = MOONS[0] * [100, 1] + [5000, 0], MOONS[1]
    model, plain = (make_pipeline(StandardScaler(), sx.SVC(probability=p)).fit(X, y) for p in (probability, False))
    assert plot.decision_regions(model, X, y, ax=ax) is ax
    rows, rings = points(ax)
    np.testing.assert_allclose(np.sort(rows, axis=0), np.sort(X, axis=0))
    np.testing.assert_allclose(np.sort(rings, axis=0), np.sort(X[model[-1].support_], axis=0))
    assert abs(model.decision_function(lines(ax)[0])).max() < 0.15
    np.testing.assert_allclose(abs(plain.decision_function(lines(ax)[-1])), 1, atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_slice_of_a_linear_model_is_exact(ax, n_classes):
    X, y = IRIS[0], IRIS[1].clip(3 - n_classes)
    plot.decision_regions(make_pipeline(StandardScaler(), sx.LinearSVC(C=0.01)).fit(X, y), X, y, ax=ax)
    assert "100% of these rows" in words(ax)


def test_named_columns_are_the_axes_in_their_own_units(ax, customers):
    model = make_pipeline(sx.TableEncoder(), sx.SVC()).fit(customers.drop("left"), customers["left"])
    plot.decision_regions(model, customers, customers["left"], columns=["noise", "SPEND"], ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("noise", "spend")
    np.testing.assert_allclose(np.sort(points(ax)[0][:, 1]), customers["spend"].sort())
    with pytest.raises(ValueError, match="They are 'spend', 'noise'"):
        plot.decision_regions(model, customers, customers["left"], columns=["spend", "plan"], ax=ax)


def test_fishers_projection_is_scikit_learns(ax):
    plot.fisher_projection(*IRIS, ax=ax)
    expected = sklearn.discriminant_analysis.LinearDiscriminantAnalysis().fit_transform(*IRIS)
    np.testing.assert_allclose(np.sort(abs(points(ax)[0]), axis=0), np.sort(abs(expected), axis=0), rtol=0.02)
    assert "99%" in ax.get_xlabel()


def test_wide_noise_is_not_drawn_as_separable(ax):
    y = np.arange(90) % 3
    plot.fisher_projection(sp.random_array((90, 5000), density=0.05, rng=0), y, ax=ax)
    assert points(ax)[0].std(axis=0).max() < 2


def test_coefficients_and_intervals_are_those_of_statsmodels_for_one_standard_deviation(ax, customers):
    X, y = customers.drop("left"), customers["left"]
    model = make_pipeline(sx.TableEncoder(encoding="reference"), sx.LogisticRegression(C=np.inf)).fit(X, y)
    plot.coefficients(model, X, y, level=0.9, ax=ax)
    columns = {name: (X[name] / X[name].std(ddof=0)).to_numpy() for name in ("spend", "noise")}
    columns |= {f"plan={level}": (X["plan"] == level).to_numpy() for level in ("plus", "gold")}
    design = np.column_stack([*(columns[name] for name in labels(ax.get_yticklabels())), np.ones(240)])
    expected = sm.Logit((y == "yes").to_numpy(), design).fit(disp=0)
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), expected.params[:4], atol=1e-4)
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], expected.conf_int(0.1)[:4], atol=1e-4
    )


def test_other_rows_get_no_intervals(ax):
    X, y = MOONS
    plot.coefficients(sx.LogisticRegression().fit(X[:60], y[:60]), X, y, ax=ax)
    assert not ax.collections
    assert "Intervals need the rows" in words(ax)


def test_many_classes_get_a_map_of_coefficients(ax):
    X, y = IRIS[0], np.arange(150) // 25
    model = sx.LinearDiscriminantAnalysis().fit(X, y)
    plot.coefficients(model, X, y, most=3, ax=ax)
    shown = [int(name[1:]) for name in labels(ax.get_yticklabels())]
    np.testing.assert_allclose(ax.images[0].get_array(), (model.coef_ * X.std(axis=0)).T[shown])


def test_the_tuning_surface_holds_each_score_in_its_place(ax):
    search = sx.SVCCV(Cs=[0.1, 1, 10], gammas=[0.01, 2], cv=3).fit(*MOONS)
    plot.tuning_surface(search, ax=ax)
    assert (labels(ax.get_xticklabels()), labels(ax.get_yticklabels())) == (["0.1", "1", "10"], ["0.01", "2"])
    np.testing.assert_allclose(ax.images[0].get_array().T.ravel(), search.cv_results_["mean_test_score"])


def test_one_parameter_gets_a_curve_on_new_axes():
    search = GridSearchCV(sx.GaussianNB(), {"var_smoothing": [10, 1e-3, 0.1]}, cv=2).fit(*MOONS)
    ax = plot.tuning_surface(search)
    plt.close(ax.figure)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), search.cv_results_["mean_test_score"][[1, 2, 0]])
    assert ax.get_xscale() == "log"


@pytest.mark.filterwarnings("ignore:.*Perceptron")
@pytest.mark.parametrize("name", MODELS)
def test_the_command_draws_every_model(run, name):
    run(f"fit t.csv --target left --model {name} --out m" + " --order no yes" * (name == "ordinal"))
    run("plot m t.csv --out p.svg")
    drawn = Path("p.svg").read_text(encoding="utf-8")
    assert "Decision regions" in drawn
    assert ("Coefficients" in drawn) == (name not in ("svm", "nu-svm", "qda", "naive-bayes"))


def test_the_command_draws_what_is_asked_or_says_why_not(run):
    run("fit t.csv --target left --model svm --out m")
    run("plot m t.csv --kind regions --columns spend noise --out p.png")
    assert plt.imread("p.png").shape[:2] == (690, 900)
    before = Path("p.png").read_bytes()
    assert "Fit with --tune" in run("plot m t.csv --kind tuning --out p.png", 2).stderr
    assert "no coefficient" in run("plot m t.csv --kind coefficients --out p.png", 2).stderr
    assert "must end in" in run("plot m t.csv --out p.doc", 2).stderr
    assert Path("p.png").read_bytes() == before


@pytest.mark.parametrize("name", ["logistic", "lda"])
def test_the_pictures_follow_the_positive_class_and_the_cut_off(run, customers, name):
    run(f"fit t.csv --target left --model {name} --positive no --cutoff 0.9 --out m")
    model, y = sx.load("m"), customers["left"]
    ax = plot.coefficients(model, customers, y)
    assert ax.get_xlabel() == "Change in score for no against yes"
    assert (
        dict(zip([one.get_text() for one in ax.get_yticklabels()], ax.lines[1].get_xdata(), strict=True))["spend"] < 0
    )
    ax = plot.decision_regions(model, customers, y)
    assert ax.get_xlabel() == "Score for no"
    boundary = next(one for one in ax.collections if getattr(one, "filled", True) is False).get_paths()[0].vertices
    assert np.median(boundary[:, 0]) == pytest.approx(np.log(9), abs=0.1)


def test_the_names_of_many_classes_do_not_overlap_or_leave_the_picture():
    y = np.arange(640) % 32
    X = np.random.default_rng(0).normal(size=(32, 4))[y] + np.random.default_rng(1).normal(size=(640, 4))
    ax = plot.fisher_projection(X, [f"a rather long class name {k}" for k in y])
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len({text.get_text() for text in ax.texts}) == len(boxes) > 5
    assert all(box.count_overlaps(boxes) == 1 and box.x1 <= ax.figure.bbox.x1 for box in boxes)
