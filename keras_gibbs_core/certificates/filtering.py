"""Rows that a model's answers have filtered, as when only flagged or approved cases get a label."""

import numpy as np

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.predictors.rules import Threshold
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.samples.premises.refusal import refusal

_ENOUGH_OTHERS = 10
_NEAREST = 30
_STEEPEST = 3
_LEAST_ROWS = 300  # among fewer, the nearest are no tail


def check(outcomes: Outcomes, *, has_chosen_cutoff: bool) -> None:
    """Raise if the new or the old model gives every row one answer, as if the others were left out.

    A cut-off that was chosen for a required rate may rightly lie below every score.
    """
    labels = outcomes.labels
    if labels.min() == labels.max():
        return
    possible = [outcomes.predictions.answers] if has_chosen_cutoff else outcomes.possible
    positive = outcomes.positive
    flags_all = [] if positive is None else [(each == positive).all() for each in possible]
    if any(flags_all):
        doubt = (
            "" if all(flags_all) else " Or its scores are rounded too coarsely for this threshold."
        )
        raise refusal(
            "labelled_at_random",
            "The model answers the positive class for every row, as it does if only flagged rows are "
            f"passed. Those say nothing of the positives that it misses.{doubt}",
            "Pass a random sample of all rows",
        )
    _check_right_answers(outcomes)
    models = {"The model": outcomes}
    if outcomes.old is not None:
        models["The model in `against`"] = outcomes.old.own
        _check_overlap(outcomes, outcomes.old.as_new(outcomes)[0])
    for subject, own in models.items():
        has_threshold = isinstance(own.rule, Threshold) and not (
            own is outcomes and has_chosen_cutoff
        )
        if _lacks_other_answers(own) or (has_threshold and _stops_at_threshold(own)):
            raise refusal(
                "labelled_at_random",
                f"{subject} gives every row the same answer, as it does if only flagged rows or only "
                "approved ones are passed. Those say nothing of the others.",
                "Pass a random sample of all rows",
            )


def _check_overlap(new: Outcomes, old: Outcomes) -> None:
    if new.classes == 2 and any(_never_meet(new.possible[0], old.possible[0])):
        raise refusal(
            "labelled_at_random",
            "No row gets one of the answers from both models, as if only the rows that either "
            "one flagged were passed. Those say nothing of the others.",
            "Pass a random sample of all rows",
        )


def _check_right_answers(outcomes: Outcomes) -> None:
    """A model that is never right about either class gets a bound that promises nothing."""
    if outcomes.classes != 2:
        return
    are_never_right = _never_meet(outcomes.possible[0], outcomes.labels)
    if sum(are_never_right) == 1 and not _is_inverted(outcomes, are_never_right.index(False)):
        raise refusal(
            "labelled_at_random",
            "One of the model's answers is common and never right, as in a log of the rows that it "
            "flagged and of the misses that were reported. Those say nothing of the others.",
            "Pass a random sample of all rows",
        )


def _is_inverted(outcomes: Outcomes, answer: int) -> bool:
    """Whether its scores run against the labels in the rows with this answer too, as a bad model's do."""
    scores, rows = outcomes.predictions.scores, outcomes.possible[0] == answer
    if scores is None:
        return False
    gaps = scores.gaps()
    by_label = [gaps[rows & (outcomes.labels == label)] for label in range(2)]
    return all(map(len, by_label)) and bool(np.median(by_label[1]) < np.median(by_label[0]))


def _never_meet(first: np.ndarray, second: np.ndarray) -> list[bool]:
    """For each of two classes, whether no row has it in both, though chance alone would give many."""
    flags = ((first == answer, second == answer) for answer in range(2))
    return [
        bool(one.mean() * other.sum() >= _ENOUGH_OTHERS and not (one & other).any())
        for one, other in flags
    ]


def _lacks_other_answers(outcomes: Outcomes) -> bool:
    """Where there are scores, they tell such rows from those of a model that is merely cautious."""
    answers, scores = outcomes.predictions.answers, outcomes.predictions.scores
    sure = answers[~outcomes.predictions.is_unsure]
    if not len(sure) or sure.min() < sure.max() or sure[0] < 0:
        return False
    if scores is not None:
        return not _is_silent(scores) and _stops_short(_leads(scores))
    return len(answers) - np.bincount(outcomes.labels).max() >= _ENOUGH_OTHERS


def _stops_at_threshold(outcomes: Outcomes) -> bool:
    assert isinstance(outcomes.rule, Threshold)
    if outcomes.passes[0].any() and not outcomes.passes[-1].all():
        return False
    distances = np.abs(outcomes.cut_values()[0] - outcomes.rule.cut)
    return not _is_silent(outcomes.predictions.needed_scores("A cut-off")) and _stops_short(
        distances
    )


def _is_silent(scores: Scores) -> bool:
    """A network without biases gives only zeros where no ReLU fires, so its own scores stop there."""
    return scores.are_logits and not scores.values.reshape(len(scores.values), -1).any(axis=1).all()


def _leads(scores: Scores) -> np.ndarray:
    """How far each row's highest score is above its second."""

    def lead(rows: slice) -> np.ndarray:
        best = np.partition(scores.matrix(rows), -2, axis=1)
        return best[:, -1] - best[:, -2]

    return scores.map(lead)


def _stops_short(distances: np.ndarray) -> bool:
    """Whether the rows crowd right up to a cut, so that ten or more should have lain beyond it."""
    positive = distances[distances > 0]
    if len(positive) < _LEAST_ROWS:
        return False
    width = np.partition(positive, _NEAREST)[_NEAREST]
    nearest = np.count_nonzero(distances <= width)
    further = np.count_nonzero(distances <= 2 * width) - nearest
    return bool(4 * distances.min() < width and further <= _STEEPEST * nearest)
