"""Estimators that keep their training rows, as nearest neighbours do, or a trace of them."""

import collections
import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keras_gibbs_core.predictors.leaves import Leaves, leaves_of
from keras_gibbs_core.predictors.means import Mean, mean_of
from keras_gibbs_core.predictors.predictor import Predictor, owner_of
from keras_gibbs_core.predictors.reach import reached_by
from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.premises.unseen import Asked, History
from keras_gibbs_core.samples.seen import Seen

_KEPT = ("_fit_X", "support_vectors_", "_BaseLibSVM__Xfit", "X_train_", "X_fit_", "X_")
_WAYS_TO_ASK = (
    "predict",
    "inplace_predict",
    "predict_proba",
    "predict_log_proba",
    "staged_predict",
    "staged_predict_proba",
    "decision_function",
    "kneighbors",
    "transform",
)
_MOST_KEEPERS = 8  # of each kind
_MOST_PARTS = 100


class Keeper(Predictor):
    """Such an estimator inside a model. It tells which rows reach it, however they were prepared."""

    def __init__(self, model: Any, kept: Any) -> None:
        super().__init__(model)
        self._kept = kept
        self.is_trace = isinstance(kept, Leaves | Mean)
        self.listening = self._listening

    @functools.cached_property
    def _seen(self) -> Seen:
        return self._kept if self.is_trace else Seen.of(_hashes(self._kept))

    def history(self) -> History:
        return History([("fitted on", self._seen)])

    def guard_hashes(self, x: Any, rows: int) -> np.ndarray:
        return self._kept.of_rows(x) if self.is_trace else _hashes(x)

    @contextlib.contextmanager
    def _listening(self) -> Iterator[list[Asked]]:
        heard: list[Asked] = []

        def overheard(method: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(method)
            def ask(*args: Any, **kwargs: Any) -> Any:
                x = next(iter([*args, *kwargs.values()]))
                hashes = self.guard_hashes(x, containers.count_rows(x))
                # It is asked for its scores, and then for its answers.
                if not (heard and np.array_equal(hashes, heard[-1].hashes)):
                    heard.append(Asked(self.history(), "received", hashes))
                return method(*args, **kwargs)

            return ask

        own = vars(self.model)
        names = [name for name in _WAYS_TO_ASK if name not in own and hasattr(self.model, name)]
        own.update({name: overheard(getattr(self.model, name)) for name in names})
        joblib = sys.modules.get("joblib")  # nothing is heard in its other processes
        try:
            with joblib.parallel_config("sequential") if joblib else contextlib.nullcontext():
                yield heard
        finally:
            for name in names:
                del own[name]


def keepers_in(model: Any) -> tuple[Keeper, ...]:
    """Those in an estimator, or in the estimators that a function refers to."""
    owner = owner_of(model)
    estimators = [owner] if _is_estimator(owner) else reached_by(model, _is_estimator)
    by_kind = collections.defaultdict(list)
    for keeper in _keepers(estimators, {}):
        by_kind[type(keeper.model)].append(keeper)
    return tuple(keeper for alike in by_kind.values() for keeper in alike[:_MOST_KEEPERS])


def _is_estimator(thing: Any) -> bool:
    return any(hasattr(type(thing), name) for name in ("get_params", "dump_model"))


def _keepers(thing: Any, visited: dict[int, Any]) -> Iterator[Keeper]:
    if id(thing) in visited:
        return
    visited[id(thing)] = thing  # which keeps its id from being used again
    if isinstance(thing, list | tuple | dict):
        parts = thing.values() if isinstance(thing, dict) else thing
        for part in itertools.islice(parts, _MOST_PARTS):
            found = list(_keepers(part, visited))
            yield from found
            if found and hasattr(part, "tree_"):  # one tree speaks for its forest
                return
    may_hold_one = any(hasattr(type(thing), name) for name in ("fit", *_WAYS_TO_ASK))
    if not (may_hold_one or _is_estimator(thing)):
        return
    if (leaves := leaves_of(thing)) is not None:
        yield Keeper(thing, leaves)
        return
    if (mean := mean_of(thing)) is not None:
        yield Keeper(thing, mean)
    held = getattr(thing, "__dict__", {})
    drawn = ["components_"] if "component_indices_" in held else []  # by a Nystroem map
    for kept in map(held.get, (*_KEPT, *drawn)):
        if kept is not None and getattr(kept, "ndim", 0) == 2 and kept.shape[0]:
            yield Keeper(thing, kept)
    yield from _keepers(held, visited)


def _hashes(x: Any) -> np.ndarray:
    if containers.is_sparse(x):
        return hashing.dense_hashes(x)
    rows = containers.count_rows(x)
    return hashing.row_hashes(hashing.blocks_of(x, rows), rows)
