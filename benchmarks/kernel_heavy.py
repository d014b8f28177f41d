"""The heavy jobs of the kernel SVM: embeddings, a search on them, and the suite's largest tables.

kernel_peers.py says how the peers are run. Words choose among: banking, generated, search, largest.
"""

import warnings
from collections.abc import Iterator

import generated
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from kernel_peers import Case, compare, make_case
from sklearn.model_selection import GridSearchCV

import separatrix

LARGEST = "sleep", "adult", "nursery", "pendigits"
MANY_CLASSES = 200  # From here on, scikit-learn-intelex's cost for each pair makes it the slower peer.
MANY_ROWS = 30_000  # From here on, LIBSVM is several times slower than scikit-learn-intelex.


def banking() -> Iterator[Case]:
    split = datasets().load("banking")
    split = split._replace(X_test=split.X_test[:1000])
    yield make_case("RBF", split)
    yield make_case("linear", split, kernel="linear")
    calibrated = make_case("RBF, with probabilities", split, probability=True)
    yield calibrated._replace(peers=("intelex",))  # LIBSVM is no faster.


def other_embeddings() -> Iterator[Case]:
    for name, split in generated.all_embeddings():
        case = make_case(name, split)
        yield case._replace(peers=("LIBSVM",)) if case.y.max() > MANY_CLASSES else case


def largest_tables() -> Iterator[Case]:
    for name in LARGEST:
        case = make_case(name, datasets().split(*datasets().suite_table(name)))
        yield case._replace(peers=("intelex",)) if len(case.y) > MANY_ROWS else case


def search(figures: Figures) -> None:
    from sklearnex.svm import SVC as IntelSVC

    columns = "Embeddings", "GridSearchCV over intelex", "SVCCV", "Speed-up", "Best scores"
    figures.table("A search of three Cs and two gammas, in three folds", *columns)
    case = make_case("3,000 × 768, 20 classes", generated.embeddings(3000, 768, 20, True))
    Cs, gammas = [0.3, 3, 30], [case.parameters["gamma"] / 3, case.parameters["gamma"]]
    ours = separatrix.SVCCV(Cs=Cs, gammas=gammas, cv=3).fit(case.X, case.y)
    peer = GridSearchCV(IntelSVC(cache_size=2000), {"C": Cs, "gamma": gammas}, cv=3)
    seconds = [best_time(lambda model=model: model.fit(case.X, case.y))[0] for model in (peer, ours)]
    scores = f"{peer.best_score_:.4f}, {ours.best_score_:.4f}"
    figures.row(case.name, *map(duration, seconds), f"{seconds[0] / seconds[1]:.1f}×", scores)


def main() -> None:
    options = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    figures = Figures("kernel-heavy", "Heavy kernel jobs", "python benchmarks/kernel_heavy.py --write")
    for heading, cases in (
        ("SVC on the banking embeddings, in 77 classes", banking),
        ("RBF SVC on generated embeddings", other_embeddings),
        ("RBF SVC on the suite's largest tables", largest_tables),
    ):
        if is_chosen(heading, options.words):
            compare(figures, heading, cases())
    if is_chosen("search", options.words):
        search(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
