"""The order of an ordinal model's classes, which never comes from the alphabet."""

from collections.abc import Sequence

import numpy as np

from separatrix._math.label import Label
from separatrix._models.ordinal.order import ranking
from separatrix._tables import text
from separatrix._tables.labels import Examples


def in_order(examples: Examples, order: Sequence[Label] | None) -> Examples:
    """With the classes from the lowest to the highest: by the user's list, the column's own order, or their numbers."""
    classes = examples.classes
    order = examples.order if order is None else order
    if order is None:
        try:
            ranked = ranking(classes, classes, None)
        except ValueError:
            raise ValueError(
                f"The classes {text.listing(classes.tolist())} are words, so their order is unknown. "
                "List them from the lowest to the highest with --order."
            ) from None
    else:
        listed = text.as_text(np.atleast_1d(order))
        if listed.is_duplicated().any():
            raise ValueError(f"--order names {text.quote(listed.filter(listed.is_duplicated())[0])} twice.")
        ranks = text.positions(text.as_text(classes), listed)
        if (ranks < 0).any():
            raise ValueError(f"--order lacks the class {text.listing(classes[ranks < 0].tolist())}.")
        ranked = ranks.argsort()
    return examples._replace(classes=classes[ranked], labels=ranked.argsort()[examples.labels])
