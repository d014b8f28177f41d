"""A maximum-likelihood fit and its summary, beside statsmodels.

Both sides get the same columns, without those that separate the classes or depend on others, and both
format their table. statsmodels uses Newton's method, and gets its column of ones for free.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import generated
import harness
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linear import identified
from sklearn.pipeline import make_pipeline
from statsmodels.miscmodels.ordinal_model import OrderedModel

from separatrix import BayesianLogisticRegression, LogisticRegression, OrdinalRegression, ProbitRegression, TableEncoder
from separatrix import summary as summary_of

MODELS = {"logistic": LogisticRegression, "probit": ProbitRegression}
HEADLINE = [f"logistic: {table}{rows}" for table in ("spam", "letter", "adult") for rows in (" 3000", "")]
FURTHER = ["probit: spam", "probit: adult", "logistic: flights", "logistic: noisy-waves", "logistic: noisy-waves 300"]
FORMULAS = {
    "plain": "age + income + bmi + smokes + sex + region + school",
    "numbers": "age + income + bmi + smokes",
    "rich": "bs(age, df=4) + np.log(income) + bmi + smokes * sex + region + school",
}


def load(table: str) -> tuple[np.ndarray, np.ndarray]:
    name, _, count = table.partition(" ")
    rows = int(count) if count else None
    X, y = (generated.load(name) if name in generated.TABLES else harness.datasets().load(name, rows=rows))[:2]
    return identified(X[:rows], y[:rows])


def ours(model: str, X: np.ndarray, y: np.ndarray) -> Any:
    summary = MODELS[model](C=np.inf).fit(X, y).summary(X, y)
    str(summary)
    return summary


def theirs(model: str, Z: np.ndarray, y: np.ndarray) -> Any:
    peer = sm.Probit if model == "probit" else sm.Logit if y.max() == 1 else sm.MNLogit
    with warnings.catch_warnings(action="ignore"):
        problem, start = peer(y, Z), None
        if peer is sm.MNLogit:  # From zero, its Newton steps diverge on letter.
            start = problem.fit(method="lbfgs", disp=0, maxiter=20, skip_hessian=True).params.ravel("F")
        result = problem.fit(start, disp=0, maxiter=100)
        str(result.summary())
    return result


def compare(figures: harness.Figures, heading: str, cases: list[str]) -> None:
    figures.table(heading, "Case", "Shape", "separatrix", "statsmodels", "Ratio", "Standard errors differ by")
    ratios = []
    for case in cases:
        model, table = case.split(": ")
        X, y = load(table)
        Z = sm.add_constant(X)
        ours(model, X, y)  # It may compile.
        own_time, summary = harness.best_time(lambda: ours(model, X, y), patience=0.5)  # noqa: B023
        peer_time, result = harness.best_time(lambda: theirs(model, Z, y), patience=0.5)  # noqa: B023
        ratios.append(peer_time / own_time)
        difference = np.abs(summary.std_err / result.bse.T - 1).max()
        times = map(harness.duration, (own_time, peer_time))
        figures.row(case, "{:,} × {}".format(*X.shape), *times, f"{ratios[-1]:.1f}×", f"{difference:.0e}")
    figures.summarise(ratios)


def cohort(n_rows: int) -> pd.DataFrame:
    """A generated study with numbers and text, a two-class outcome and an ordered one."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.uniform(20, 80, n_rows).round(), "income": rng.lognormal(10.5, 0.5, n_rows).round()}
    )
    table["bmi"] = rng.normal(26, 4, n_rows).round(1)
    table["smokes"] = rng.integers(2, size=n_rows)
    table["sex"] = rng.choice(["female", "male"], n_rows)
    table["region"] = rng.choice([f"region {k}" for k in range(10)], n_rows)
    table["school"] = rng.choice(["primary", "secondary", "college", "degree"], n_rows)
    score = 0.03 * (table.age - 50) + 0.05 * (table.bmi - 26) + 0.7 * table.smokes + 0.3 * (table.sex == "male")
    table["ill"] = (score + rng.logistic(size=n_rows) > 1.5).astype(int)
    table["grade"] = np.digitize(score + rng.logistic(size=n_rows), [-1, 0, 1, 2.5])
    return table


