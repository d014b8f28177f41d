"""Which of `fit`'s arguments go to the splitter and to the scorer, with or without scikit-learn's metadata routing."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host


class Routed(NamedTuple):
    split: dict[str, Any]  # The keywords of the splitter's `split`.
    score: dict[str, Array]  # Those of the scorer, each with a value for every row.


class CrossValidated(BaseEstimator):
    """An estimator with a `cv` and a `scoring`."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    cv: Any
    scoring: Any

    def get_metadata_routing(self) -> MetadataRouter:
        """What this estimator, its splitter and its scorer ask for."""
        router = MetadataRouter(owner=self).add_self_request(self)
        if _makes_requests(self.cv):
            router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if _makes_requests(self.scoring):
            router.add(scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    def _route(self, weights: Array | None, groups: ArrayLike | None, params: Mapping[str, Any]) -> Routed:
        """A number of folds takes the groups, and a score's name the weights: neither has a way to ask."""
        split = {} if groups is None else {"groups": to_host(groups)}
        score = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise TypeError(
                    f"{type(self).__name__}.fit got {', '.join(params)}. It takes such arguments only for its "
                    "splitter or scorer, under sklearn.set_config(enable_metadata_routing=True)."
                )
            return Routed(split, score)
        routed = process_routing(self, "fit", **split, **score, **params)
        if _makes_requests(self.cv):
            split = dict(routed["splitter"]["split"])
        if _makes_requests(self.scoring):
            score = {name: np.asarray(to_host(values)) for name, values in routed["scorer"]["score"].items()}
        return Routed(split, score)


def _makes_requests(splitter_or_scorer: Any) -> bool:
    return hasattr(splitter_or_scorer, "get_metadata_routing")
