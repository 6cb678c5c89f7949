"""Making a certificate from a model's recorded predictions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates import candidates, issuing, stratified
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import ModelFile
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.predictors.recorded import Kind, Recorded
from keras_gibbs_core.predictors.rules import Largest, Threshold
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.provenance.audit.pool import Columns
from keras_gibbs_core.provenance.declared import Declared
from keras_gibbs_core.provenance.prevalence import COUNTED, ByClass
from keras_gibbs_core.samples import containers, indexes
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.roles import names_predictions, names_the_truth, role_of
from keras_gibbs_core.samples.sample import Sample


def certify_predictions(
    y: Any,
    predictions: Any,
    *,
    delta: float = 0.05,
    per_class: bool = False,
    sides: str = "one",
    threshold: float | None = None,
    groups: Any = None,
    compared: int = 1,
    from_logits: bool | None = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    rates: Sequence[str | Loss] = (),
    costs: Any = None,
    by: Any = None,
    require: Mapping[str, float] | None = None,
    against: Any = None,
    assume: Sequence[str] = (),
    model_file: files.PathLike | None = None,
    sampled_by: Any = None,
    prevalence: float | None = None,
) -> Certificate:
    """Guarantee a classifier's true rates from its recorded predictions on rows that it never saw.

    The model may be in any language. `verify` counts the predictions again, and takes on trust that
    they are the model's.

    Args:
        y: the label of each row.
        predictions: an answer for each row in the labels' own terms, the probability of `positive`
            for each row, or a score for each row and class. One score a row is cut at 0.5 unless
            `threshold` or `require` says otherwise.
        delta: the chance that any statement of the certificate is false.
        per_class: also bound the error on each class, with half of δ.
        sides: "both" also bounds each rate on its other side, which can show that a class is weak.
        threshold: answer `positive` where its probability is above this.
        groups: a value a row, equal for rows that belong together. One random row a group is
            counted, so the claim is about a new group, and groups count equally.
        compared: how many models or thresholds, listed beforehand, are compared on these rows.
        from_logits: whether the scores are logits.
        classes: what the columns of scores, or answers that are class numbers, stand for.
        positive: the class that recall and precision are about. It may be left out for 0 and 1.
        rates: more to bound, such as "recall", "precision", "f1", "auc", "macro_f1", "top_3_error"
            or a `Loss` of your own.
        costs: a table with a row for each label and a column for each answer. It adds "cost".
        by: a column, or a DataFrame of several. Each rate is then also bounded in each subgroup.
        require: one rate and the value that it must meet. The cut-off is then chosen for it.
        against: an old model's predictions for the same rows, to bound the differences from it.
        assume: premises that you know to hold whatever the rows show. The claim names them.
        model_file: the model's file, whose name and hash are recorded.
        sampled_by: each row's stratum, or "answer", if the rows to label were drawn at random within
            those. Pass all rows, with None for no label. The claim is then about this pool of rows.
        prevalence: the share of `positive` where the model is used, if the rows were drawn by class.

    Returns:
        A `Certificate` without a model.

    Raises:
        PremiseError: if the rows show that a guarantee would be void.
        ValueError: if the labels and predictions do not fit each other, or no cut-off meets `require`.

    Examples:
        >>> import numpy as np
        >>> order = np.random.default_rng(0).permutation(400)
        >>> labels = np.repeat(["stay", "leave"], [300, 100])[order]
        >>> answers = np.repeat(["stay", "leave"], [310, 90])[order]
        >>> cert = certify_predictions(labels, answers, positive="leave", rates=["recall"])
        >>> round(cert.bound("recall"), 3)
        0.824
    """
    request = Request.checked(
        delta=delta,
        compared=compared,
        per_class=per_class,
        sides=sides,
        threshold=threshold,
        positive=positive,
        rates=rates,
        costs=costs,
        require=require,
        assume=assume,
    )
    Recorded(predictions)  # a model is refused by name, before its rows are counted
    refuse_swapped(containers.own_name(y), predictions)
    _refuse_one_column_as_both(y, predictions)
    issuing.refuse_misaligned(predictions, y, request, against)
    if sampled_by is not None:
        stratified.refuse_options(groups=groups, prevalence=prevalence)
        indexes.refuse_misaligned(y=y, sampled_by=sampled_by, by=by, against=against)
        given = Columns(predictions, against, by=by, sampled_by=sampled_by)
        return stratified.certify(given, y, request, classes, from_logits, model_file)
    sample = dataclasses.replace(Sample.of(predictions, y, groups, by), is_recorded=True)
    request.refuse_if_both_answers_and_scores(predictions, from_logits)
    return certify_sample(
        sample,
        request,
        classes=classes,
        from_logits=from_logits,
        against=against,
        model_file=model_file,
        prevalence=prevalence,
        is_read=False,
    )


def refuse_swapped(labels_name: Any, predictions: Any) -> None:
    name = containers.own_name(predictions)
    roles = [role_of(labels_name), role_of(name)]
    if roles == ["answers", "labels"] or names_predictions(labels_name) or names_the_truth(name):
        raise ValueError(
            "The labels are named like predictions, or the predictions like labels "
            f"({labels_name}; {name}). Swap them, or rename them if they are the right way round."
        )


def _refuse_one_column_as_both(y: Any, predictions: Any) -> None:
    name = containers.own_name(y)
    has_its_name = bool(name) and name == containers.own_name(predictions)
    if has_its_name and np.array_equal(containers.as_plain(y), containers.as_plain(predictions)):
        raise ValueError(
            "The labels were passed as the predictions too, so no answer could be wrong. Pass the "
            "model's own answers. If these are its answers, give them another name."
        )


def certify_sample(
    sample: Sample,
    request: Request,
    *,
    kind: Kind | None = None,
    classes: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    against: Any = None,
    model_file: files.PathLike | None = None,
    prevalence: float | None = None,
    is_read: bool = True,
) -> Certificate:
    """`certify_predictions` for a sample of predictions. A command knows their `kind`."""
    if not (against is None or isinstance(against, Recorded) or Recorded.takes(against)):
        raise ValueError(
            "`against` must hold the old model's predictions, since there are no rows to run it on."
        )
    refuse_swapped(sample.labels.name, sample.x)
    provenance = Declared()
    if prevalence is not None:
        provenance = ByClass(prevalence=checks.fraction(prevalence, "prevalence"))
        request = dataclasses.replace(request, rates=(*request.rates, *COUNTED))
    listed = Classes.declared(classes)
    needs_scores = "scores" in request.needs()
    model = Shipped(
        Recorded(sample.x, kind),
        listed,
        None,
        from_logits,
        request.rule,
        request.positive,
        needs_scores,
    )
    if isinstance(request.rule, Largest) and model.outputs(None, len(sample)).has_one_score:
        request = dataclasses.replace(request, rule=Threshold(0.5))
        model = dataclasses.replace(model, rule=request.rule)
    framework = Framework()
    old = candidates.old_model(framework, against, listed, request.positive)
    new = candidates.Candidate(model)
    certificate = issuing.certify_held_out(
        framework, new, old, sample, request, is_read=is_read, provenance=provenance
    )
    if model_file is None:
        return certificate
    described = msgspec.structs.replace(certificate.record.model, file=ModelFile.of(model_file))
    return dataclasses.replace(
        certificate, record=msgspec.structs.replace(certificate.record, model=described)
    )
