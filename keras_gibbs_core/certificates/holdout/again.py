"""Certifying a certificate's model on new rows, as it ships: with its columns, classes and cut-off."""

import dataclasses

from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.guard import SeenDataError
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.predictors.classes import unknown_positive
from keras_gibbs_core.predictors.predictions import predictions_of
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Classes
from keras_gibbs_core.samples.seen import Sketch


def with_its_cutoff(earlier: Certificate, request: Request) -> Request:
    """The earlier cut-off stays, unless the request has its own."""
    record = earlier._record
    if not isinstance(record, HoldoutRecord):
        return request
    if request.from_logits is None:
        request = dataclasses.replace(request, from_logits=record.from_logits)
    if request.positive is None:
        request = dataclasses.replace(request, positive=record.positive)
    decision = record.decision()
    if request.has_cutoff or not decision.has_cutoff:
        return request
    threshold = decision.threshold
    if threshold is not None and request.positive is not None:
        classes = Classes.named(record.class_names or ("0", "1"))
        if (position := classes.find(request.positive)) < 0:
            raise unknown_positive(request.positive, classes)
        if position != decision.positive:  # the same classifier, seen from the other class
            threshold = round(1 - threshold, 12)
    rates = request.rates or record.rates
    return dataclasses.replace(
        request, threshold=threshold, min_confidence=decision.min_confidence, rates=rates
    )


def refuse_rows_that_chose_the_cutoff(earlier: Certificate, outputs: Outputs, subject: str) -> None:
    """Such rows are known by their scores, which the earlier certificate stores."""
    record = earlier._record
    if not isinstance(record, HoldoutRecord) or record.require is None:
        return
    name = "confidence" if record.threshold is None else "scores"
    found = predictions_of(outputs, Classes.named(record.class_names or ()), record.decision(), 0.0)
    sketch = Sketch()
    sketch.add(earlier._arrays[name][:, None])
    if sketch.overlaps(getattr(found, name)[:, None]):
        raise SeenDataError(
            f"{subject} got its cut-off from these rows, or many of them, so a new guarantee at that "
            "cut-off would be false. Pass other rows, or choose the cut-off again with `require`."
        )
