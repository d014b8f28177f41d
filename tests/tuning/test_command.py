import re

import pytest
from click.testing import CliRunner

from separatrix import load
from separatrix._cli.main import main


def fit(tmp_path, options, status=0):
    result = CliRunner().invoke(main, ["fit", "sample:wine", "--tune", *options.split(), "--out", f"{tmp_path}/m"])
    assert result.exit_code == status, result.stderr
    return result


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("svm", r"C=\S+, gamma=\S+ Cross-validated accuracy"),
        ("linear-svm", r"C=\S+ Cross-validated accuracy"),
        ("logistic", r"C=\S+, l1_ratio=0. Cross-validated neg_log_loss"),
        ("least-squares", r"alpha=\S+ Cross-validated neg_mean_squared_error"),
    ],
)
def test_the_choice_and_its_score_are_printed_and_saved(tmp_path, name, printed):
    score = re.fullmatch(rf"Chose {printed}: (\S+)\n", fit(tmp_path, f"--model {name}").stdout)[1]
    assert load(tmp_path / "m")[-1].best_score_ == pytest.approx(float(score), abs=1e-4)
    evaluated = CliRunner().invoke(main, ["evaluate", f"{tmp_path}/m", "sample:wine", "--json"])
    assert float(re.search(r'"accuracy": ([\d.]+)', evaluated.stdout)[1]) > 0.98


def test_settings_hold_a_value_still_or_list_its_candidates(tmp_path):
    result = fit(tmp_path, "--model svm --set C=0.001,0.01,1 gamma=scale cv=3 scoring=f1_macro")
    tuner = load(tmp_path / "m")[-1]
    assert tuner.cv_results_["params"] == [{"C": C, "gamma": "scale"} for C in (0.001, 0.01, 1)]
    assert tuner.n_splits_ == 3
    assert result.stdout.startswith("Chose C=1, gamma=scale. Cross-validated f1_macro")
    assert "The best C is the first or last" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--model lda", "lda cannot be tuned"),
        ("--set cost=1", "no parameter 'cost'"),
        ("--set C=-1", "'Cs' must be"),
        ("--set cv=many", "number of folds"),
        ("--set scoring=acuracy", "acuracy"),
    ],
)
def test_a_mistake_is_named(tmp_path, options, cause):
    assert cause in fit(tmp_path, options, status=2).stderr
