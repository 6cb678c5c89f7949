"""What a model's outputs stand for. Only names decide it, and the user's own list."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples.classes import Classes, without_affixes
from keras_gibbs_core.samples.labels import Labels, plain
from keras_gibbs_core.tables.meaning import USUAL_MISSING, spelling

# A model would now and then answer a class that has this many rows.
_MANY_ROWS = 20
_MOST_ROWS = 100_000
_LEAST_Z = 4.5
_LIST_THEM = "list all classes with `classes=` (--class)"
# Words for missing that are also the usual opposite of a positive class.
_OPPOSITES = {"none", "nil", "missing", "-"}


def find_classes(
    outputs: Outputs, labels: Labels, positive: Any, *, may_score_positive: bool
) -> Classes:
    """The classes of a model for which the user has listed none."""
    if outputs.classes is not None:
        return Classes(outputs.classes)
    if outputs.scores is None:
        assert outputs.answers is not None
        return _of_answers(outputs.answers, labels, positive)
    if labels.is_numbered and outputs.headers is None and outputs.width == len(labels.values):
        return Classes(labels.values, takes_numbers=True)
    if outputs.scores.ndim == 1:
        return _of_one_score(labels, positive, may_score_positive)
    if outputs.headers is None:
        _refuse_digits_as_text(labels)
        return Classes.numbered(outputs.scores.shape[1])
    for names in (outputs.headers, without_affixes(outputs.headers)):
        if len(set(names)) == len(names) and not Classes(names).lacks(labels.present):
            _refuse_other_columns(outputs, [Classes(names).find(each) for each in labels.present])
            are_numbers = set(names) == set(range(len(names)))
            return Classes.numbered(len(names)) if are_numbers else Classes(names)
    raise LabelError(
        f"The scores' columns are {quoted(outputs.headers)}, and {labels.name} holds "
        f"{quoted(labels.present)}. Name each column by its class, or {_LIST_THEM}, in their order."
    )


def _refuse_digits_as_text(labels: Labels) -> None:
    """A library that is given them as text puts `10` before `2`."""
    texts = sorted(each for each in labels.present if isinstance(each, str) and each.isdecimal())
    if texts != sorted(texts, key=int):
        raise LabelError(
            f"{labels.name} holds numbers as text, so the scores' columns may be in the order "
            f"{quoted(texts)}. Name each column by its class, or {_LIST_THEM}, in their order."
        )


def refuse_unnamed_gap(outputs: Outputs, classes: Classes) -> None:
    """A library gives no column to a class that it never saw, and that may be any of them."""
    is_unnamed = outputs.classes is None and outputs.headers is None
    if is_unnamed and outputs.scores is not None and 1 < outputs.scores[0].size < len(classes):
        raise LabelError(
            f"There are scores for {outputs.width} of the {len(classes)} classes, and nothing says "
            "for which. Pass a column for each class, or name each column by its class."
        )


def _refuse_other_columns(outputs: Outputs, labelled: Sequence[int]) -> None:
    """Where the labels' classes hold all the probability, a column with more is no class."""
    assert outputs.scores is not None
    assert outputs.headers is not None
    some = outputs.scores[:1000]
    is_labelled = np.isin(np.arange(outputs.width), labelled)
    is_other = ~is_labelled & (some.max(axis=0) >= 0.5)
    if is_other.any() and np.allclose(some[:, is_labelled].sum(axis=1), 1, atol=0.02):
        others = [outputs.headers[at] for at in np.flatnonzero(is_other)]
        raise LabelError(
            f"The scores hold {quoted(others)} beside probabilities that add up to 1, so that is no "
            "class. Give only the columns of the classes."
        )


def _of_answers(answers: Labels, labels: Labels, positive: Any) -> Classes:
    """The labels say which classes there are, since a stray answer such as −100 is none."""
    if not Classes.numbered(2).lacks([*labels.present, *answers.present]):
        return _zero_and_one(labels)
    _refuse_placeholders(labels, answers)
    classes = Classes.of_labels(labels)
    _refuse_spellings_told_apart(classes, labels, answers)
    unknown = classes.lacks(answers.present)
    if len(classes) == 1:  # a file of positives alone, say
        second = [*unknown, *classes.lacks([] if positive is None else [plain(positive)])]
        if len(unknown) <= 1:
            return Classes((*classes.values, [*second, f"not {classes.values[0]}"][0]))
    if unknown:
        raise LabelError(
            f"The model answers {quoted(unknown)}, and {labels.name} holds only "
            f"{quoted(classes.values)}. Give both in the same terms. If the answers are class numbers, "
            f"or a class has no row, {_LIST_THEM}, in order."
        )
    return classes


