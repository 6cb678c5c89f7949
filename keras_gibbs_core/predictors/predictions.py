"""From a model's outputs to what is counted: its answers, and how far rounding could change them."""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from keras_gibbs_core.certificates.record import Decision
from keras_gibbs_core.claims.risks.rates import ABSTAINS, SOME_OTHER
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Classes, LabelError, Labels

# On another machine or batch size, a logit may move by this share of the largest, or of 1.
TIE = 1e-4
_FLOAT32_STEPS = 4e-3  # times TIE, this is a few steps of a float32 probability


def doubt(probability: Any, tolerance: float) -> Any:
    """How far rounding may move a probability of this size."""
    inner = np.clip(probability, 1e-30, 1 - 1e-16)
    slope = inner * (1 - inner) * np.maximum(1, np.abs(special.logit(inner)))
    return tolerance * (slope + _FLOAT32_STEPS * inner)


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row's worth of each array. Classes are given by position.

    Attributes:
        answers: the model's own, before any cut-off.
        unsure: the answer could be any class, because of a near tie or a score that is not finite.
        scores: for two classes, the probability of the positive one, or else of the second.
        confidence: the largest probability.
        tolerance: `TIE` for a model that was run, and 0 for recorded predictions.
    """

    answers: np.ndarray
    unsure: np.ndarray
    scores: np.ndarray | None = None
    confidence: np.ndarray | None = None
    tolerance: float = 0.0

    def arrays(self) -> dict[str, np.ndarray]:
        names = ("answers", "unsure", "scores", "confidence")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def take(self, rows: np.ndarray) -> "Predictions":
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays().items()}
        return dataclasses.replace(self, **taken)

    def sides(self, decision: Decision) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the cut-off is applied to, and the answers above and below it."""
        if decision.threshold is not None:
            assert self.scores is not None
            above = np.full_like(self.answers, decision.positive)
            return self.scores, above, 1 - above
        assert self.confidence is not None
        return self.confidence, self.answers, np.full_like(self.answers, ABSTAINS)

    def decided(self, decision: Decision, shift: float = 0.0) -> np.ndarray:
        """The answers that ship. `shift` moves the cut-off by that many times its doubt."""
        if not decision.has_cutoff:
            return self.answers
        values, above, below = self.sides(decision)
        cut = strict_cut(decision.threshold or decision.min_confidence, decision)
        return np.where(values > cut + shift * doubt(cut, self.tolerance), above, below)

    def possible(self, decision: Decision) -> list[np.ndarray]:
        """Arrays of answers that between them cover whatever another machine may answer."""
        shifts = (-1.0, 1.0) if decision.has_cutoff and self.tolerance else (0.0,)
        decided = [self.decided(decision, shift) for shift in shifts]
        return [each for answers in decided for each in self.with_doubts(answers, decision)]

    def with_doubts(self, answers: np.ndarray, decision: Decision) -> list[np.ndarray]:
        """`answers`, with each unsure one replaced by each kind of answer that a rate tells apart."""
        if not self.unsure.any():
            return [answers]
        is_open = self.unsure & (answers != ABSTAINS)
        kinds = [SOME_OTHER] if decision.positive is None else [SOME_OTHER, decision.positive]
        return [np.where(is_open, kind, answers) for kind in kinds]


def strict_cut(cutoff: Any, decision: Decision) -> Any:
    """The value to exceed. A score must be above a threshold, and a confidence at least its minimum."""
    return cutoff if decision.threshold is not None else np.nextafter(cutoff, 0)


def probabilities(outputs: Outputs, classes: Classes) -> np.ndarray | None:
    """A column a class, or for a single score that of the second. None if the scores are neither."""
    if outputs.scores is None:
        return None
    scores = _in_order(outputs, classes)
    with np.errstate(invalid="ignore"):
        if outputs.are_logits:
            return special.expit(scores) if scores.ndim == 1 else special.softmax(scores, axis=1)
        is_outside = np.fmin.reduce(scores, None) < 0 or np.fmax.reduce(scores, None) > 1 + 1e-6
    return None if is_outside else scores


