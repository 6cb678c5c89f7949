"""From a batch to the outcomes of the rows that count, by a certificate's own steps and checks."""

import dataclasses
from collections.abc import Sequence

import msgspec
import numpy as np

from keras_gibbs_core.certificates import counting
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.claims import baseline as baselines
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.monitoring import grouping, labels, memory, reading
from keras_gibbs_core.monitoring.batches import Batch, as_frame, placeholders, refuse_positions
from keras_gibbs_core.predictors.observing import as_read
from keras_gibbs_core.predictors.outputs import TIE, Outputs, tolerance_of
from keras_gibbs_core.predictors.rules import Largest
from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.groups import one_row_each
from keras_gibbs_core.samples.sample import Sample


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
        has_certified_width: False for one score in place of two, or two in place of one. Logits then
            give the same probabilities, but another log-partition.
    """

    outcomes: Outcomes
    is_new_class: np.ndarray
    rows: np.ndarray
    ids: np.ndarray | None
    marks: set[str]
    log_partition: np.ndarray | None
    may_be_answers: bool
    has_certified_width: bool

    def score_ends(self, score: baselines.Score, rows: np.ndarray) -> baselines.Ends | None:
        """None if the batch lacks that score."""
        if score == "log-partition" and self.log_partition is not None:
            return baselines.logged_ends(self.log_partition[rows])
        if score == "log-partition" and not self.has_certified_width:
            return None
        if self.may_be_answers:
            # They lie in no tail. To leave them out would keep only the batches with an unsure row.
            return np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
        predictions = self.outcomes.take(rows).predictions
        # A log may keep other digits than the reference did, and near 1 the last ones decide.
        tolerance = max(_logged_tolerance(self.outcomes), predictions.tolerance)
        predictions = dataclasses.replace(predictions, tolerance=tolerance)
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
    model = reading.settled(record, batch) if sample.is_recorded else certificate.unchanged_model()
    model = labels.with_other_answers(model, record, batch.other_classes)
    if batch.has_labels:
        if sample.labels.is_one_hot and sample.is_recorded and not record.model.has_listed_classes:
            refuse_positions(record)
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
    if sample.is_recorded:
        outcomes = _as_logged(outcomes)
    hashes, whole = _hashes(sample, batch.log_partition), None
    marks = memory.marks(hashes)
    if batch.whole is not None:
        whole = as_read(batch.whole.sample, model.columns, model.predictor.encoding)
        marks |= memory.marks(_hashes(whole, batch.whole.log_partition))
    if batch.has_labels:
        positions = np.where(is_new_class, outcomes.classes, outcomes.labels)
        if "labelled_at_random" not in assumed:
            draws = len(sample) if sample.groups is None else sample.groups.count
            labels.refuse_one_class(record, positions, draws)
            grouping.check_labelling(record, _with_subgroups(examined), whole)
        hashes = hashing.mix(hashes + positions.astype(np.uint64))
        marks |= memory.marks(hashes)
    else:
        outcomes = dataclasses.replace(outcomes, labels=outcomes.predictions.answers)
    is_unseen = counting.unseen_rows(examined, assumed)
    counting.check_independence(sample, (*assumed, "labelled_at_random"), outcomes)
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
        _may_be_answers(batch, outcomes),
        not batch.sample.is_recorded or outputs.has_one_score == record.model.has_one_score,
    )


def _with_subgroups(examined: counting.Examined) -> counting.Examined:
    """The subgroups as other columns, which a file's are already. Labels may not favour any."""
    sample = examined.sample
    if sample.by is None or sample.unlabelled is not None or sample.unlabelled_others is None:
        return examined
    others = as_frame(sample.by)
    by = dataclasses.replace(sample.by, names=tuple(others.columns))
    return dataclasses.replace(examined, sample=dataclasses.replace(sample, others=others, by=by))


def _plan_for(plan: Plan, outputs: Outputs) -> Plan:
    """Answers need no cut-off."""
    if outputs.scores is not None or not plan.rule.CHANGES_ANSWERS:
        return plan
    return msgspec.structs.replace(plan, rule=Largest(), require=None)


def _as_logged(outcomes: Outcomes) -> Outcomes:
    """A log may keep fewer digits than were certified, and its rounding may cross a cut-off."""
    predictions, tolerance = outcomes.predictions, _logged_tolerance(outcomes)
    predictions = dataclasses.replace(
        predictions,
        scores=predictions.scores and dataclasses.replace(predictions.scores, may_be_few=True),
        tolerance=tolerance if tolerance > TIE else predictions.tolerance,
    )
    return dataclasses.replace(outcomes, predictions=predictions)


def _logged_tolerance(outcomes: Outcomes) -> float:
    """That of the narrowest type which holds the first scores. A log does not name its type."""
    if (scores := outcomes.predictions.scores) is None:
        return TIE
    values = scores.values[:1000].astype(np.float32).reshape(-1)
    lower_bits = np.bitwise_or.reduce(values.view(np.uint32))
    if not lower_bits & 0xFFFF:
        return tolerance_of("bfloat16")
    return TIE if lower_bits & 0x1FFF else tolerance_of("float16")


def _may_be_answers(batch: Batch, outcomes: Outcomes) -> bool:
    scores = outcomes.predictions.scores
    if scores is None or not batch.sample.is_recorded:
        return False
    return bool(((scores.values == 0) | (scores.values == 1)).all())


def _hashes(sample: Sample, log_partition: np.ndarray | None) -> np.ndarray:
    """Of each row's features or predictions."""
    if sample.hashes is not None:
        return sample.hashes
    logged = [] if log_partition is None else [hashing.Block(log_partition[:, None])]
    return hashing.row_hashes([*sample.blocks, *logged], len(sample))
