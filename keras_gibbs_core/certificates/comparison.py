"""The old model of a comparison.

Misreading it makes it look bad, and so the new one look good. Its reading is therefore checked,
recorded and printed with its error.
"""

import dataclasses
import math
from typing import Any

import numpy as np
import scipy  # which loads a slow subpackage only once it is used

from keras_gibbs_core.claims.outcomes import OldOutcomes, Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.predictions import SOME_OTHER, Predictions
from keras_gibbs_core.predictors.rules import Threshold
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.classes import Classes, without_affixes
from keras_gibbs_core.samples.labels import Labels, typed
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait

_MOST_CLASSES = 1000
_MANY = 30
_LEAST_Z = 3.4
_SOME = 0.01  # the level of a test that shows some relation
_LOGIT_OR_PROBABILITY = (
    "Nothing says whether the scores in `against` are logits or probabilities, so pass the old "
    "model's answers, as in `scores > 0` or `scores > 0.5`."
)


def refuse_inputs_by_position(new: Shipped, old: Shipped, x: Any) -> None:
    """One list cannot suit two models that take the same inputs in different orders."""
    own, other = new.predictor.input_names, old.predictor.input_names
    if isinstance(x, list | tuple) and own != other and sorted(own) == sorted(other):
        raise ValueError(
            f"The model takes the inputs {quoted(own)}, and the one in `against` {quoted(other)}. "
            "Pass `x` as a dict of these."
        )


def refuse_lost_columns(old: Shipped, x: Any) -> None:
    """An old table model looks bad on cells that are spelt otherwise than it knows them."""
    if (encoding := old.predictor.encoding) is None:
        return
    matrix = encoding.to_matrix(containers.as_plain(x))
    if lost := encoding.changed_columns(encoding.count_unusable(matrix), len(matrix)):
        raise LabelError(
            f"To the model in `against`, {quoted(lost)} is missing or unknown far more often than in "
            "its training rows. Pass its answers on these rows, spelt as it knows them."
        )


def refuse_rival_numbering(old: Shipped, outputs: Outputs, labels: Labels, new: Outputs) -> None:
    """The new model's own order of classes is a second reading, which needs no proof beyond chance."""
    assert old.classes is not None
    rival = np.array([old.classes.find(name) for name in new.classes or ()])
    if sorted(rival) != list(range(len(old.classes))) or not _goes_by_position(old, outputs):
        return
    answers, own = _leanings(old, old.predictions(outputs)), old.classes.positions(labels)
    if np.count_nonzero(rival[answers] == own) > np.count_nonzero(answers == own):
        raise LabelError(
            f"The model in `against` is read as answering {quoted(old.classes.values)}, and errs less "
            f"in the new model's own order, {quoted(new.classes or ())}. If it numbers its classes "
            "otherwise, the comparison would be false. Pass its answers as words."
        )


def with_classes(old: Shipped, outputs: Outputs, labels: Labels, new: Classes) -> Shipped:
    """The old model with its classes. Its answers may name any of the new model's, but only by name."""
    by_name = Classes(new.values)
    is_unnamed = old.classes is None and outputs.classes is None
    if is_unnamed and outputs.scores is None and outputs.answers is not None:
        is_in_their_terms = not by_name.lacks([*outputs.answers.present, *labels.present])
        old = dataclasses.replace(old, classes=by_name if is_in_their_terms else None)
    try:
        old = old.with_classes(outputs, labels)
        assert old.classes is not None
        # The new model's positive class may be in other terms, such as a name for a number.
        if old.positive is not None and old.classes.find(old.positive) < 0:
            old = dataclasses.replace(old, positive=_in_terms_of(old.classes, old.positive, new))
    except ValueError as error:
        raise LabelError(f"In `against`: {error}") from None
    return old