def _in_order(outputs: Outputs, classes: Classes) -> np.ndarray:
    """The scores with the columns that `classes` has. A class that the model lacks scores nothing."""
    scores = outputs.scores
    assert scores is not None
    width = 2 if scores.ndim == 1 else scores.shape[1]
    own = outputs.classes
    if own is None and outputs.headers and width > 1 and not classes.lacks(outputs.headers):
        own = outputs.headers if scores.ndim == 2 else None
    columns = list(range(width))
    if own is not None and len(own) == width:
        columns = classes.positions(Labels.of(np.array(own, object), "`classes_`")).tolist()
    elif width != len(classes):
        raise LabelError(f"The model scores {width} classes, and {len(classes)} were named.")
    if columns == list(range(len(classes))):
        return scores
    if scores.ndim == 1:
        scores = np.stack([-scores if outputs.are_logits else 1 - scores, scores], axis=1)
    placed = np.full((len(scores), len(classes)), -1e30 if outputs.are_logits else 0.0)
    placed[:, columns] = scores
    return placed


def predictions_of(
    outputs: Outputs, classes: Classes, decision: Decision, tolerance: float
) -> Predictions:
    """Reduce outputs to what a certificate stores. Only the kind of `decision`'s cut-off matters."""
    found = probabilities(outputs, classes)
    if found is None and (decision.has_cutoff or outputs.one_score):
        raise ValueError(
            "A cut-off needs probabilities, and the model gave only answers."
            if outputs.scores is None
            else "The model's outputs are not probabilities. If they are logits, pass "
            "from_logits=True (--from-logits). Divide percentages by 100. Cut any other score "
            "yourself, and certify the answers."
        )
    if outputs.answers is None:
        answers, unsure = _best_classes(outputs, found, classes, decision, tolerance)
    else:
        answers = classes.positions(Labels.of(outputs.answers, "The column of answers"))
        unsure = np.zeros(len(answers), bool)
    if decision.has_cutoff or outputs.answers is None:
        unsure = unsure | not_finite(outputs)
    if found is None:
        return Predictions(answers, unsure, tolerance=tolerance)
    scores = confidence = None
    if len(classes) == 2:
        scores = _score_of(found, 1 if decision.positive is None else decision.positive)
    if len(classes) > 2 or decision.min_confidence is not None:
        confidence = found.max(axis=1) if found.ndim == 2 else np.maximum(found, 1 - found)
    return Predictions(answers, unsure, scores, confidence, tolerance)


def not_finite(outputs: Outputs) -> np.ndarray:
    if outputs.scores is None:
        return np.zeros(len(outputs), bool)
    is_finite = np.isfinite(outputs.scores)
    return ~(is_finite if is_finite.ndim == 1 else is_finite.all(axis=1))


def _score_of(found: np.ndarray, position: int) -> np.ndarray:
    if found.ndim == 2:
        return np.ascontiguousarray(found[:, position])
    return found if position == 1 else 1 - found


def _best_classes(
    outputs: Outputs,
    found: np.ndarray | None,
    classes: Classes,
    decision: Decision,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest-scoring class, and whether another is too close to tell."""
    kind = np.min_scalar_type(-len(classes) - 2)
    no_ties = np.zeros(len(outputs), bool)  # a threshold does not ask which class is highest
    if found is not None and found.ndim == 1:
        answers = (found > 0.5).astype(kind)
        if decision.threshold is not None:
            return answers, no_ties
        return answers, np.abs(found - 0.5) <= doubt(0.5, tolerance)
    scores = _in_order(outputs, classes)
    answers = scores.argmax(axis=1).astype(kind)
    if decision.threshold is not None:
        return answers, no_ties
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    with np.errstate(invalid="ignore"):
        if found is not None and not outputs.are_logits:
            return answers, best - second <= tolerance * best
        size = np.abs(np.where(scores > -1e30, scores, 0)).max(axis=1)
        return answers, best - second <= tolerance * np.maximum(1, size)
