"""The old model of a comparison.

Misreading it makes it look bad, and so the new one look good. Its reading is therefore checked,
recorded and printed with its error.
"""

import dataclasses
import os
import warnings
from typing import Any

import numpy as np
from scipy import optimize

from keras_gibbs_core.certificates.certificate import Certificate, read_certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.holdout import recorded
from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.certificates.holdout.record import OldModel
from keras_gibbs_core.certificates.record import Decision
from keras_gibbs_core.predictors.predictions import TIE, Predictions, predictions_of
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Classes, Labels, listed

_MOST_CLASSES = 1000
# Numbering the classes otherwise must put right this share of the rows, and this many, to be suspect.
_SUSPECT_SHARE = 0.1
_SUSPECT_ROWS = 20


@dataclasses.dataclass(frozen=True)
class Judged:
    """Where the old model is surely wrong, and how it was read."""

    wrong: np.ndarray
    model: OldModel


def old_model(framework: Framework, against: Any, classes: Classes | None) -> Model:
    """A model, its recorded answers, or a certificate or its folder, whose cut-off then applies."""
    if isinstance(against, str | os.PathLike):
        against = read_certificate(framework, against)
    if isinstance(against, Certificate):
        return against._as_model()
    if isinstance(against, Outputs):
        return Model(None, against, classes)
    if recorded.is_column(against):
        return Model(None, Outputs.of(against, None, False), classes)
    runner = framework.runner(against)
    return Model(runner, None, classes if runner.encoding is None else None)


def judge(
    model: Model, outputs: Outputs, labels: Labels, positive: Any, tolerance: float | None = None
) -> Judged:
    """Count the old model's errors. A doubt counts for it, and so against the new one.

    `verify` gives the `tolerance`. Without one this is the issuer, whose reading is checked.
    """
    if len(outputs) != len(labels):
        raise ValueError(f"`against` has {len(outputs):,} rows and `y` has {len(labels):,}.")
    is_issuer = tolerance is None
    if tolerance is None:
        tolerance = 0.0 if model.runner is None else TIE
    try:
        classes = model.classes_for(outputs, labels, positive)
        if model.runner is None and positive is not None:
            outputs = recorded.of_second_class(outputs, Decision(classes.find(positive)))
        found = predictions_of(outputs, classes, model.decision, tolerance)
        positions = classes.positions(labels)
    except ValueError as error:
        raise ValueError(f"In `against`: {error}") from None
    if is_issuer and not model.decision.has_cutoff and outputs.are_numbered:
        _check_numbering(found, positions, classes)
    wrong = [found.decided(model.decision, shift) != positions for shift in (-1.0, 1.0)]
    weights = model.runner.weights_sha256() if model.runner else None
    one_score = None if model.decision.has_cutoff else outputs.one_score
    reading = OldModel(weights, classes.names, one_score, model.decision.min_confidence is not None)
    return Judged(wrong[0] & wrong[1] & ~found.unsure, reading)


def better_numbering(answers: np.ndarray, labels: np.ndarray, classes: Classes) -> str | None:
    """A sentence, if the model would be far better with its classes in another order."""
    count = len(classes)
    if count > _MOST_CLASSES or answers.min() == answers.max():
        return None
    pairs = np.bincount(answers.astype(np.int64) * count + labels, minlength=count * count)
    pairs = pairs.reshape(count, count)
    best = int(pairs[optimize.linear_sum_assignment(pairs, maximize=True)].sum())
    gain = best - int(np.trace(pairs))
    if gain < max(_SUSPECT_ROWS, _SUSPECT_SHARE * len(labels)):
        return None
    return (
        f"errs on {1 - np.trace(pairs) / len(labels):.1%} of the rows if its outputs stand for "
        f"{listed(classes.values)}, and on {1 - best / len(labels):.1%} in another order"
    )


def _check_numbering(found: Predictions, labels: np.ndarray, classes: Classes) -> None:
    """Refuse where the order was taken from the new model, and warn where the user gave numbers."""
    doubt = better_numbering(found.answers, labels, classes)
    if doubt is None:
        return
    message = (
        f"The model in `against` {doubt} (indicators). If it numbers its classes otherwise, the "
        "comparison is false. Pass its answers, or a function that gives them, in the labels' own terms."
    )
    if classes.values != tuple(range(len(classes))):
        raise ValueError(message)
    warnings.warn(message, stacklevel=5)
