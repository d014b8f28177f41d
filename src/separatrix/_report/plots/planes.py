"""Two coordinates for rows of many columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from separatrix._models.closed_form.lda import LinearDiscriminantAnalysis
from separatrix._report.plots.style import plain
from separatrix._rows.sparsity import as_dense, shifted_if_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables import text
from separatrix._tables.columns import Output

_MOST_DIRECTIONS = 300


class Plane(NamedTuple):
    points: Array
    names: Sequence[str]


def fisher_plane(X: Matrix, labels: Array) -> Plane:
    """Fisher's first two directions, or his only one. Each is named with its share of the separation."""
    if len(np.unique(labels)) < 2:
        raise ValueError("Fisher's projection needs rows of two classes.")
    # With as many directions as rows, any labels at all could be parted.
    most = min(_MOST_DIRECTIONS, max(X.shape[0] // 3, 2))
    if X.shape[1] > most:
        X = X @ randomized_svd(shifted_if_dense(X, X.mean(axis=0)), most, n_iter=2, random_state=0)[2].T
    fisher = LinearDiscriminantAnalysis().fit(as_dense(X), labels)
    shares = fisher.explained_variance_ratio_
    names = [f"Fisher's direction {n} ({share:.0%} of the separation)" for n, share in enumerate(shares[:2], 1)]
    points = fisher.transform(as_dense(X))[:, :2]
    points *= np.where((labels - labels.mean()) @ points < 0, -1, 1)  # Later classes lie to the right.
    return Plane(points, names if len(shares) > 1 else ["Fisher's direction"])


def completed(plane: Plane, X: Array) -> Plane:
    """Give a plane of one coordinate a second: the widest spread of the rows that the first leaves."""
    if len(plane.names) == 2:
        return plane
    left = X - X.mean(axis=0)
    first = plane.points - plane.points.mean()
    left -= first @ np.linalg.lstsq(first, left)[0]
    second = left @ randomized_svd(left, 1, random_state=0)[2].T
    return Plane(np.hstack([plane.points, second]), [*plane.names, "Widest remaining direction"])


def column_plane(encoded: Array, outputs: Sequence[Output], columns: Sequence[str | int]) -> Plane:
    """Two columns, in the table's own units."""
    numeric = [j for j, output in enumerate(outputs) if output.role in ("number", "date") or len(outputs) == 2]
    names = [outputs[j].name for j in numeric]
    wanted = [column if isinstance(column, str) else outputs[column].name for column in columns]
    places = text.positions(text.as_text(wanted), text.as_text(names))
    if len(places) != 2 or places.min() < 0 or places[0] == places[1]:
        raise ValueError(
            f"Name two of the model's columns of numbers or dates, not {text.listing(wanted)}. "
            f"They are {text.listing(names)}."
        )
    chosen = [numeric[place] for place in places]
    points = np.column_stack([encoded[:, j] * outputs[j].scale + outputs[j].centre for j in chosen])
    return Plane(
        points, [plain(outputs[j].name, 60) + " (days since 1970)" * (outputs[j].role == "date") for j in chosen]
    )
