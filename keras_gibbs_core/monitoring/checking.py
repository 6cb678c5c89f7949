"""From a batch to the outcomes of the rows that count, by a certificate's own steps and checks."""

import dataclasses
from collections.abc import Sequence

import msgspec
import numpy as np

from keras_gibbs_core.certificates import counting
from keras_gibbs_core.certificates.certificate import Certificate, as_certified
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims import baseline as baselines
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.monitoring import grouping, labels, memory
from keras_gibbs_core.monitoring.batches import Batch, placeholders, refuse_positions
from keras_gibbs_core.predictors.observing import as_read
from keras_gibbs_core.predictors.outputs import TIE, Outputs
from keras_gibbs_core.predictors.recorded import Recorded
from keras_gibbs_core.predictors.rules import Largest, ShortList, Threshold
from keras_gibbs_core.predictors.shipped import Shipped, class_in_header
from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.classes import Classes, without_affixes
from keras_gibbs_core.samples.groups import one_row_each
from keras_gibbs_core.samples.sample import Sample

# So many logits do not all lie from 0 to 1 by chance.
_ENOUGH_LOGITS = 20


@dataclasses.dataclass(frozen=True)
class Checked:
    """What the model said of a batch that has passed the checks.

    Attributes:
        is_new_class: flags the rows whose label is none of the classes. Theirs in `outcomes` is a
            stand-in.
        rows: those that may count: one of each group that the model has not met.
        ids: hashes of the groups of `rows`, if those are known.
        marks: digests by which a repeat of the batch is known.
        may_be_answers: whether what was read as scores holds only 0 and 1, as answers do, and
            as rounded scores may.
    """

    outcomes: Outcomes
    is_new_class: np.ndarray
    rows: np.ndarray
    ids: np.ndarray | None
    marks: set[str]
    log_partition: np.ndarray | None
    may_be_answers: bool

    def score_ends(self, score: baselines.Score, rows: np.ndarray) -> baselines.Ends | None:
        """None if the batch lacks that score."""
        if score == "log-partition" and self.log_partition is not None:
            return baselines.logged_ends(self.log_partition[rows])
        if self.may_be_answers:
            # They lie in no tail. To leave them out would keep only the batches with an unsure row.
            return np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
        predictions = self.outcomes.take(rows).predictions
        # A log may keep other digits than the reference did, and near 1 the last ones decide.
        predictions = dataclasses.replace(predictions, tolerance=max(TIE, predictions.tolerance))
        is_there = baselines.has_score(predictions, score)
        return baselines.score_ends(predictions, score) if is_there else None


def check(certificate: Certificate, batch: Batch, assumed: Sequence[str], number: int) -> Checked:
    """Run the model, and raise PremiseError if the batch could raise a false alarm.

    Its `number` seeds the draw of each group's row. With one seed, batches of one shape would all
    give the same places, and their order would decide.
    """
    record, sample = certificate.record, batch.sample
    if sample.by is not None and not record.plan.by:
        raise ValueError("The certificate has no subgroups, so leave `by` out.")
    model = labels.with_other_answers(_model(certificate, batch), record, batch.other_classes)
    if batch.has_labels:
        sample = certificate.conventions.as_read(record, sample)
        known, is_new_class = labels.with_stand_ins(model, sample, batch.other_classes)
    else:
        known = placeholders(len(sample), model.classes.values[0] if model.classes else 0)
        is_new_class = np.zeros(len(sample), bool)
    examined = counting.examine(model, dataclasses.replace(sample, labels=known))
    sample = grouping.as_certified(record, examined.sample, batch.has_whole_groups)
    examined = dataclasses.replace(examined, sample=sample)
    outputs = examined.replies[0].outputs
    labels.refuse_unknown_answers(examined.classes, outputs)
    outcomes = examined.outcomes(_plan_for(record.plan, outputs), batch.losses)
    may_be_answers = _may_be_answers(batch, outcomes)
    _refuse_other_reading(record, batch, outcomes, may_be_answers)
    _refuse_unnamed_scores(record, batch, examined.classes, outcomes, outputs)
    hashes, whole = _hashes(sample, batch.log_partition), None
    marks = memory.marks(hashes)
    if batch.whole is not None:
        whole = as_read(batch.whole.sample, model.columns, model.predictor.encoding)
        marks |= memory.marks(_hashes(whole, batch.whole.log_partition))
    if batch.has_labels:
        positions = np.where(is_new_class, outcomes.classes, outcomes.labels)
        if "labelled_at_random" not in assumed:
            labels.refuse_one_class(record, positions)
            grouping.refuse_partly_labelled(record, sample, whole)
        hashes = hashing.mix(hashes + positions.astype(np.uint64))
        marks |= memory.marks(hashes)
    else:
        outcomes = dataclasses.replace(outcomes, labels=outcomes.predictions.answers)
    is_unseen = counting.unseen_rows(examined, assumed)
    counting.check_labelling(examined, assumed)
    counting.check_independence(sample, assumed, outcomes)
    rows = np.arange(len(sample))
    if sample.groups is not None:
        rows = one_row_each(sample.groups.codes, seed=number)
        rows = rows if is_unseen is None else rows[is_unseen[rows]]
    ids = None if "independent" in assumed else grouping.ids_of(sample, number)
    return Checked(
        outcomes,
        is_new_class,
        rows,
        None if ids is None else ids[rows],
        marks | memory.stretch_marks(hashes),
        batch.log_partition,
        may_be_answers,
    )


