"""Making a held-out certificate, from a model or from its recorded predictions."""

import dataclasses
import hashlib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.certificates import guard, rows
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.holdout import accounting, again, comparison, observing, recorded
from keras_gibbs_core.certificates.holdout.accounting import Sample
from keras_gibbs_core.certificates.holdout.observing import Model, Observed
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord, ModelFile
from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.certificates.record import Fingerprint
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.predictors.classes import given_classes
from keras_gibbs_core.predictors.predictions import (
    TIE,
    Predictions,
    not_finite,
    predictions_of,
)
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples import batches, pixels
from keras_gibbs_core.samples.labels import Classes, Labels
from keras_gibbs_core.samples.subgroups import Subgroups


def certify_model(
    framework: Framework,
    model: Any,
    x: Any,
    y: Any,
    request: Request,
    *,
    classes: Sequence[Any] | None = None,
    groups: Any = None,
    by: Any = None,
    against: Any = None,
    is_guarded: bool = True,
) -> Certificate:
    """Run the model on `x` and certify its answers. `is_guarded` is False for a split of our own."""
    is_dataset = batches.is_dataset(x)
    if is_dataset and not (groups is None and by is None and not recorded.is_column(against)):
        raise ValueError(
            "A dataset may shuffle its rows, so `groups`, `by` and recorded answers in `against` "
            "cannot be paired with them. Pass arrays."
        )
    rows.warn_if_misaligned(x=x, y=y, groups=groups, by=by, against=against)
    keeps_cutoff = isinstance(model, Certificate) and not request.has_cutoff
    request = again.with_its_cutoff(model, request) if isinstance(model, Certificate) else request
    new = _new_model(framework, model, x, request, given_classes(classes))
    assert new.runner is not None
    models = (
        [new] if against is None else [new, comparison.old_model(framework, against, new.classes)]
    )
    observed = observing.observe(models, x, y)
    outputs, *old_outputs = (run.outputs for run in observed.runs)
    assert outputs is not None
    _check_finite(outputs, is_counted=not (request.rates or old_outputs or by is not None))
    found = new.classes_for(outputs, observed.labels, request.positive)
    labels = found.positions(observed.labels)
    if is_guarded:
        _refuse_seen_rows(models, observed, labels)
    if keeps_cutoff:
        again.refuse_rows_that_chose_the_cutoff(model, outputs, "The model")
    predictions = predictions_of(outputs, found, request.decision(found), TIE)
    if outputs.are_numbered and (
        doubt := comparison.better_numbering(predictions.answers, labels, found)
    ):
        warnings.warn(
            f"The model {doubt} (indicators). Name them in order with `classes=`.", stacklevel=3
        )
    old = None
    if old_outputs and old_outputs[0] is not None:
        old = comparison.judge(models[1], old_outputs[0], observed.labels, request.positive)
    sample = _sample(predictions, labels, groups, by, old)
    counted = accounting.counted_rows(len(labels), sample.groups)
    digests.warn_about_repeats(observed.digests, observed.blocks, counted)
    row_digests = observed.digests
    if is_dataset:
        order = digests.canonical_order(row_digests, labels)
        sample = sample.take(order)
        row_digests = row_digests[order]
    fields, wrong = accounting.compute_fields(request, found, sample, old.model if old else None)
    record = HoldoutRecord(
        **fields,
        columns=new.columns,
        rows_sorted=is_dataset,
        one_score=None if request.has_cutoff else outputs.one_score,
        unlabelled=observed.labels.left_out,
        merged_labels=found.merged(observed.labels),
        pixels=pixels.scale_of(observed.blocks[0]) if len(observed.blocks) == 1 else None,
        data=digests.fingerprint(row_digests, sample.labels),
        weights_sha256=new.runner.weights_sha256(),
    )
    rows.warn_about_groups(record)
    return Certificate(record, sample.arrays() | {"wrong": wrong}, new.runner, framework)


def _new_model(
    framework: Framework, model: Any, x: Any, request: Request, classes: Classes | None
) -> Model:
    """A certificate's model keeps its columns and classes."""
    known = model._as_model() if isinstance(model, Certificate) else Model(framework.runner(model))
    assert known.runner is not None
    if known.runner.encoding is None:  # a table model has its own
        classes = classes or known.classes
    columns = known.columns if isinstance(x, pd.DataFrame) else None
    columns = columns or observing.column_names(x, known.runner)
    return Model(known.runner, None, classes, columns, request.from_logits, request.has_cutoff)


def _sample(
    predictions: Predictions,
    labels: np.ndarray,
    groups: Any,
    by: Any,
    old: comparison.Judged | None,
) -> Sample:
    subgroups = None if by is None else Subgroups.of(by, len(labels))
    codes = rows.group_codes(groups, len(labels))
    return Sample(predictions, labels, codes, subgroups, old.wrong if old else None)


