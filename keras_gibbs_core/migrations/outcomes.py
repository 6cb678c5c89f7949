"""How formats 1 and 2 counted doubtful rows and compared two models, and the answers they stored."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_gibbs_core.bounds.binomial import clopper_pearson
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.outcomes import OldOutcomes, Outcomes
from keras_gibbs_core.claims.risks.kinds import Limit, Mean, Side, Tally
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.migrations.arrays import CUT_ARRAYS
from keras_gibbs_core.predictors.outputs import TIE
from keras_gibbs_core.predictors.predictions import SOME_OTHER, Predictions
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.samples.subgroups import Subgroups


@dataclasses.dataclass(frozen=True, eq=False)
class _Predictions(Predictions):
    """Where two classes nearly tie, the answer may be any class, and not only one of those.

    Attributes:
        unsure: those rows, as a certificate stores them.
    """

    unsure: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "_Predictions":
        unsure = None if self.unsure is None else self.unsure[rows]
        return _as(_Predictions, super().take(rows), unsure=unsure)

    def possible(self, labels: np.ndarray, positive: int | None) -> list[np.ndarray]:
        unsure = self.is_unsure if self.unsure is None else self.unsure
        kinds: list[Any] = [SOME_OTHER, labels, *([] if positive is None else [positive])]
        return [np.where(unsure, kind, self.answers) for kind in kinds]


class _OfOldModel(Outcomes):
    """The error that was printed for the old model of a comparison leaves its doubts out."""

    @property
    def wrong(self) -> np.ndarray:
        return functools.reduce(np.logical_and, [each != self.labels for each in self.possible])


def _as(kind: Any, value: Any, **changes: Any) -> Any:
    """The fields of a dataclass in an instance of its subclass."""
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return kind(**fields | changes)


def as_counted(outcomes: Outcomes) -> Outcomes:
    """Today's outcomes as the releases counted them, which took a saved score as it was written."""

    def as_written(predictions: Predictions) -> _Predictions:
        scores = predictions.scores and dataclasses.replace(predictions.scores, is_saved=False)
        return _as(_Predictions, predictions, scores=scores)

    old = outcomes.old
    if old is not None:
        own = _as(_OfOldModel, old.own, predictions=as_written(old.own.predictions))
        old = dataclasses.replace(old, own=own)
    return dataclasses.replace(outcomes, predictions=as_written(outcomes.predictions), old=old)


def stored(
    record: Record, arrays: Mapping[str, np.ndarray], labels: np.ndarray, by: Subgroups | None
) -> Outcomes:
    """The outcomes that a held-out certificate in format 2 holds, for rows with these labels."""
    plan, classes = record.plan, len(record.plan.classes)
    order = np.arange(len(labels))
    if not record.rows.is_ordered:  # no count depends on which row of a class is which
        order[np.argsort(labels, kind="stable")] = np.argsort(arrays["labels"], kind="stable")
    if not np.array_equal(arrays["labels"][order], labels):
        raise VerificationError("The array `labels` differs from the labels of these rows.")
    scores = None
    if name := CUT_ARRAYS.get(type(plan.rule)):
        values = np.clip(arrays[name][order], 0, 1)
        scores = Scores(values[:, None], (plan.positive_position or 0,), classes, are_logits=False)
    tolerance = 0.0 if record.model.is_recorded else TIE
    predictions = _Predictions(arrays["answers"][order], scores, tolerance, arrays["unsure"][order])
    old = None
    if record.old is not None:
        answers = np.where(arrays["old_wrong"][order], (labels + 1) % classes, labels)
        old = OldOutcomes(Outcomes(labels, Predictions(answers), classes), np.arange(classes))
    return Outcomes(labels, predictions, classes, plan.rule, plan.positive_position, by, old)


class _Difference(Mean):
    """A new model's error minus an old one's, which is π (2θ − 1).

    π is the chance that just one of them is wrong, and θ the chance that this one is the new.
    θ gets nine tenths of δ, and each side of π a twentieth.
    """

    def limit(self, tally: Tally, side: Side, delta: float) -> Limit:
        if side != "at most":
            raise VerificationError("Format 2 bounds the difference in error only from above.")
        n = len(tally[0])
        if not n:
            return Limit(1.0, None, 0, 0)
        worse, better = int(np.sum(tally[0] > 0)), int(np.sum(tally[0] < 0))
        differing = worse + better
        theta = clopper_pearson(worse, differing, delta=0.9 * delta) if differing else 1.0
        most = clopper_pearson(differing, n, delta=0.05 * delta)
        least = 1 - clopper_pearson(n - differing, n, delta=0.05 * delta)
        bound = max(most * (2 * theta - 1), least * (2 * theta - 1))
        return Limit(bound, (worse - better) / n, worse - better, n)


def with_second_bound(difference: Any) -> Mean:
    """Today's risk `error_difference`, with the bound of format 2."""
    return _as(_Difference, difference)
