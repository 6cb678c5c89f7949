"""The rows in each form in which a model, or one that it asks, may remember them."""

import contextlib
import dataclasses
import functools
import operator
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from keras_gibbs_core.predictors.kept_rows import Keeper
from keras_gibbs_core.predictors.predictor import Predictor, parts_of
from keras_gibbs_core.predictors.probes import Call
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.premises.unseen import Asked

_FEW = 2


def joined(parts: Iterable[Asked]) -> list[Asked]:
    """One entry for each model and form."""
    alike: dict[tuple[Any, ...], list[Asked]] = {}
    for part in parts:
        alike.setdefault(part.key, []).append(part)
    return [
        dataclasses.replace(same[0], hashes=np.concatenate([part.hashes for part in same]))
        for same in alike.values()
    ]


def asked_about(predictor: Predictor, x: Any, rows: int, call: Call) -> list[Asked]:
    """The rows as they were passed, and as they reach each model when `call` is run on them."""
    found = []
    if (history := predictor.history()).rows and not predictor.inner:
        found.append(Asked(history, "passed", predictor.guard_hashes(x, rows)))
    is_direct = any(inner.model is predictor.model for inner in predictor.inner)
    few = np.arange(min(rows, _FEW))
    of_few = [] if is_direct else _heard(predictor, call, containers.take(x, few, rows))
    reached = {id(seen) for each in of_few for _, seen in each.history.rows}
    for inner in predictor.inner:
        history = inner.history()
        # A tree may print an error about rows that were not prepared, so what reaches it suffices.
        is_trace = isinstance(inner, Keeper) and inner.is_trace
        if history.rows and not (is_trace and id(history.rows[0][1]) in reached):
            with contextlib.suppress(ValueError, TypeError):  # it takes them only in another form
                found.append(Asked(history, "passed", inner.guard_hashes(x, rows)))
    if is_direct:
        return found
    if not (of_few or any(inner.listening and inner.history().rows for inner in predictor.inner)):
        return found
    # A function may also ask about rows that it keeps, to compare with. They come in every call.
    kept = [each.hashes for each in of_few]
    for part in parts_of(x, rows):
        for each in _heard(predictor, call, containers.take(x, part, rows)):
            hashes = each.hashes if len(each.hashes) == len(part) else _without(each.hashes, kept)
            found.append(dataclasses.replace(each, hashes=hashes))
    return joined(found)


def _heard(predictor: Predictor, call: Call, x: Any) -> list[Asked]:
    keepers = [each for each in predictor.inner if isinstance(each, Keeper)]
    listeners = [each.listening for each in (predictor, *keepers) if each.listening]
    if not listeners:
        return []
    with contextlib.ExitStack() as stack:
        lists = [stack.enter_context(listening()) for listening in listeners]
        # The model has answered already. It may refuse so few rows, or need its compiled graphs.
        with contextlib.suppress(Exception):
            call(x)
    heard = (each for found in lists for each in found)
    return joined(each for each in heard if each.history.rows or each.history.groups)


def _without(hashes: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """Each hash loses as many copies as any of the `others` holds."""
    counts = [Counter(each.tolist()) for each in others]
    left = Counter(hashes.tolist()) - functools.reduce(operator.or_, counts, Counter())
    return np.fromiter(left.elements(), np.uint64)
