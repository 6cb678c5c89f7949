"""Checking a held-out certificate: its rows, its predictions, and then every number."""

import contextlib
import dataclasses
from collections.abc import Iterator

import msgspec
import numpy as np

from keras_gibbs_core.certificates.holdout import accounting, comparison, observing, recorded
from keras_gibbs_core.certificates.holdout.accounting import Sample
from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.certificates.record import VerificationError
from keras_gibbs_core.claims import cutoffs
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.predictors.predictions import (
    TIE,
    Predictions,
    doubt,
    predictions_of,
)
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.provenance.evidence import (
    DataError,
    Evidence,
    Findings,
    same,
    same_data,
    same_rows,
    same_size,
)
from keras_gibbs_core.samples.labels import Classes, LabelError, Labels
from keras_gibbs_core.samples.subgroups import MAX_SUBGROUPS, Subgroups

# Stored values that decide no count need only be near the verifier's.
LOOSE = 100 * TIE


@contextlib.contextmanager
def labels_must_fit() -> Iterator[None]:
    try:
        yield
    except LabelError as error:
        raise DataError(f"The data differ. {error}") from None


def check(record: HoldoutRecord, evidence: Evidence, findings: Findings) -> HoldoutRecord:
    """Return the record that its own choices, the data and the predictions give."""
    if not record.class_names:
        raise VerificationError("`class_names` is missing.")
    try:
        request = Request.of(record)
        classes = Classes.named(record.class_names)
        request.decision(classes)
    except ValueError as error:
        raise VerificationError(f"The certificate's options are not valid. {error}") from None
    stored = stored_sample(record, evidence)
    with labels_must_fit():
        if record.predictions == "recorded":
            _check_recorded(record, request, classes, stored, evidence, findings)
        else:
            _check_model(record, request, classes, stored, evidence, findings)
    _check_subgroups(stored, evidence, findings)
    try:
        fields, wrong = accounting.compute_fields(
            request, classes, stored, record.against.model if record.against else None
        )
    except cutoffs.RequirementError as error:
        raise VerificationError(f"The stored predictions do not meet `require`. {error}") from None
    same_rows("wrong", wrong != evidence.array("wrong", "b", wrong.shape))
    return msgspec.structs.replace(record, **fields)


def stored_sample(record: HoldoutRecord, evidence: Evidence) -> Sample:
    """The stored arrays, once each has the shape and range that the record gives it."""
    shape = (record.data.rows,)
    count = len(record.class_names or ())
    unsure = evidence.array("unsure", "b", shape)
    numbers = {name: evidence.array(name, "f", shape) for name in record.stored}
    for name, values in numbers.items():
        is_excused = unsure & (record.require is None)
        if not (((values >= 0) & (values <= 1 + 1e-6)) | is_excused).all():
            raise VerificationError(f"The array `{name}` does not hold probabilities.")
    needed = Request.of(record).decision(Classes.named(record.class_names or ()))
    if (
        needed.has_cutoff
        and ("confidence" if needed.threshold is None else "scores") not in numbers
    ):
        raise VerificationError(
            "The certificate has a cut-off, and no probabilities to apply it to."
        )
    tolerance = TIE if record.predictions == "model" else 0.0
    answers = evidence.positions("answers", shape, count)
    subgroups = None
    if record.by:
        sizes = np.array([len(column.values) for column in record.by])
        subgroups = Subgroups(
            record.by, evidence.positions("subgroups", (*shape, len(sizes)), sizes)
        )
        names = [name for each, _ in subgroups.each() for name in each]
        if not len(set(names)) == len(names) <= MAX_SUBGROUPS:
            raise VerificationError("`by` repeats a subgroup, or has too many.")
    return Sample(
        Predictions(answers, unsure, numbers.get("scores"), numbers.get("confidence"), tolerance),
        evidence.positions("labels", shape, count),
        evidence.groups(*shape),
        subgroups,
        evidence.array("old_wrong", "b", shape) if record.against else None,
    )


def _check_recorded(
    record: HoldoutRecord,
    request: Request,
    classes: Classes,
    stored: Sample,
    evidence: Evidence,
    findings: Findings,
) -> None:
    if evidence.runner is not None:
        raise VerificationError(
            "The certificate is of recorded predictions, so it has no model to run."
        )
    labels = Labels.of(evidence.y)
    same_size(record.data, len(labels))
    positions = classes.positions(labels)
    same_data(record.data, digests.fingerprint(None, positions), findings, "labels")
    same_rows("labels", positions != stored.labels)
    findings.labels = labels
    findings.depth = "no model was run"
    findings.trusted.append("The recorded predictions are those of the model that will be used.")
    if evidence.x is not None:
        is_scored = bool(record.stored)
        outputs = evidence.x
        if not isinstance(outputs, Outputs):
            outputs = Outputs.of(evidence.x, record.from_logits, is_scored)
        same_size(record.data, len(outputs))
        outputs = recorded.of_second_class(outputs, record.decision())
        _same_predictions(record, request, classes, stored, outputs, np.arange(len(labels)))
        findings.checked.append("The recorded predictions are the ones that were given.")
    old = Model(None) if evidence.against is None else _old_model(record, evidence)
    _check_old(record, stored, old, old.recorded, labels, np.arange(len(labels)), findings)