def _model(certificate: Certificate, batch: Batch) -> Shipped:
    record = certificate.record
    if not batch.sample.is_recorded:
        return certificate.unchanged_model()
    model = as_certified(Recorded(batch.sample.x, batch.kind), record)
    if model.classes and not (record.model.has_listed_classes or record.model.weights_sha256):
        # No network was trained on numbers for these classes, so a 1 may stand for any of them.
        by_name = dataclasses.replace(model.classes, takes_numbers=False)
        model = dataclasses.replace(model, classes=by_name)
    if record.model.is_recorded and batch.from_logits is None:
        return model
    # A log may hold probabilities although the model gives logits, so only the user can say.
    model = dataclasses.replace(model, from_logits=batch.from_logits)
    is_unclear = not record.model.is_recorded and record.plan.positive_position == 0
    if is_unclear and model.outputs(None, len(batch.sample)).has_one_score:
        raise ValueError(
            f"One score a row could be that of the positive class {record.plan.positive!r}, or the "
            "model's own, which is the other's. Pass a score for each class."
        )
    return model


def _moves_answers(plan: Plan) -> bool:
    """Whether the certified answers are others than those that the model gives by itself."""
    return plan.rule.CHANGES_ANSWERS and plan.rule != Threshold(0.5)


def _plan_for(plan: Plan, outputs: Outputs) -> Plan:
    """Answers need no cut-off, and do not show whether they have been through it."""
    if outputs.scores is not None or not plan.rule.CHANGES_ANSWERS:
        return plan
    if _moves_answers(plan):
        raise ValueError(
            f"The certified model is {plan.rule.phrase(repr(plan.positive))}, and answers do not "
            "show whether they were cut there. Pass the scores, which for a file from `predict` are "
            "--scores 'probability_*'. To monitor answers alone, certify the answers."
        )
    return msgspec.structs.replace(plan, rule=Largest(), require=None)


def _refuse_unnamed_scores(
    record: Record, batch: Batch, classes: Classes, outcomes: Outcomes, outputs: Outputs
) -> None:
    """Raise if recorded scores would get their classes by a guess."""
    scores = outcomes.predictions.scores
    if scores is None or not batch.sample.is_recorded:
        return
    if not outputs.has_one_score:
        headers = outputs.headers
        if not headers or (classes.lacks(headers) and classes.lacks(without_affixes(headers))):
            refuse_positions(record)
    elif not record.model.has_one_score:
        scored = classes.values[scores.positions[0]]
        if scored != 1 and class_in_header(batch.sample.x, classes) < 0:
            raise LabelError(
                "The certificate was made from a score for each class, so nothing says whose a single "
                f"score is. Pass one for each class, or that of {scored!r} in a column named "
                f"'p_{scored}'."
            )
    elif not record.model.is_recorded:
        refuse_positions(record)


def _may_be_answers(batch: Batch, outcomes: Outcomes) -> bool:
    scores = outcomes.predictions.scores
    if scores is None or not batch.sample.is_recorded:
        return False
    return bool(((scores.values == 0) | (scores.values == 1)).all())


def _refuse_other_reading(
    record: Record, batch: Batch, outcomes: Outcomes, may_be_answers: bool
) -> None:
    """Raise if recorded scores may give other answers than the certified model's."""
    scores, plan = outcomes.predictions.scores, record.plan
    if scores is None or not batch.sample.is_recorded:
        return
    if scores.are_logits and batch.from_logits is None:
        is_telling = may_be_answers or len(outcomes) >= _ENOUGH_LOGITS
        if is_telling and scores.values.min() >= 0 and scores.values.max() <= 1:
            raise ValueError(
                "The certificate was made from logits, and these predictions all lie from 0 to 1. "
                "Pass them as {'probabilities': ...} or {'logits': ...} (--from-probabilities or "
                "--from-logits)."
            )
    if may_be_answers and batch.kind is None and scores.values.ndim == 1:
        if plan.positive_position == 0 or _moves_answers(plan) or isinstance(plan.rule, ShortList):
            raise ValueError(
                "The predictions are all 0 or 1, which could be answers or probabilities, and this "
                "certificate reads those differently. Pass the scores as {'probabilities': ...}."
            )
    elif record.model.has_own_answers:
        raise ValueError(
            "The certified answers were the model's own, which its highest score may not be. Pass "
            "its answers (--answer), or give `Monitor.load` a certificate that holds the model."
        )


def _hashes(sample: Sample, log_partition: np.ndarray | None) -> np.ndarray:
    """Of each row's features or predictions."""
    if sample.hashes is not None:
        return sample.hashes
    logged = [] if log_partition is None else [hashing.Block(log_partition[:, None])]
    return hashing.row_hashes([*sample.blocks, *logged], len(sample))
