"""Estimators that keep their training rows, as nearest neighbours do, or the hard ones among them."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_gibbs_core.predictors.predictor import Predictor, owner_of, parts_of
from keras_gibbs_core.predictors.reach import reached_by
from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.premises.unseen import History
from keras_gibbs_core.samples.seen import Seen

_KEPT = ("_fit_X", "support_vectors_", "X_train_", "X_")
_MOST_KEEPERS = 8
_MOST_PARTS = 100
_DEEPEST = 8


class Keeper(Predictor):
    """Such an estimator, with the `steps` that prepare its rows. It is asked only for its history."""

    def __init__(self, model: Any, kept: Any, steps: tuple[Any, ...]) -> None:
        super().__init__(model)
        self._kept, self._steps = kept, steps

    @functools.cached_property
    def _seen(self) -> Seen:
        return Seen.of(_hashes(self._kept))

    def history(self) -> History:
        return History([("fitted on", self._seen)])

    def guard_hashes(self, x: Any, rows: int) -> np.ndarray:
        parts = (containers.take(x, part, rows) for part in parts_of(x, rows))
        return np.concatenate([_hashes(self._prepared(part)) for part in parts])

    def _prepared(self, x: Any) -> Any:
        for step in self._steps:
            x = step.transform(x)
        return x


def keepers_in(model: Any) -> tuple[Keeper, ...]:
    """Those in an estimator, or in the estimators that a function refers to."""
    owner = owner_of(model)
    estimators = [owner] if _is_estimator(owner) else reached_by(model, _is_estimator)
    found = (keeper for each in estimators for keeper in _keepers(each, (), _DEEPEST))
    return tuple(itertools.islice(found, _MOST_KEEPERS))


def _is_estimator(thing: Any) -> bool:
    return hasattr(type(thing), "get_params")


def _keepers(thing: Any, steps: tuple[Any, ...], depth: int) -> Iterator[Keeper]:
    if isinstance(thing, list | tuple) and depth:
        for part in thing[:_MOST_PARTS]:
            yield from _keepers(part, steps, depth - 1)
    if not (hasattr(type(thing), "fit") or hasattr(type(thing), "predict_proba")) or not depth:
        return
    held = getattr(thing, "__dict__", {})
    for kept in map(held.get, _KEPT):
        if kept is not None and getattr(kept, "ndim", 0) == 2 and kept.shape[0]:
            yield Keeper(thing, kept, steps)
    parts = list(held.values())
    if hasattr(type(thing), "named_steps"):
        *before, last = thing.named_steps.values()
        steps, parts = (*steps, *(step for step in before if hasattr(step, "transform"))), [last]
    yield from _keepers(parts, steps, depth)


def _hashes(x: Any) -> np.ndarray:
    if containers.is_sparse(x):
        return hashing.dense_hashes(x)
    rows = containers.count_rows(x)
    return hashing.row_hashes(hashing.blocks_of(x, rows), rows)