def refuse_unknown_threshold(old: Shipped, outputs: Outputs, plan: Plan) -> None:
    """Where the new model's threshold has moved, nothing says that an old score's is one half."""
    has_moved = isinstance(plan.rule, Threshold) and (plan.require or plan.rule.cut != 0.5)
    are_bare_scores = old.predictor.may_score_positive and outputs.answers is None
    if has_moved and are_bare_scores:
        raise LabelError(
            "The threshold is the new model's, and nothing says where the scores in `against` are "
            "cut. Pass the old model's answers, as in `scores > 0.5`."
        )


def _leanings(old: Shipped, predictions: Predictions) -> np.ndarray:
    """Its answers. Scores that have a threshold may lie anywhere, so they are cut at their median."""
    scores = predictions.scores
    if not (isinstance(old.rule, Threshold) and scores and scores.classes == 2):
        return predictions.answers
    gaps = scores.gaps()
    middle = np.median(gaps)
    by_turns = np.arange(len(gaps)) % 2  # tied rows go to both sides
    return np.where(gaps == middle, by_turns, gaps > middle)


def _in_terms_of(old: Classes, positive: object, new: Classes) -> int | None:
    return new.find(positive) if old.are_numbers and 0 <= new.find(positive) < len(old) else None


def outcomes(
    old: Shipped, outputs: Outputs, labels: Labels, new: Outcomes, new_classes: Classes
) -> OldOutcomes:
    """An old class is the new class of the same rows, or else the one of the same name."""
    assert old.classes is not None
    is_unexplained = outputs.has_one_score and outputs.are_logits is None
    is_unexplained = is_unexplained and not old.rule.CHANGES_ANSWERS
    new_scores = new.predictions.scores
    if is_unexplained and new_scores and new_scores.are_logits and new_scores.values.ndim == 1:
        raise LabelError(f"The model gives one logit a row. {_LOGIT_OR_PROBABILITY}")
    try:
        own, predictions = old.classes.positions(labels), old.predictions(outputs)
    except ValueError as error:
        raise LabelError(f"In `against`: {error}") from None
    if len(broken := predictions.not_finite()):
        raise ValueError(
            f"In `against`: the scores of row {broken[0]} (from 0) are NaN or infinite."
        )
    is_constant = predictions.answers.min() == predictions.answers.max() and own.min() < own.max()
    if is_constant and not (old.is_recorded or old.rule.CHANGES_ANSWERS or old.predictor.encoding):
        raise LabelError(
            "The model in `against` gives every row the same answer, as it may if `x` is scaled or "
            "encoded otherwise than it expects. Pass its answers on the inputs that it takes."
        )
    if _goes_by_position(old, outputs):
        check_numbering(_leanings(old, predictions), own, old.classes)
    if old.is_recorded:
        _refuse_other_order(predictions.answers, new)
    if is_unexplained:
        _refuse_if_better_as_logits(predictions, own)
    found = np.array([new_classes.find(value) for value in old.classes.values])
    if old.classes.are_numbers and new_classes.lacks(labels.present):  # the labels are numbers too
        found = np.arange(len(old.classes))
    positions = np.where((found < 0) | (found >= new.classes), SOME_OTHER, found)
    positions[own] = new.labels
    return OldOutcomes(
        Outcomes(own, predictions, len(old.classes), old.rule, old.positive_position), positions
    )


def are_unrelated(answers: np.ndarray, others: np.ndarray) -> bool:
    """Whether the answers vary, and yet say nothing of the `others`."""
    first, second = (Trait("", each, is_text=True) for each in (answers, others))
    is_varied = len(answers) - np.bincount(first.ranks).max() >= _MANY
    return bool(is_varied) and not is_related(first, second, _SOME)


def _refuse_other_order(answers: np.ndarray, new: Outcomes) -> None:
    """Answers in another order say nothing of the labels, nor of the new model's answers."""
    labels, own = new.labels, new.predictions.answers
    if not (are_unrelated(answers, labels) and are_unrelated(answers, own)):
        return
    if is_related(Trait("", own, is_text=True), Trait("", labels, is_text=True)):
        raise LabelError(
            "The answers in `against` are unrelated to the labels, as if their rows were in another "
            "order. Put them in that of the labels. If the old model really guesses, leave it out: "
            "the certificate shows the error of always answering the commonest class."
        )


