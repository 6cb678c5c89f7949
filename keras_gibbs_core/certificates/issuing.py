"""Making a certificate, for a model on held-out rows or for one that a method has trained."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.certificates import candidates, comparison, counting
from keras_gibbs_core.certificates.candidates import Candidate
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.counting import Examined
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import (
    PACKAGE_VERSION,
    Grouping,
    Model,
    OldModel,
    Record,
    Rows,
)
from keras_gibbs_core.claims.baseline import baseline_of
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.claims.statements import with_chosen_rule
from keras_gibbs_core.predictors.classes import has_own_order
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.rules import Threshold
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.provenance.base import CUTOFF_ROWS, Count
from keras_gibbs_core.provenance.declared import Declared
from keras_gibbs_core.provenance.kinds import AnyProvenance
from keras_gibbs_core.provenance.trained import Training, guard_of
from keras_gibbs_core.samples import containers, hashing, indexes
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.roles import names_predictions
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import Seen


def certify_model(
    framework: Framework,
    model: Any,
    x: Any,
    y: Any,
    request: Request,
    *,
    classes: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    groups: Any = None,
    by: Any = None,
    against: Any = None,
) -> Certificate:
    """Run a model, or a certificate's, on held-out rows. `x` may be a `Sample` or a dataset."""
    refuse_misaligned(x, y, request, against)
    if names_predictions(name := containers.own_name(y)):
        raise ValueError(
            f"The labels are named like predictions ({name}). Pass the true labels, or rename these."
        )
    source = counting.source_of(x, y, groups, by)
    listed = Classes.declared(classes)
    new, request = candidates.new_model(framework, model, source, request, listed, from_logits)
    old = candidates.old_model(framework, against, listed, request.positive)
    return certify_held_out(framework, new, old, source, request, is_read=isinstance(x, Sample))


def refuse_misaligned(x: Any, y: Any, request: Request, against: Any) -> None:
    losses = {f"the loss {each.name!r}": each.values for each in request.losses}
    indexes.refuse_misaligned(x=x.x if isinstance(x, Sample) else x, y=y, against=against, **losses)


def certify_held_out(
    framework: Framework,
    new: Candidate,
    old: Candidate | None,
    source: Any,
    request: Request,
    *,
    is_read: bool,
    provenance: Declared | None = None,
) -> Certificate:
    """Take the steps of `counting` on held-out rows.

    `is_read` says that this package read the labels, so that no other reader numbered them.
    """
    if request.losses and not isinstance(source, Sample):
        raise ValueError("A dataset may shuffle its rows, so a loss cannot be paired with them.")
    examined = counting.examine(new.shipped, source, old.shipped if old else None)
    sample = examined.sample
    if not is_read:
        examined.classes.refuse_ambiguous(sample.labels)
        examined.classes.refuse_renumbered(sample.labels)
    plan = request.plan(examined.classes, sample.by, has_old=old is not None)
    plan = counting.for_its_classes(plan, examined.labels)
    if old is not None and old.earlier is None:  # a certificate says where its model is cut
        comparison.refuse_unknown_threshold(examined.models[1], examined.replies[1].outputs, plan)
    outcomes = counting.checked_outcomes(examined, plan, request.losses)
    is_new = counting.unseen_rows(examined, request.assumed)
    provenance = provenance or Declared()
    count = counting.restricted(provenance.count(sample), is_new)
    only_new = is_new is not None
    record = _checked_record(
        plan, provenance, (new, old), examined, outcomes, count, request.assumed, only_new=only_new
    )
    cutoff_rows = new.cutoff_rows
    if plan.require is not None and sample.hashes is not None:
        cutoff_rows = Seen.of(sample.hashes)
    arrays = cutoff_rows.arrays(CUTOFF_ROWS) if cutoff_rows else {}
    return _certificate(framework, record, arrays, examined)


def certify_trained(
    framework: Framework,
    plan: Plan,
    classes: Classes,
    sample: Sample,
    training: Training,
    assumed: tuple[str, ...],
    old: Candidate | None = None,
) -> Certificate:
    """Certify what a method has trained on `sample`, as `premises.before_training` returned it."""
    provenance: Any = training.provenance
    network = provenance.network(plan, training.arrays)
    arrays = training.arrays | guard_of(sample, network)
    predictor = framework.network_predictor(network, arrays)
    columns = None if predictor.encoding else containers.column_names(sample.x)
    model = Shipped(predictor, classes, columns, rule=plan.rule, positive=plan.positive)
    examined = counting.examine(model, sample, old.shipped if old else None)
    outcomes, count = counting.checked_outcomes(examined, plan), training.count
    record = _checked_record(
        plan, provenance, (Candidate(model), old), examined, outcomes, count, assumed
    )
    return _certificate(framework, record, arrays, examined)


