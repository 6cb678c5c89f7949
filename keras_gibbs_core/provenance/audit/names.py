"""Which classes a pool has, and which one each label or answer names. No label adds a class."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples.classes import Classes, without_affixes
from keras_gibbs_core.samples.labels import Labels, plain, typed
from keras_gibbs_core.tables.meaning import USUAL_MISSING, spelling

NO_LABEL = -1
# A spreadsheet writes the classes 0 and 1 so.
TRUTHS = {"false": 0, "true": 1}
LIST_THEM = "Give them in the same terms, or list all classes with `classes=` (--class)."


@dataclasses.dataclass(frozen=True, eq=False)
class Matched:
    """A column whose names have been matched to the classes.

    Attributes:
        positions: each row's class, or `NO_LABEL`.
        other_classes: those that some row holds, and that the plan does not name.
        merged: the sets of spellings that counted as one class.
    """

    positions: np.ndarray
    other_classes: tuple[str, ...] = ()
    merged: tuple[tuple[str, ...], ...] = ()


def classes_of(outputs: Outputs, positive: Any, old: Labels | None) -> Classes:
    """The classes that the predictions name. If they name only X, the other is "not X"."""
    if outputs.scores is not None and not outputs.has_one_score:
        headers = outputs.headers
        return _of_headers(headers, positive) if headers else Classes.numbered(outputs.width)
    values = [] if outputs.answers is None else list(Classes.of_labels(outputs.answers).values)
    if len(values) < 2 and positive is not None:
        values += Classes(tuple(values)).lacks([plain(positive)])
    if not Classes.numbered(2).lacks(values):
        return Classes((False, True) if values and isinstance(values[0], bool) else (0, 1))
    if len(values) == 1:
        values.insert(0, _opposite(values[0], old))
    # If such a word were a class, a row that a labeller gave up on would count as labelled.
    marks = [value for value in values if spelling(value) in USUAL_MISSING]
    if marks and len(values) > 2:
        raise LabelError(
            f"The model answers {marks[0]!r}, which a labeller may write for no label. Rename it, as "
            "in 'no answer'. If it is a true class, list all classes with `classes=` (--class)."
        )
    return Classes(tuple(values))


def _opposite(name: Any, old: Labels | None) -> Any:
    """An old model that answers `name` and one other class names that class."""
    answers = () if old is None else Classes.of_labels(old.complete()).values
    others = Classes((name,)).lacks(answers)
    is_named = len(answers) == 2 and len(others) == 1 and spelling(others[0]) not in USUAL_MISSING
    return others[0] if is_named else f"not {name}"


def _of_headers(headers: tuple[Any, ...], positive: Any) -> Classes:
    """No label is there yet to tell whether the class of `p_cat` is `cat`."""
    whole, short = Classes(headers), without_affixes(headers)
    if tuple(map(str, short)) == whole.names:
        return whole
    for classes in () if positive is None else (whole, Classes(short)):
        if classes.find(positive) >= 0:
            return classes
    raise LabelError(
        f"The scores' columns are {quoted(headers)}, so the labels may be those or {quoted(short)}. "
        "List the classes with `classes=` (--class)."
    )


def is_open(plan: Plan) -> bool:
    """Whether the predictions name only the class X, so that the other is "not X"."""
    return plan.classes == (f"not {plan.classes[-1]}", plan.classes[-1])


def _places(plan: Plan, column: Labels) -> np.ndarray:
    """The class that each of the column's values names, or `NO_LABEL`. The last is for no value."""
    classes = Classes(typed(plan.classes))
    truths = TRUTHS if classes.values in ((0, 1), (1, 0)) else {}
    places = [classes.find(truths.get(spelling(value), value)) for value in column.values]
    return np.array([*places, NO_LABEL], np.int32)


def matched(
    plan: Plan, column: Labels, remedy: str = LIST_THEM, other_classes: Sequence[Any] = ()
) -> Matched:
    """Find each row's class by name alone. Only an empty entry is no label.

    A word that the plan does not name may be a class, a placeholder or a misspelling, so it is
    refused unless the user lists it in `other_classes`. It is then "not X" if the plan has that
    class, and otherwise a class that no model answers.
    """
    classes, places = Classes(typed(plan.classes)), _places(plan, column)
    given = column.take(column.codes >= 0)
    unnamed = {
        code: value
        for code, value in enumerate(column.values)
        if given.counts[code] and places[code] < 0 and spelling(value)
    }
    listed = {spelling(plain(value)) for value in other_classes}
    unknown = [value for value in unnamed.values() if spelling(value) not in listed]
    if column.is_one_hot:
        raise LabelError(f"{column.name} has a column a class. Give each row's class by name.")
    if unknown:
        raise LabelError(
            f"{column.name} holds {quoted(unknown)}, and the classes are {quoted(classes.values)}. "
            f"{remedy}"
        )
    places[list(unnamed)] = 0 if is_open(plan) else len(classes)
    others = tuple(sorted(set(map(spelling, unnamed.values()))))
    return Matched(places[column.codes], others, classes.merged(given))


def verdicts(plan: Plan, judge: Labels, answers: np.ndarray) -> np.ndarray:
    """Where the judge names no class, it agrees with the model. No reading can make a bound false.

    So the commonest word that names no class may stand for "not X".
    """
    places = _places(plan, judge)
    unnamed = judge.codes[(places[judge.codes] < 0) & (judge.codes >= 0)]
    if is_open(plan) and len(unnamed) and not (places[judge.codes] == 0).any():
        other = spelling(judge.values[np.bincount(unnamed).argmax()])
        if other and other not in USUAL_MISSING:
            places[:-1][[spelling(value) == other for value in judge.values]] = 0
    found = places[judge.codes]
    if judge.is_one_hot or np.mean(found < 0) > 0.5:
        raise LabelError(
            f"{judge.name} names none of the classes {quoted(plan.classes)} in most rows."
        )
    return np.where(found < 0, answers, found).astype(np.int32)