def _refuse_spellings_told_apart(classes: Classes, labels: Labels, answers: Labels) -> None:
    """A model that answers both `c` and `C`, as the labels do, may mean two classes."""
    for spellings in classes.merged(labels):
        answered = [each for each in spellings if each in answers.present]
        if len(answered) > 1:
            raise LabelError(
                f"Both {labels.name} and the answers hold {quoted(answered)}, which may be one class "
                f"or several. If they are one, spell them alike. Otherwise {_LIST_THEM}."
            )


def refuse_numbers_like_names(outputs: Outputs, labels: Labels) -> None:
    """A reader of folders gives the folder `10` the number 2, since it sorts their names as text."""
    names = outputs.classes or (outputs.answers.present if outputs.answers else ())
    numbers = range(len(labels.values))
    if not (labels.is_numbered and names) or labels.values == tuple(numbers):
        return
    are_numbers = all(isinstance(each, int) for each in (*labels.values, *names))
    if are_numbers and all(each in numbers for each in names):
        raise LabelError(
            f"The dataset numbers its classes in the order {quoted(labels.values)}, so the model's "
            "answers may be those numbers or those names. Pass a function that gives the names as text."
        )


def refuse_inverted(scores: np.ndarray, labels: Labels, classes: Classes, scored: int) -> None:
    """Raise if a single score is lower in the class at the position `scored`, beyond chance."""
    rows = slice(None, None, 1 + len(scores) // _MOST_ROWS)
    is_known = ~np.isnan(scores[rows])
    is_scored = classes.positions(labels)[rows][is_known] == scored
    count, others = np.count_nonzero(is_scored), np.count_nonzero(~is_scored)
    ranks = pd.Series(scores[rows][is_known]).rank().to_numpy()
    # Mann and Whitney's test.
    wins = ranks[is_scored].sum() - count * (count + 1) / 2
    spread = math.sqrt(count * others * (len(ranks) + 1) / 12)
    if wins < count * others / 2 - _LEAST_Z * spread:
        name, other = classes.values[scored], classes.values[1 - scored]
        raise LabelError(
            f"The score would be read as that of {name!r}, but it is higher in the rows of {other!r}. "
            f"Give the score of {name!r}, or a score for each class. If the model is really that bad, "
            f"{_LIST_THEM}."
        )


def _zero_and_one(labels: Labels) -> Classes:
    are_truths = all(isinstance(value, bool) for value in labels.present)
    return Classes((False, True) if are_truths else (0, 1))


def _refuse_placeholders(labels: Labels, answers: Labels) -> None:
    """Rows that are marked −100 or `pending` would count as negatives, and water every rate down."""
    marks = [value for value in labels.present if _is_placeholder(value)]
    common = [labels.values[at] for at in np.flatnonzero(labels.counts >= _MANY_ROWS)]
    unanswered = Classes.of_labels(answers).lacks(dict.fromkeys([*marks, *common]))
    copied = [mark for mark in marks if np.array_equal(_holds(labels, mark), _holds(answers, mark))]
    for values, how in ((unanswered, "never answers"), (copied, "answers in just the same rows")):
        if values and len(labels.present) - len({*marks, *values}) >= 2:
            raise LabelError(
                f"{labels.name} holds {quoted(values)}, which the model {how} and which may stand "
                "for no label. Those rows may be the hard ones, so label them, or declare them unlabelled "
                f"(--missing). If it is a class, {_LIST_THEM}."
            )


def _holds(column: Labels, value: Any) -> np.ndarray:
    return np.array([spelling(each) == spelling(value) for each in column.values])[column.codes]


def _is_placeholder(value: Any) -> bool:
    text = spelling(value)
    return text in {"", *USUAL_MISSING} or bool(re.fullmatch(r"-[0-9]+", text))


def _of_one_score(labels: Labels, positive: Any, may_score_positive: bool) -> Classes:
    """The class whose score it is comes second."""
    if not Classes.numbered(2).lacks(labels.present):
        return _zero_and_one(labels)
    present = Classes.of_labels(labels)
    if len(present) > 2:  # a Categorical keeps the categories of rows that were left out
        present = Classes(tuple(each for each in present.values if each in labels.present))
    if len(present) > 2:
        raise LabelError(
            f"One score a row needs two classes, and {labels.name} holds {quoted(present.values)}. "
            "Give an answer a row, or a score a class."
        )
    if not may_score_positive:
        raise LabelError(
            f"{labels.name} holds {quoted(present.values)}, and the model scores its class 1. Name its "
            "classes 0 and 1 in order, with `classes=` (--class)."
        )
    if positive is None:
        raise LabelError(
            f"{labels.name} holds {quoted(present.values)}. Say whose probability the score is, with "
            "`positive=` (--positive)."
        )
    is_absent = len(present) == 1 and present.find(positive) < 0
    name = plain(positive) if is_absent else present.values[present.position(positive, "positive")]
    others = [value for value in present.values if value != name] or [f"not {name}"]
    if not labels.is_literal and spelling(others[0]) in {"", *USUAL_MISSING} - _OPPOSITES:
        raise LabelError(
            f"Beside {name!r}, {labels.name} holds only {others[0]!r}, which may stand for no label. "
            f"Label those rows, or if it is a class, {_LIST_THEM}, with {name!r} second."
        )
    return Classes((others[0], name))


def predictions_of(
    outputs: Outputs, classes: Classes, *, scored: int = 1, is_saved: bool = False
) -> Predictions:
    """Match outputs to `classes`. A single score is that of the class at the position `scored`."""
    own = _own_positions(outputs, classes)
    given = None
    if outputs.answers is not None and outputs.classes is not None and own is not None:
        places = Classes(outputs.classes).positions(outputs.answers)
        given = dataclasses.replace(outputs.answers, codes=places).renumbered(own, len(classes))
    elif outputs.answers is not None:
        given = classes.positions(outputs.answers)
    if outputs.scores is None:
        return Predictions(given)
    width = outputs.width
    if width > len(classes) or (outputs.scores.ndim == 1 and len(classes) > 2):
        raise LabelError(f"The model scores {width} classes, and {len(classes)} were named.")
    positions = own if own is not None and len(own) == width else tuple(range(width))
    if outputs.scores.ndim == 1:
        positions = (scored if own is None else positions[1],)
    scores = Scores(outputs.scores, positions, len(classes), bool(outputs.are_logits), is_saved)
    is_short = width < len(classes) and scores.are_probabilities
    if is_short and (outputs.scores.sum(axis=1) < 0.5).any():
        raise LabelError(
            f"There are probabilities for {width} of the {len(classes)} classes, and in some rows they "
            "add up to less than a half. Pass a column for each class."
        )
    predictions = Predictions(given, scores, outputs.tolerance)
    if outputs.has_one_score:
        predictions.needed_scores("One score a row")
    return predictions


def has_own_order(outputs: Outputs, classes: Classes) -> bool:
    """Whether the outputs name their classes, and those are not `classes` in that order."""
    return _own_positions(outputs, classes) not in (None, tuple(range(len(classes))))


def _own_positions(outputs: Outputs, classes: Classes) -> tuple[int, ...] | None:
    """Where the model's own classes are among `classes`. None if it has no names for them."""
    if outputs.classes is not None:
        found = _positions(outputs.classes, classes)
        if found is None:
            raise LabelError(
                f"The model's classes are {quoted(outputs.classes)}, and not {quoted(classes.values)}."
            )
        return found
    if outputs.headers is None:
        return None
    candidates = (outputs.headers, without_affixes(outputs.headers))
    for names in candidates:
        if (found := _positions(names, classes)) is not None:
            return found
    if any(len(classes.lacks(names)) < len(names) for names in candidates):
        raise LabelError(
            f"The scores' columns are {quoted(outputs.headers)}, and the classes are "
            f"{quoted(classes.values)}. Name all columns by their classes, or none."
        )
    return None


def _positions(names: Sequence[Any], classes: Classes) -> tuple[int, ...] | None:
    """By name. Names that are only 0, 1, ... stand for the classes in the order of their list."""
    found = tuple(map(classes.find, names))
    if min(found) >= 0 and len(set(found)) == len(found):
        return found
    are_numbers = set(names) == set(range(len(names))) and len(names) <= len(classes)
    return tuple(map(int, names)) if are_numbers else None