def _check_model(
    record: HoldoutRecord,
    request: Request,
    classes: Classes,
    stored: Sample,
    evidence: Evidence,
    findings: Findings,
) -> None:
    runner = evidence.runner
    if runner is not None and runner.weights_sha256() is not None:
        same("weights_sha256", record.weights_sha256, runner.weights_sha256())
    if evidence.y is not None:
        same_size(record.data, len(evidence.y))
    models = [Model(runner, None, classes, record.columns, record.from_logits, request.has_cutoff)]
    if evidence.against is not None:
        models.append(_old_model(record, evidence))
    observed = observing.observe(models, evidence.x, evidence.y)
    same_size(record.data, len(observed.labels))
    positions = classes.positions(observed.labels)
    order = np.arange(len(positions))
    if record.rows_sorted:
        order = digests.canonical_order(observed.digests, positions)
    same_data(record.data, digests.fingerprint(observed.digests[order], positions[order]), findings)
    same_rows("labels", positions[order] != stored.labels)
    findings.labels = observed.labels
    if (outputs := observed.runs[0].outputs) is None:
        findings.depth = "no model was run"
        findings.trusted.append(
            "The recorded answers are the model's: it is not stored, or does not load here. Pass "
            "`model=` to run it."
        )
    else:
        models[0].classes_for(outputs, observed.labels, record.positive)
        _same_predictions(record, request, classes, stored, outputs, order)
        same("one_score", record.one_score, None if request.has_cutoff else outputs.one_score)
        findings.depth = "the model was run again on the rows"
        findings.is_recounted = True
        findings.checked.append("The model's errors were counted again.")
    old = observed.runs[1].outputs if models[1:] else None
    _check_old(record, stored, models[-1], old, observed.labels, order, findings)


def _same_predictions(
    record: HoldoutRecord,
    request: Request,
    classes: Classes,
    stored: Sample,
    outputs: Outputs,
    order: np.ndarray,
) -> None:
    """The stored predictions must allow for every answer that the verifier gets."""
    kept = stored.predictions
    decision = request.decision(classes) if request.require else record.decision()
    try:
        exact = predictions_of(outputs, classes, decision, 0.0).take(order)
        loose = predictions_of(outputs, classes, decision, LOOSE).take(order)
    except ValueError as error:
        raise VerificationError(
            f"The model's outputs do not fit the certificate. {error}"
        ) from None
    same_rows("unsure", (exact.unsure & ~kept.unsure) | (kept.unsure & ~loose.unsure))
    if decision.threshold is None:
        same_rows("answers", (exact.answers != kept.answers) & ~kept.unsure)
    for name in record.stored:
        found, values = getattr(exact, name), getattr(kept, name)
        if found is not None:
            same_rows(name, np.abs(found - values) > doubt(values, LOOSE) + 1e-12)
    if decision.has_cutoff:
        shipped = exact.decided(record.decision())
        allowed = [shipped == kept.decided(record.decision(), shift) for shift in (-1.0, 1.0)]
        same_rows("the cut-off", ~(allowed[0] | allowed[1] | kept.unsure))
    if request.require:
        counted = dataclasses.replace(stored, predictions=exact).counted()
        share = accounting.statement_share(request, stored)
        tests = cutoffs.run_tests(
            counted.predictions, counted.labels, decision, request.require, share
        )
        if (record.threshold or record.min_confidence) not in tests.cutoffs[tests.passed]:
            raise VerificationError("With these scores, the cut-off does not meet `require`.")


def _old_model(record: HoldoutRecord, evidence: Evidence) -> Model:
    """The verifier's old model, read with the classes that the issuer read it with."""
    if record.against is None:
        raise VerificationError("The certificate compares with no other model.")
    classes = Classes.named(record.against.model.class_names)
    return comparison.old_model(evidence.framework, evidence.against, classes)


def _check_old(
    record: HoldoutRecord,
    stored: Sample,
    model: Model,
    outputs: Outputs | None,
    labels: Labels,
    order: np.ndarray,
    findings: Findings,
) -> None:
    if record.against is None or stored.old_wrong is None:
        return
    if outputs is None:
        findings.cautions.append(
            "The old model's errors were not counted again, so the comparison rests on the issuer's "
            "word. Pass `against=` (--against) to count them."
        )
        return
    try:
        exact, loose = (
            comparison.judge(model, outputs, labels, record.positive, tolerance)
            for tolerance in (0.0, LOOSE)
        )
    except ValueError as error:
        raise VerificationError(str(error)) from None
    if exact.model.weights_sha256 and record.against.model.weights_sha256:
        same("against.model", record.against.model, exact.model)
    same_rows(
        "old_wrong",
        (stored.old_wrong & ~exact.wrong[order]) | (loose.wrong[order] & ~stored.old_wrong),
    )
    findings.checked.append("The old model's errors were counted again.")


def _check_subgroups(stored: Sample, evidence: Evidence, findings: Findings) -> None:
    if evidence.by is None:
        if stored.subgroups:
            findings.trusted.append(
                "The stored subgroups are the real ones. Pass `by=` to check them."
            )
        return
    given = Subgroups.of(evidence.by, len(stored.labels))
    if stored.subgroups is None or not np.array_equal(given.words(), stored.subgroups.words()):
        raise VerificationError("The subgroups differ from those that the certificate stores.")
    findings.checked.append("The subgroups are the certificate's.")
