"""Predictions that come as values, and the old model of a comparison."""

import dataclasses
from typing import Any

import numpy as np

from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.certificates.record import Decision
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Classes, Labels


def is_column(value: Any) -> bool:
    """Whether `value` holds predictions, and is not a model."""
    return isinstance(value, list | tuple) or hasattr(value, "__array__")


def outputs_of(values: Any, labels: Labels, request: Request | None, is_named: bool) -> Outputs:
    """Read recorded predictions. Beside labels that are text, a column of numbers must be scores."""
    if not is_column(values):
        raise ValueError(
            f"Expected predictions for each row. Received: {type(values).__name__}. For a model, "
            "use `certify_holdout`."
        )
    is_text = all(isinstance(value, str) for value in labels.values) and not labels.is_from_file
    if request is None:
        return Outputs.of(values, None, False)
    _refuse_if_both_answers_and_scores(values, request)
    has_positive = request.positive is not None and is_text and not is_named
    return Outputs.of(values, request.from_logits, request.has_cutoff or has_positive)


def _refuse_if_both_answers_and_scores(values: Any, request: Request) -> None:
    """1.0 is the answer 1, and as a score of the positive class 0 it is the answer 0."""
    if request.has_cutoff or request.from_logits or Classes((0, 1)).find(request.positive) != 0:
        return
    array = np.asarray(values)
    if array.dtype.kind == "f" and array.shape[1:] in ((), (1,)) and np.isin(array, (0, 1)).all():
        raise ValueError(
            "The predictions are all 0.0 or 1.0, which could be answers or probabilities of the "
            "positive class 0. Pass answers as integers, or scores with threshold=0.5."
        )


def of_second_class(outputs: Outputs, decision: Decision) -> Outputs:
    """A recorded score is that of the positive class, and `Outputs` holds that of the second."""
    if outputs.scores is None or not outputs.one_score or decision.positive != 0:
        return outputs
    other = -outputs.scores if outputs.are_logits else 1 - outputs.scores
    pair = np.stack([outputs.scores, other], axis=1)
    return dataclasses.replace(
        outputs, scores=pair / 2 if outputs.are_logits else pair, headers=None
    )
