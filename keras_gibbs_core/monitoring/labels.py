"""A batch's labels. One of a new class is an error of the model, and a class's new name is none."""

import contextlib
import dataclasses

import numpy as np

from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import USUAL_MISSING, spelling

_IMPLAUSIBLE = 1e-12
_MANY_ANSWERS = 10


def with_stand_ins(model: Shipped, sample: Sample) -> tuple[Labels, np.ndarray]:
    """The labels with a known one in place of each new class, and flags for those rows."""
    labels, classes = sample.labels, model.classes
    if classes is None:  # An early certificate does not say how many classes there are.
        outputs = model.outputs(sample.x, len(sample))
        classes = None if outputs.scores is None else Classes.numbered(outputs.width)
    unchanged = labels, np.zeros(len(labels), bool)
    if classes is None or labels.is_one_hot:
        return unchanged
    with contextlib.suppress(LabelError):
        classes.positions(labels)
        return unchanged
    present = labels.present
    known = [each for each in present if classes.find(each) >= 0]
    known = known or [each for each in present if each in range(len(classes))]
    if not known:  # Such labels are refused when they are matched to the classes.
        return unchanged
    new = set(present).difference(known)
    kinds = {spelling(each).isdigit() for each in known}
    for text in sorted(map(spelling, new)):
        if text in {"", *USUAL_MISSING} or text.startswith("-") or text.isdigit() not in kinds:
            raise LabelError(
                f"{labels.name} holds {text!r}, which is none of the classes and may stand for no "
                "label. Pass None or NaN for a missing label (--missing for a file). Name a new "
                f"class as the others are named, {quoted(known)}."
            )
    is_new = np.array([each in new for each in labels.values])[labels.codes]
    codes = np.where(is_new, labels.values.index(known[0]), labels.codes)
    return dataclasses.replace(labels, codes=codes), is_new


def refuse_renamed(positions: np.ndarray, outcomes: Outcomes, classes: Classes) -> None:
    """Raise if a new class has come while one that the model often answers has gone."""
    labelled = np.bincount(positions, minlength=len(classes) + 1)
    if not labelled[-1]:
        return
    answered = np.bincount(outcomes.predictions.answers, minlength=len(classes))
    is_gone = (labelled[:-1] == 0) & (answered >= min(_MANY_ANSWERS, len(positions) / 4))
    if gone := [classes.values[place] for place in np.flatnonzero(is_gone)]:
        raise LabelError(
            f"{labelled[-1]:,} label(s) are none of the classes, and no label is {quoted(gone)}, "
            "which the model often answers. If a class was renamed, pass its certified name. A new "
            "class counts in a batch that also holds the classes that the model answers."
        )


def refuse_one_class(record: Record, positions: np.ndarray) -> None:
    chance = (1 - (record.indicators.majority_error or 0.0) / 2) ** len(positions)
    if chance < _IMPLAUSIBLE and positions.min() == positions.max():
        raise refusal(
            "labelled_at_random",
            f"All {len(positions):,} labelled rows have one class, so they were chosen by their label.",
            "Label rows that are drawn at random",
        )
