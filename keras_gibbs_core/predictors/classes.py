"""Finding a model's classes, from what it says about itself, the user's list, or the rows."""

import warnings
from collections.abc import Sequence
from typing import Any

from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Classes, LabelError, Labels, listed, plain

MAX_CLASSES = 1_000_000
_MANY_ROWS = 0.1


def given_classes(classes: Sequence[Any] | None) -> Classes | None:
    """The user's `classes=`. Numbers may stand for them only if they are not numbers themselves."""
    if classes is None:
        return None
    values = () if isinstance(classes, str) else tuple(map(plain, classes))
    if len(values) < 2:
        raise ValueError(f"`classes` must list at least two classes. Received: {classes!r}.")
    found = Classes(values)
    return Classes(values, takes_numbers=len(found.lacks(range(len(values) + 1))) > len(values))


def find_classes(
    outputs: Outputs, labels: Labels, positive: Any, *, is_of_positive: bool
) -> Classes:
    """The classes of a model that the user has not named.

    `is_of_positive` says whether a single score is that of `positive`, or of the model's class 1.
    """
    if outputs.classes is not None:
        return _own_classes(outputs, labels)
    if outputs.scores is None:
        return _classes_of_answers(Labels.of(outputs.answers, "The column of answers"), labels)
    if outputs.scores.ndim == 1:
        return _two_classes(labels, positive, is_of_positive)
    if outputs.headers and not Classes(outputs.headers).lacks(labels.present):
        return Classes(outputs.headers)
    return Classes.numbered(outputs.scores.shape[1], labels)


def _are_class_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int) and 0 <= value < MAX_CLASSES for value in values)


def _own_classes(outputs: Outputs, labels: Labels) -> Classes:
    own = Classes(outputs.classes or ())
    if labels.is_from_file and own.values == tuple(range(len(own))):
        return Classes.numbered(len(own), labels)
    if labels.is_from_file and own.lacks(labels.present) and _are_class_numbers(own.values):
        # It was fitted on what `load` returned, and a class was absent from its training rows.
        is_text = not any(isinstance(value, int) for value in labels.values)
        return Classes(labels.values, takes_numbers=True) if is_text else own
    unknown = own.lacks(labels.present)
    has_all = len(labels.present) - len(unknown) == len(own)
    if unknown and has_all and _are_class_numbers(labels.present) and outputs.answers is not None:
        warnings.warn(
            f"The model never answers {listed(unknown)}, so those rows count as errors.",
            stacklevel=5,
        )
        return Classes((*own.values, *sorted(unknown)))
    return own


def _two_classes(labels: Labels, positive: Any, is_of_positive: bool) -> Classes:
    """The classes of a single score, which is that of the second."""
    if labels.is_from_file and len(labels.values) == 2 and (positive is None or not is_of_positive):
        return Classes.numbered(2, labels)
    zero_and_one = Classes((0, 1))
    if not zero_and_one.lacks(labels.present):
        return zero_and_one
    if len(labels.present) > 2:
        raise LabelError(
            f"One score a row needs two classes, and `y` holds {listed(labels.present)}. Give an "
            "answer a row, or a score a class with `classes=`."
        )
    if not is_of_positive:
        raise LabelError(
            f"`y` holds {listed(labels.present)}, and the model scores its class 1. Name its classes 0 "
            "and 1 in order, with `classes=` (--class)."
        )
    if positive is None:
        raise LabelError(
            f"`y` holds {listed(labels.present)}. Say whose probability the score is, with "
            "`positive=` (--positive)."
        )
    present = Classes(tuple(labels.present))
    position = present.find(positive)
    if position < 0 and len(present) == 2:
        raise unknown_positive(positive, present)
    name = plain(positive) if position < 0 else present.values[position]
    others = [value for value in present.values if value != name] or [f"not {name}"]
    return Classes((others[0], name))


def unknown_positive(positive: Any, classes: Classes) -> LabelError:
    return LabelError(
        f"`positive` is {positive!r}, which is not one of the classes, {listed(classes.values)}."
    )


def _classes_of_answers(answers: Labels, labels: Labels) -> Classes:
    if labels.is_from_file:
        is_numbered = _are_class_numbers(answers.values) and max(answers.values) < len(
            labels.values
        )
        if is_numbered and not answers.is_from_file:
            return Classes(labels.values, takes_numbers=True)
    known = Classes(tuple(labels.values))
    extra = known.lacks(answers.present)
    values = [*known.values, *extra]
    if _are_class_numbers(values) and max(values) < 2:
        return Classes((False, True) if isinstance(labels.values[0], bool) else (0, 1))
    if len(extra) > max(10, 2 * len(known)) and _share(answers, extra) > 0.5:
        raise LabelError(
            f"The answers are {listed(extra)}, which `y` never holds. If they are percentages, "
            "divide them by 100."
        )
    _refuse_two_vocabularies(answers, labels, extra)
    if _are_class_numbers(known.values) and 0 in values:
        largest = max(value for value in values if _are_class_numbers([value]))
        others = [value for value in extra if not _are_class_numbers([value])]
        return Classes((*range(max(2, largest + 1)), *others))
    return Classes(tuple(sorted(values, key=lambda value: (isinstance(value, str), value))))


def _refuse_two_vocabularies(answers: Labels, labels: Labels, extra: list[Any]) -> None:
    """A rare class may be absent from either column. Common ones in both mean two spellings."""
    unanswered = Classes(tuple(answers.present)).lacks(labels.present) if extra else []
    if unanswered and min(_share(answers, extra), _share(labels, unanswered)) > _MANY_ROWS:
        raise LabelError(
            f"`y` holds {listed(unanswered)}, which the model never answers, and it answers "
            f"{listed(extra)}, which `y` never holds. Give both in the same terms. If the answers "
            "are class numbers, name them in order with `classes=` (--class)."
        )


def _share(column: Labels, values: list[Any]) -> float:
    wanted = set(values)
    return column.counts[[value in wanted for value in column.values]].sum() / len(column)
