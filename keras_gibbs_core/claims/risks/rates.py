"""The rates that a held-out certificate can bound. Each is P(event | condition)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_gibbs_core.certificates.record import Side

ABSTAINS = -1
# Stands for an answer that is wrong and is not the positive class.
SOME_OTHER = -2
# Each takes the labels, the answers and the position of the positive class.
Test = Callable[[np.ndarray, np.ndarray, Any], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Rate:
    """A condition, an event and a side.

    Attributes:
        phrase: what the model does, to follow "this model" in a sentence.
        needs_positive: whether it is about a positive class.
        depends_on_mix: whether it changes with the share of positives.
    """

    condition: Test
    event: Test
    side: Side
    phrase: str
    needs_positive: bool = False
    depends_on_mix: bool = False

    def outcomes(
        self, labels: np.ndarray, possible: list[np.ndarray], positive: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows count against the model, and which for it.

        A row whose answer is in doubt counts against the model if any of its `possible` answers
        would, and for it only if all would. That can only loosen a bound.
        """
        bad = np.zeros(len(labels), bool)
        good = np.ones(len(labels), bool)
        for answers in possible:
            counts = self.condition(labels, answers, positive)
            happens = self.event(labels, answers, positive)
            is_bad = happens if self.side == "at most" else ~happens
            bad |= counts & is_bad
            good &= counts & ~is_bad
        return bad, good


def _every_row(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return np.ones(len(labels), bool)


def _is_wrong(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers != labels


def _is_answered(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers != ABSTAINS


def _label_is_positive(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return labels == positive


def _label_is_negative(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return labels != positive


def _answer_is_positive(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers == positive


def _answer_is_negative(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers != positive


RATES = {
    "error": Rate(_every_row, _is_wrong, "at most", "errs on {bound} of {examples}"),
    "recall": Rate(
        _label_is_positive,
        _answer_is_positive,
        "at least",
        "has a recall of {bound}: it answers {positive} for that share of the {examples} that are "
        "{positive}",
        needs_positive=True,
    ),
    "false_positive_rate": Rate(
        _label_is_negative,
        _answer_is_positive,
        "at most",
        "has a false-positive rate of {bound}: it answers {positive} for that share of the "
        "{examples} that are not {positive}",
        needs_positive=True,
    ),
    "precision": Rate(
        _answer_is_positive,
        _label_is_positive,
        "at least",
        "has a precision of {bound}: it is right on that share of the {examples} for which it "
        "answers {positive}",
        needs_positive=True,
        depends_on_mix=True,
    ),
    "negative_predictive_value": Rate(
        _answer_is_negative,
        _label_is_negative,
        "at least",
        "has a negative predictive value of {bound}: of the {examples} for which it does not "
        "answer {positive}, that share is not {positive}",
        needs_positive=True,
        depends_on_mix=True,
    ),
    "answered_error": Rate(
        _is_answered, _is_wrong, "at most", "errs on {bound} of the {examples} that it answers"
    ),
    "answered_share": Rate(_every_row, _is_answered, "at least", "answers {bound} of {examples}"),
}
