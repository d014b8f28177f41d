"""The perceptron and stochastic gradient descent, beside scikit-learn's, for the same number of passes.

The peer has a thread for each core. scikit-learn-intelex has neither model.
"""

import warnings
from functools import partial

import generated
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from sklearn import linear_model

import separatrix

PASSES = 5
CASES = {
    "Perceptron": ("Perceptron", {}),
    "SGD, hinge": ("SGDClassifier", {}),
    "SGD, log loss, averaged": ("SGDClassifier", {"loss": "log_loss", "average": True}),
    "SGD, elastic net": ("SGDClassifier", {"penalty": "elasticnet"}),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--generated", action="store_true", help="use the generated tables, not the real ones")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    source, names = (generated, generated.TABLES) if options.generated else (datasets(), datasets().NAMES)
    figures = Figures("online", "Online models", "python benchmarks/online.py --write")
    columns = "separatrix", "scikit-learn", "Speed-up", "Test accuracy (peer's)"
    figures.table(f"Fit, {PASSES} passes", "Table", "Model", *columns)
    ratios = []
    for name in (name for name in names if is_chosen(name, options.words)):
        X, y, X_test, y_test = source.load(name)
        for label, (model, parameters) in CASES.items():
            settings = parameters | {"max_iter": PASSES, "tol": None, "random_state": 0}
            ours = getattr(separatrix, model)(**settings).fit(X, y)  # Compiles.
            peer = getattr(linear_model, model)(**settings | {"max_iter": ours.n_iter_, "n_jobs": -1})
            our_time, peer_time = (best_time(partial(m.fit, X, y), 7, 0.3)[0] for m in (ours, peer))
            ratios.append(peer_time / our_time)
            accuracy = f"{ours.score(X_test, y_test):.3f} ({peer.score(X_test, y_test):.3f})"
            figures.row(name, label, duration(our_time), duration(peer_time), f"{ratios[-1]:.1f}×", accuracy)
    figures.summarise(ratios)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
