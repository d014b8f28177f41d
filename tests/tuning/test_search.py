import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedGroupKFold
from threadpoolctl import threadpool_limits

from separatrix import SVCCV, LinearSVCCV, LogisticRegressionCV, load, save
from separatrix._runtime.progress import listening

pytestmark = pytest.mark.parametrize("search", [SVCCV, LinearSVCCV, LogisticRegressionCV])


def means(model):
    return model.cv_results_["mean_test_score"]


def test_groups_stay_together_without_a_splitter(draw, search):
    (X, y), groups = draw(3), np.arange(240) // 8
    expected = search(Cs=3, cv=StratifiedGroupKFold(5)).fit(X, y, groups=groups)
    assert_array_equal(means(search(Cs=3).fit(X, y, groups=groups)), means(expected))


def test_weights_repeat_and_drop_rows(draw, search):
    (X, y), counts, folds = draw(3), np.arange(240) % 4, np.arange(240) % 3
    repeated = np.repeat(np.arange(240), counts)
    weighted, plain = (
        search(Cs=3, cv=[(folds[rows] != k, folds[rows] == k) for k in range(3)], class_weight="balanced")
        for rows in (slice(None), repeated)
    )
    assert_allclose(means(weighted.fit(X, y, counts)), means(plain.fit(X[repeated], y[repeated])))


def test_a_frame_of_single_precision_gives_the_same_choice(draw, search):
    X, y = draw(2)
    frame = pd.DataFrame(X.astype(np.float32), columns=list("uvwxyz"), index=np.arange(240)[::-1])
    model = search(Cs=3, scoring="roc_auc").fit(frame, pd.Series(y, frame.index))
    assert_allclose(means(model), means(search(Cs=3, scoring="roc_auc").fit(X, y)), atol=2e-3)
    assert model.best_estimator_.feature_names_in_.tolist() == list("uvwxyz")
    assert model.score(frame, y) == get_scorer("roc_auc")(model, frame, y)


def test_threads_change_nothing_and_progress_counts_every_fit(draw, search):
    (X, y), heard = draw(3, 2000), []
    with listening(heard.append):
        model = search(Cs=3, cv=3).fit(X, y)
    with threadpool_limits(1):
        assert_array_equal(means(search(Cs=3, cv=3).fit(X, y)), means(model))
    done = [state.done for state in heard if state.stage == "Cross-validating"]
    assert done == sorted(done)
    assert done[-1] == heard[0].total == 3 * len(means(model))


def test_a_fold_with_one_class_to_train_on_is_left_out(draw, search):
    X, y = draw(2)
    useless = (np.flatnonzero(y == y[0]), np.arange(10))
    model = search(Cs=3, cv=[*KFold(2).split(X), useless]).fit(X, y)
    assert np.isnan(model.cv_results_["split2_test_score"]).all()
    assert_array_equal(means(model), means(search(Cs=3, cv=KFold(2)).fit(X, y)))
    with pytest.raises(ValueError, match="No candidate has a score"):
        search(cv=[useless]).fit(X, y)


def test_fits_that_stop_short_warn(draw, search):
    with pytest.warns(ConvergenceWarning) as caught:
        search(Cs=[10.0], max_iter=1).fit(*draw(2))
    assert "fits to folds stopped short" in str(caught[0].message)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"Cs": []}, "Cs"),
        ({"Cs": [1, 0]}, "Cs"),
        ({"Cs": 10**9}, "Cs"),
        ({"Cs": [[1], [1, 2]]}, "Cs"),
        ({"cv": iter(())}, "no folds"),
        ({"scoring": ["accuracy", "f1"]}, "scoring"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters_are_named(draw, search, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        search(**parameters).fit(*draw(2))


def test_a_search_and_its_best_estimator_survive_the_model_file(draw, search, tmp_path):
    X, y = draw(3)
    model = search(Cs=range(1, 4), cv=KFold(3)).fit(X, y)
    save(model, tmp_path / "search")
    loaded = load(tmp_path / "search")
    np.testing.assert_equal(loaded.cv_results_, model.cv_results_)
    save(loaded.best_estimator_, tmp_path / "best")
    assert_array_equal(load(tmp_path / "best").decision_function(X), model.decision_function(X))
