"""Rates: the share of the rows that meet a condition, in which an event happens.

To add one, write its condition and its event as functions of the labels, the answers and the
positive class, and give it an entry in `RATES`. `rates=`, `--rate`, subgroups, `verify` and the
report then know it. A phrase may use {bound}, {examples} and {positive}.

Three uses need a proof for each rate, and so have their own lists: `require` has
`cutoffs.SEARCHES`, comparisons `differences.COMPARED`, and pools and prevalences `confusion.OF_CELLS`.
"""

from typing import Any

import numpy as np

from keras_gibbs_core.claims.risks.kinds import Need, Share
from keras_gibbs_core.predictors.predictions import ABSTAINS


def is_wrong(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers != labels


def is_answered(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers != ABSTAINS


def label_is_positive(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return labels == positive


def label_is_negative(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return labels != positive


def answer_is_positive(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers == positive


def answer_is_negative(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return answers != positive


def either_is_positive(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return (labels == positive) | (answers == positive)


def both_are_positive(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return (labels == positive) & (answers == positive)


_POSITIVE: frozenset[Need] = frozenset(["positive"])

RATES = {
    "error": Share(event=is_wrong, side="at most", phrase="errs on {bound} of {examples}"),
    "recall": Share(
        condition=label_is_positive,
        event=answer_is_positive,
        side="at least",
        phrase="has a recall of {bound}: it answers {positive} for that share of the {examples} "
        "that are {positive}",
        needs=_POSITIVE,
    ),
    "false_positive_rate": Share(
        condition=label_is_negative,
        event=answer_is_positive,
        side="at most",
        phrase="has a false-positive rate of {bound}: it answers {positive} for that share of the "
        "{examples} that are not {positive}",
        needs=_POSITIVE,
    ),
    "precision": Share(
        condition=answer_is_positive,
        event=label_is_positive,
        side="at least",
        phrase="has a precision of {bound}: it is right on that share of the {examples} for which "
        "it answers {positive}",
        needs=_POSITIVE,
        depends_on_mix=True,
    ),
    "negative_predictive_value": Share(
        condition=answer_is_negative,
        event=label_is_negative,
        side="at least",
        phrase="has a negative predictive value of {bound}: of the {examples} for which it does "
        "not answer {positive}, that share is not {positive}",
        needs=_POSITIVE,
        depends_on_mix=True,
    ),
    "f1": Share(
        condition=either_is_positive,
        event=both_are_positive,
        transform=lambda share: 2 * share / (1 + share),
        side="at least",
        phrase="has an F1 score of {bound}: that is for {positive}, on {examples}",
        needs=_POSITIVE,
        depends_on_mix=True,
    ),
    "answered_error": Share(
        condition=is_answered,
        event=is_wrong,
        side="at most",
        phrase="errs on {bound} of the {examples} that it answers",
    ),
    "answered_share": Share(
        event=is_answered, side="at least", phrase="answers {bound} of {examples}"
    ),
}