def _refuse_if_better_as_logits(predictions: Predictions, labels: np.ndarray) -> None:
    """If scores from 0 to 1 are logits, the model always answers the scored class."""
    assert predictions.scores is not None
    as_logits = np.count_nonzero(labels != predictions.scores.positions[0])
    if as_logits < np.count_nonzero(labels != predictions.answers):
        raise LabelError(f"{_LOGIT_OR_PROBABILITY} It errs less if they are logits.")


def _goes_by_position(old: Shipped, outputs: Outputs) -> bool:
    """Whether outputs are matched to classes by position, because they have no names but numbers."""
    if old.predictor.encoding:
        return False
    headers = without_affixes(outputs.headers) if outputs.headers else ()
    names = outputs.classes or headers or (outputs.answers.present if outputs.answers else ())
    return all(isinstance(name, int | float) for name in typed([str(name) for name in names]))


def check_numbering(answers: np.ndarray, labels: np.ndarray, classes: Classes) -> None:
    """Raise if the model would be better with its classes in another order, beyond chance."""
    if answers.min() == answers.max():
        return
    answers, labels = answers.astype(np.int64), labels.astype(np.int64)
    tests = (_gain_of_best_order, _gain_across_halves)
    if not (gain := max(test(answers, labels, len(classes)) for test in tests)):
        return
    error = np.mean(answers != labels)
    raise LabelError(
        f"The model in `against` errs on {error:.1%} of the rows if its outputs stand for "
        f"{quoted(classes.values)}, and on {error - gain / len(labels):.1%} in another "
        "order (indicators). If it numbers its classes otherwise, the comparison would be false. Pass "
        "the labels, and its answers or the headers of its scores, as words."
    )


def _gain_of_best_order(answers: np.ndarray, labels: np.ndarray, count: int) -> int:
    """How many more rows the best order gets right, or 0 if chance explains them."""
    if count > _MOST_CLASSES:
        return 0
    pairs = np.bincount(answers * count + labels, minlength=count * count).reshape(count, count)
    rows, columns = scipy.optimize.linear_sum_assignment(pairs, maximize=True)
    is_moved = rows != columns
    gained = int(pairs[rows, columns][is_moved].sum())
    lost = int(pairs.diagonal()[is_moved].sum())
    # A model that guesses gains something from the best of all orders too.
    by_chance = math.sqrt(gained + lost) * (3 + math.sqrt(2 * math.lgamma(is_moved.sum() + 1)))
    return gained - lost if gained - lost > by_chance else 0


def _gain_across_halves(answers: np.ndarray, labels: np.ndarray, count: int) -> int:
    """The same for an order that the other half of the rows chose, which costs no allowance."""
    by_answer = np.argsort(answers, kind="stable")
    halves = by_answer[::2], by_answer[1::2]
    gained = lost = 0
    for choosing, judging in (halves, halves[::-1]):
        meant = _commonest(answers[choosing], labels[choosing], count)
        said = _commonest(labels[choosing], answers[choosing], count)
        own = np.arange(count)
        is_moved = (meant != own) & (said[meant] == own)
        is_touched = is_moved | np.isin(own, meant[is_moved])
        given, true = answers[judging], labels[judging]
        gained += int(np.count_nonzero(is_moved[given] & (meant[given] == true)))
        lost += int(np.count_nonzero(is_touched[given] & (given == true)))
    by_chance = _LEAST_Z * math.sqrt(gained + lost)
    return gained - lost if gained - lost > by_chance else 0


def _commonest(keys: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each class as a key, its commonest value, or itself if it has no row."""
    pairs, sizes = np.unique(keys * count + values, return_counts=True)
    rising = pairs[np.argsort(sizes, kind="stable")]
    found = np.arange(count)
    found[rising // count] = rising % count
    return found