def _checked_record(
    plan: Plan,
    provenance: AnyProvenance,
    models: tuple[Candidate, Candidate | None],
    examined: Examined,
    outcomes: Outcomes,
    count: Count,
    assumed: tuple[str, ...],
    *,
    only_new: bool = False,
) -> Record:
    """Choose any cut-off, state the guarantees, and run the checks that `verify` will run."""
    plan = with_chosen_rule(plan, outcomes.take(count.rows), provenance.delta(plan))
    examined, sample = examined.with_rule(plan), examined.sample
    outcomes = dataclasses.replace(outcomes, rule=plan.rule)
    statements = counting.evaluate(plan, provenance, counting.counted(outcomes, count))
    model = _described(examined.models[0], examined.replies[0].outputs)
    indicators = counting.indicators(sample, outcomes, count)
    # Rows that trained the model, or were chosen by class, are not like those that it will meet.
    is_by_class = provenance.SAMPLES_BY_CLASS or not indicators.majority_error
    are_typical = provenance.HOLDS_OUT and not is_by_class
    record = Record(
        package_version=PACKAGE_VERSION,
        plan=plan,
        statements=statements,
        provenance=provenance,
        assumed=assumed,
        model=msgspec.structs.replace(
            model,
            pixels=examined.pixels,
            has_own_answers=_has_own_answers(outcomes),
            has_own_order=has_own_order(examined.replies[0].outputs, examined.classes),
            unscored_classes=_unscored_classes(plan, outcomes),
        ),
        old=_described_old(examined),
        rows=Rows(
            fingerprint=hashing.fingerprint(sample.hashes, examined.labels, sample.is_ordered),
            is_ordered=sample.is_ordered,
            groups=Grouping.of(sample.groups, only_new),
            unlabelled=sample.unlabelled,
            merged=examined.classes.merged(sample.labels),
        ),
        indicators=indicators,
        baseline=baseline_of(outcomes.take(count.rows)) if are_typical else None,
    )
    counting.check_premises(record, [each for each in models if each], examined, outcomes, count)
    return record


def _has_own_answers(outcomes: Outcomes) -> bool:
    """A tuned threshold within a model, say, makes its answers differ from its highest scores."""
    own = outcomes.predictions
    if own.given is None or isinstance(outcomes.rule, Threshold):
        return False
    highest = dataclasses.replace(own, given=None)
    return own.scores is None or bool(((highest.answers != own.given) & ~highest.is_unsure).any())


def _unscored_classes(plan: Plan, outcomes: Outcomes) -> tuple[str, ...]:
    scores = outcomes.predictions.scores
    if scores is None or scores.values.ndim == 1:
        return ()
    scored = set(scores.positions)
    return tuple(name for at, name in enumerate(plan.classes) if at not in scored)


def _described(model: Shipped, outputs: Outputs) -> Model:
    assert model.classes is not None
    return Model(
        weights_sha256=next(iter(model.predictor.weights_hashes()), None),
        is_recorded=model.is_recorded,
        columns=None if model.is_recorded or model.predictor.encoding else model.columns,
        from_logits=outputs.are_logits if outputs.has_one_score else model.from_logits,
        has_modes=model.predictor.has_modes,
        has_listed_classes=model.classes.is_declared,
        has_one_score=outputs.has_one_score,
    )


def _described_old(examined: Examined) -> OldModel | None:
    if len(examined.models) == 1:
        return None
    old = examined.models[1]
    assert old.classes is not None
    position = old.positive_position
    return OldModel(
        model=_described(old, examined.replies[1].outputs),
        classes=old.classes.names,
        rule=old.rule,  # type: ignore[arg-type]
        positive=None if position is None else old.classes.names[position],
    )


def _certificate(
    framework: Framework, record: Record, arrays: dict[str, np.ndarray], examined: Examined
) -> Certificate:
    if record.model.is_recorded:
        return Certificate(record, arrays, None, framework)
    shipped = dataclasses.replace(examined.with_rule(record.plan).models[0], pixels=examined.pixels)
    return Certificate(record, arrays, shipped, framework, probe=examined.replies[0].probe)