def compare_formulas(figures: harness.Figures, names: list[str]) -> None:
    """From a pandas frame to the printed summary."""
    whole = cohort(300_000)
    figures.table("From a table of 300,000 rows", "Formula", "separatrix", "statsmodels", "Ratio", "AIC differs by")

    def own(table: pd.DataFrame, terms: str) -> Any:
        model = make_pipeline(TableEncoder(formula=terms), LogisticRegression(C=np.inf)).fit(table, table.ill)
        result = summary_of(model, table, table.ill)
        str(result)
        return result

    def peer(table: pd.DataFrame, terms: str) -> Any:
        result = smf.logit(f"ill ~ {terms}", table).fit(disp=0)
        str(result.summary())
        return result

    for name in names:
        table = whole[[column for column in whole if column in f"ill ~ {FORMULAS[name]}"]]
        own(table, FORMULAS[name])
        own_time, found = harness.best_time(partial(own, table, FORMULAS[name]))
        peer_time, expected = harness.best_time(partial(peer, table, FORMULAS[name]), patience=4)
        times = map(harness.duration, (own_time, peer_time))
        figures.row(
            f"`{FORMULAS[name]}`", *times, f"{peer_time / own_time:.1f}×", f"{abs(found.aic - expected.aic):.0e}"
        )


def compare_ordinal(figures: harness.Figures, links: list[str]) -> None:
    """Both sides get standardised columns, which statsmodels needs, and its time is that of its faster method."""
    table = cohort(20_000)
    X = TableEncoder(drop=["ill", "grade", "region"], encoding="reference").fit_transform(table)
    y = table.grade.to_numpy()
    columns = "Link", "separatrix", "statsmodels", "Ratio", "Log-likelihood is higher by"
    figures.table(f"Five ordered classes, 20,000 × {X.shape[1]}", *columns)

    def own(link: str) -> Any:
        result = OrdinalRegression(link, C=np.inf).fit(X, y).summary(X, y)
        str(result)
        return result

    def peer(link: str, method: str) -> Any:
        result = OrderedModel(y, X, distr=link).fit(method=method, disp=0)
        str(result.summary())
        return result

    for link in links:
        own(link)
        own_time, found = harness.best_time(partial(own, link), patience=0.5)
        runs = [harness.best_time(partial(peer, link, method)) for method in ("bfgs", "lbfgs")]
        peer_time, expected = min(runs, key=lambda run: run[0])
        times = map(harness.duration, (own_time, peer_time))
        figures.row(link, *times, f"{peer_time / own_time:.1f}×", f"{found.log_likelihood - expected.llf:.0e}")


def time_extras(figures: harness.Figures, tables: list[str]) -> None:
    figures.table(
        "The rest, logistic", "Table", "HC0", "HC3", "Cluster", "Marginal effects", "Firth fit", "Bayesian fit"
    )
    for table in tables:
        calls = extras(*load(table))
        figures.row(table, *(harness.duration(harness.best_time(call, patience=0.2)[0]) for call in calls))


def extras(X: np.ndarray, y: np.ndarray) -> list[Callable[[], Any]]:
    model = LogisticRegression(C=np.inf).fit(X, y)
    return [
        lambda: model.summary(X, y, cov="HC0"),
        lambda: model.summary(X, y, cov="HC3"),
        lambda: model.summary(X, y, cov="cluster", groups=np.arange(len(y)) // 5),
        lambda: model.summary(X, y).marginal_effects,
        lambda: LogisticRegression(C=np.inf, firth=True).fit(X, y),
        lambda: BayesianLogisticRegression().fit(X, y),
    ]


def main() -> None:
    options = harness.arguments(__doc__).parse_args()
    figures = harness.Figures("inference", "Fit and summary", "python benchmarks/inference.py --write")
    for heading, cases in [("Beside statsmodels", HEADLINE), ("Other models and tables", FURTHER)]:
        if chosen := [case for case in cases if harness.is_chosen(case, options.words)]:
            compare(figures, heading, chosen)
    if names := [name for name in FORMULAS if harness.is_chosen(f"formula: {name}", options.words)]:
        compare_formulas(figures, names)
    if links := [link for link in ("logit", "probit") if harness.is_chosen(f"ordinal: {link}", options.words)]:
        compare_ordinal(figures, links)
    if tables := [name for name in ("spam", "letter", "adult") if harness.is_chosen(f"rest: {name}", options.words)]:
        time_extras(figures, tables)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