def certify_predictions(
    y: Any,
    predictions: Any,
    *,
    delta: float = 0.05,
    per_class: bool = False,
    threshold: float | None = None,
    groups: Any = None,
    compared: int = 1,
    from_logits: bool | None = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    rates: Sequence[str] = (),
    by: Any = None,
    require: Mapping[str, float] | None = None,
    against: Any = None,
    model_file: files.PathLike | None = None,
) -> Certificate:
    """Guarantee a classifier's true rates from its recorded predictions on rows that it never saw.

    The model may be in any language. The certificate holds the predictions, so `verify` counts
    them again, and takes on trust that they are the model's.

    Args:
        y: the label of each row.
        predictions: an answer for each row in the labels' own terms, the probability of `positive`
            for each row, or a score for each row and class. One score a row is cut at 0.5 unless
            `threshold` or `require` says otherwise.
        delta: the chance that any statement of the certificate is false.
        per_class: also bound the error on each class, with half of δ.
        threshold: answer `positive` where its probability is above this.
        groups: a value a row, equal for rows that belong together. One random row a group is
            counted, so the claim is about a new group, and groups count equally.
        compared: how many models or thresholds, listed beforehand, are compared on these rows.
        from_logits: whether the scores are logits.
        classes: what the columns of scores, or answers that are class numbers, stand for.
        positive: the class that recall and precision are about. It may be left out for 0 and 1.
        rates: more to bound: "recall", "precision", "false_positive_rate",
            "negative_predictive_value", "answered_error" or "answered_share".
        by: a column, or a DataFrame of several. Each rate is then also bounded in each subgroup.
        require: one rate and the value that it must meet. The cut-off is then chosen for it.
        against: an old model's predictions for the same rows, to bound the difference in error.
        model_file: the model's file, whose name and hash are recorded.

    Returns:
        A `Certificate` without a model.

    Raises:
        ValueError: if the labels and predictions do not fit each other, or no cut-off meets `require`.

    Examples:
        >>> labels = ["stay"] * 300 + ["leave"] * 100
        >>> answers = ["stay"] * 310 + ["leave"] * 90
        >>> cert = certify_predictions(labels, answers, positive="leave", rates=["recall"])
        >>> round(cert.bound("recall"), 3)
        0.824
    """
    request = Request.checked(
        delta=delta,
        compared=compared,
        per_class=per_class,
        threshold=threshold,
        from_logits=from_logits,
        positive=positive,
        rates=rates,
        require=require,
    )
    rows.warn_if_misaligned(y=y, predictions=predictions, groups=groups, by=by, against=against)
    labels = Labels.of(y)
    is_named = classes is not None
    outputs = recorded.outputs_of(predictions, labels, request, is_named)
    old = None if against is None else recorded.outputs_of(against, labels, None, is_named)
    return certify_outputs(
        labels,
        outputs,
        request,
        classes=classes,
        groups=groups,
        by=by,
        old=old,
        model_file=model_file,
    )


def certify_outputs(
    labels: Labels,
    outputs: Outputs,
    request: Request,
    *,
    classes: Sequence[Any] | None = None,
    groups: Any = None,
    by: Any = None,
    old: Outputs | None = None,
    model_file: files.PathLike | None = None,
) -> Certificate:
    """`certify_predictions`, once it is known whether they are answers or scores."""
    if len(outputs) != len(labels):
        raise ValueError(f"There are {len(outputs):,} predictions and {len(labels):,} labels.")
    _check_finite(outputs, is_counted=False)
    model = Model(None, outputs, given_classes(classes))
    found = model.classes_for(outputs, labels, request.positive)
    if outputs.one_score and not request.has_cutoff:
        request = dataclasses.replace(request, threshold=0.5)
    decision = request.decision(found)
    predictions = predictions_of(recorded.of_second_class(outputs, decision), found, decision, 0.0)
    judged = None
    if old is not None:
        judged = comparison.judge(Model(None, old, model.classes), old, labels, request.positive)
    sample = _sample(predictions, found.positions(labels), groups, by, judged)
    fields, wrong = accounting.compute_fields(
        request, found, sample, judged.model if judged else None
    )
    record = HoldoutRecord(
        **fields,
        predictions="recorded",
        model_file=None if model_file is None else describe_file(Path(model_file)),
        unlabelled=labels.left_out,
        merged_labels=found.merged(labels),
        data=digests.fingerprint(None, sample.labels),
        weights_sha256=None,
    )
    rows.warn_about_groups(record)
    return Certificate(record, sample.arrays() | {"wrong": wrong}, None, Framework())


def describe_file(path: Path) -> ModelFile:
    with path.open("rb") as file:
        return ModelFile(path.name, hashlib.file_digest(file, "sha256").hexdigest())


def _check_finite(outputs: Outputs, *, is_counted: bool) -> None:
    broken = not_finite(outputs)
    if not broken.any():
        return
    problem = (
        f"The scores of {np.count_nonzero(broken):,} row(s) are NaN or infinite, the first being "
        f"row {int(np.argmax(broken))} (from 0)."
    )
    if not is_counted:
        raise ValueError(
            f"{problem} Give every row a score: leaving such rows out would hide them."
        )
    warnings.warn(f"{problem} They count as errors.", stacklevel=4)


def _refuse_seen_rows(models: list[Model], observed: Observed, labels: np.ndarray) -> None:
    def fingerprint() -> Fingerprint | None:
        if not observed.blocks or any(block.dtype == digests.DIGEST for block in observed.blocks):
            return None
        matrix = np.hstack([block.reshape(len(block), -1) for block in observed.blocks])
        return rows.fingerprint(rows.labelled_digests(matrix, labels))

    subjects = ("The model", "The model in `against`")
    for model, run, subject in zip(models, observed.runs, subjects, strict=False):
        if model.runner is not None and run.hashes is not None and run.telling is not None:
            guard.refuse_seen_rows(model.runner, run.hashes, run.telling, fingerprint, subject)
