"""What an audit and a stratified sample share: a plan about a pool, and its record."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.certificates import comparison
from keras_gibbs_core.certificates.record import (
    PACKAGE_VERSION,
    Indicators,
    Model,
    ModelFile,
    OldModel,
    Record,
    Rows,
)
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.outputs import refuse_confidence
from keras_gibbs_core.predictors.recorded import Kind, Recorded
from keras_gibbs_core.predictors.rules import Largest, Threshold
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.provenance.audit.names import TRUTHS, Matched, classes_of
from keras_gibbs_core.provenance.audit.parts import RATES
from keras_gibbs_core.provenance.audit.pool import Columns, Pool
from keras_gibbs_core.provenance.audit.provenance import Audited, Stratified
from keras_gibbs_core.records import array_hash
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.hashing import Fingerprint
from keras_gibbs_core.samples.labels import typed
from keras_gibbs_core.samples.subgroups import Subgroups
from keras_gibbs_core.tables.meaning import spelling


def planned(
    given: Columns,
    request: Request,
    classes: Sequence[Any] | None,
    from_logits: bool | None,
    model_file: files.PathLike | None,
) -> tuple[Pool, Model]:
    """The pool with its plan, and how its predictions are read. Neither depends on a label."""
    listed = Classes.declared(classes)
    expects_scores = isinstance(request.rule, Threshold)
    outputs = Recorded(given.predictions, given.kind).call(
        given.predictions, from_logits, expects_scores
    )
    if given.kind is None:
        request.refuse_if_both_answers_and_scores(given.predictions, from_logits)
    refuse_confidence([outputs])
    if outputs.has_one_score and isinstance(request.rule, Largest):
        request = dataclasses.replace(request, rule=Threshold(0.5))
    by, old = None if given.by is None else Subgroups.of(given.by), given.answers_in("against")
    has_old = old is not None
    plan = request.plan(listed or classes_of(outputs, request.positive, old), by, has_old)
    rates = dict.fromkeys([*request.rates, *(["error_difference"] if has_old else [])])
    plan = msgspec.structs.replace(plan, rates=tuple(rates) or ("error",))
    model = Model(
        is_recorded=True,
        file=ModelFile.of(model_file) if model_file else None,
        from_logits=from_logits,
        has_listed_classes=listed is not None,
        has_one_score=outputs.has_one_score,
    )
    kind: Kind = "answers" if outputs.scores is None else "scores"
    pool = pool_of(dataclasses.replace(given, by=by, kind=kind), plan, model)
    if pool.old is not None:
        _check_order(pool.old, pool.answers)
    return pool, model


def pool_of(given: Columns, plan: Plan, model: Model) -> Pool:
    """Read a pool as the plan says, and refuse a plan that the arithmetic does not cover."""
    _check_plan(plan)
    _check_model(model, plan)
    if ("error_difference" in plan.rates) != (given.against is not None):
        raise ValueError("`against=` (--against) goes with a plan that compares two models.")
    if bool(plan.by) != (given.by is not None):
        raise ValueError("`by=` (--by) goes with a plan that has subgroups.")
    if given.judge is not None and "error" not in plan.rates:
        raise ValueError("A judge helps only with the error, so name `error` in `rates` (--rate).")
    values = typed(plan.classes)
    classes = Classes.declared(values) if model.has_listed_classes else Classes(values)
    recorded = Recorded(given.predictions, given.kind)
    shipped = Shipped(recorded, classes, None, model.from_logits, plan.rule, plan.positive)
    pool = Pool.of(given, plan, shipped)
    are_codes = all(isinstance(value, int) or spelling(value) in TRUTHS for value in values)
    if pool.old is not None and are_codes:
        _check_numbering(pool.old, pool.answers, Classes(values))
    return pool


def _check_plan(plan: Plan) -> None:
    if others := [rate for rate in plan.rates if rate not in RATES]:
        raise ValueError(
            f"`{others[0]}` cannot be bounded for a pool. Choose from {', '.join(RATES)}."
        )
    usual = Plan(delta=plan.delta, classes=plan.classes)
    for name in ("compared", "per_class", "sides", "require"):
        if getattr(plan, name) != getattr(usual, name):
            raise ValueError(f"`{name}` is not offered for a pool. Leave it out.")
    if not isinstance(plan.rule, Largest | Threshold) or len(plan.classes) < 2:
        raise ValueError("A pool needs two classes or more, and a model that always answers.")
    if not all(map(spelling, plan.classes)):
        raise LabelError(
            "An answer or a class is empty text, which stands for no label. Give it a name, such "
            "as 'no answer'."
        )


def _check_model(model: Model, plan: Plan) -> None:
    """No model is run for a pool, so its description may hold only what the predictions show."""
    recorded = Model(
        is_recorded=True,
        file=model.file,
        from_logits=model.from_logits,
        has_listed_classes=model.has_listed_classes,
        has_one_score=model.has_one_score and isinstance(plan.rule, Threshold),
    )
    if model != recorded:
        raise ValueError("`model` says more than a pool's recorded predictions can show.")


def _check_order(old: np.ndarray, new: np.ndarray) -> None:
    if comparison.are_unrelated(old, new) and comparison.are_unrelated(new, old):
        raise LabelError(
            "The answers in `against` are unrelated to the predictions, as if their rows were in "
            "another order. Put them in the same order. If the old model really guesses, leave it out."
        )


def _check_numbering(old: np.ndarray, new: np.ndarray, classes: Classes) -> None:
    """Before there are labels, the new model's answers stand in for them."""
    try:
        if (is_sure := new >= 0).any():
            comparison.check_numbering(old[is_sure], new[is_sure], classes)
    except LabelError:
        raise LabelError(
            "The answers in `against` would agree far better with the predictions if their classes "
            "were numbered otherwise, and the comparison would then be false. Number them alike, or "
            "name the classes in words."
        ) from None


def record_of(
    plan: Plan,
    model: Model,
    provenance: Audited | Stratified,
    statements: tuple[Statement, ...],
    labels: Matched,
    source: Source | None,
    assumed: tuple[str, ...] = (),
) -> Record:
    """`labels` has an entry for each row of the pool."""
    old = OldModel(model=Model(is_recorded=True), classes=plan.classes)
    positions = labels.positions
    counts = np.bincount(positions + 1).astype(np.int64)
    return Record(
        package_version=PACKAGE_VERSION,
        plan=plan,
        statements=statements,
        provenance=provenance,
        assumed=assumed,
        model=model,
        old=old if provenance.pool.against else None,
        rows=Rows(
            fingerprint=Fingerprint(len(positions), array_hash(positions), array_hash(counts)),
            merged=labels.merged,
            source=source,
        ),
        indicators=Indicators(majority_error=None),
    )
