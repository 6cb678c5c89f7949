"""From what a user passes to the outcomes of the rows that count, by a certificate's own steps."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates import counting
from keras_gibbs_core.certificates.certificate import Certificate, as_certified
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims import baseline as baselines
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.predictors.observing import as_read
from keras_gibbs_core.predictors.outputs import TIE, numbers
from keras_gibbs_core.predictors.recorded import Kind, Recorded
from keras_gibbs_core.predictors.rules import CutOff
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.groups import Groups, one_row_each
from keras_gibbs_core.samples.labels import Labels, typed
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample

LOG_PARTITION = "log_partition"
# An export's outputs, of which the first that is there is read.
OUTPUTS = ("probabilities", "logits", "class_id")
_COPIES = "copies of a row"
_LEAST_UNLABELLED = 10
_IMPLAUSIBLE = 1e-12


@dataclasses.dataclass(frozen=True)
class Batch:
    """New rows as they were passed or read. Without labels, those of `sample` are placeholders.

    Attributes:
        kind, from_logits: what the predictions are, if `sample` holds those and a name has said.
        whole: if only some of the rows have labels, all of them without.
        written: when its file was, if the batch has no name but the file's, which the next may share.
    """

    sample: Sample
    has_labels: bool
    losses: Sequence[Loss] = ()
    kind: Kind | None = None
    from_logits: bool | None = None
    log_partition: np.ndarray | None = None
    whole: "Batch | None" = None
    written: int | None = None

    @classmethod
    def of(
        cls, certificate: Certificate, x: Any, y: Any, groups: Any, by: Any, losses: Sequence[Loss]
    ) -> "Batch":
        """`x` is rows, predictions or an export's outputs. A row's label may be missing."""
        if isinstance(x, Sample):
            sample = Sample.of(x, y, groups, by)
            return cls(sample, True, losses)._with_kind(certificate)
        containers.refuse_misaligned(x=x, y=y, groups=groups, by=by)
        labels = None if y is None else Labels.of(y)
        rows = containers.count_rows(x) if labels is None else len(labels)
        if not rows:
            raise ValueError("The batch has no rows.")
        containers.check_rows(x, rows)
        sample = Sample(x, labels or placeholders(rows)).with_columns(groups, by)
        has_label, whole = sample.labels.codes >= 0, None
        if not has_label.any():
            sample, labels = dataclasses.replace(sample, labels=placeholders(rows)), None
        elif not has_label.all():
            rest = np.flatnonzero(~has_label)
            others = containers.take(x, rest, rows) if len(rest) >= _LEAST_UNLABELLED else None
            sample = sample.take(np.flatnonzero(has_label))
            sample = dataclasses.replace(sample, unlabelled_x=others)
            losses = [_of_rows(each, has_label) for each in losses]
            whole = cls(Sample(x, placeholders(rows)), has_labels=False)._with_kind(certificate)
        return cls(sample, labels is not None, losses, whole=whole)._with_kind(certificate)

    def _with_kind(self, certificate: Certificate) -> "Batch":
        x, record = self.sample.x, certificate.record
        names = set(x if isinstance(x, Mapping) else containers.column_names(x) or ())
        has_model = certificate.shipped is not None
        if LOG_PARTITION in names or (not has_model and names.intersection(OUTPUTS)):
            return self.of_outputs(record, names)
        if has_model:
            return self
        if not record.model.is_recorded and np.prod(np.shape(x)[1:]) > 1:
            raise ValueError(
                "The monitor has no model to run. Give `Monitor.load` a certificate that holds it, "
                "or pass the model's answers, or its scores as {'probabilities': ...} or "
                "{'logits': ...}."
            )
        return dataclasses.replace(self, sample=dataclasses.replace(self.sample, is_recorded=True))

    def of_outputs(self, record: Record, names: set[str]) -> "Batch":
        """The batch whose `x` holds these outputs by name, with predictions in their place."""
        usable = OUTPUTS[:2] if isinstance(record.plan.rule, CutOff) else OUTPUTS
        name = next((each for each in usable if each in names), None)
        if name is None:
            raise ValueError(f"The model's outputs need one of {', '.join(usable)}.")

        def read(x: Any) -> Any:
            table = containers.as_table(x[name], f"`{name}`")
            if name != "class_id":
                is_named = table.shape[1] > 1 and containers.has_headers(table)
                return table if is_named else numbers(table)
            ids = numbers(table).reshape(-1)
            classes = typed(record.plan.classes) or range(int(np.nanmax(ids)) + 1)
            if not np.isin(ids, range(len(classes))).all():
                raise ValueError(f"`class_id` must hold numbers from 0 to {len(classes) - 1}.")
            return pd.Series(pd.Categorical.from_codes(ids.astype(int), classes))

        x, rest = self.sample.x, self.sample.unlabelled_x
        sample = dataclasses.replace(
            self.sample,
            x=read(x),
            unlabelled_x=None if rest is None else read(rest),
            is_recorded=True,
        )
        return dataclasses.replace(
            self,
            sample=sample,
            kind="answers" if name == "class_id" else "scores",
            from_logits=name == "logits",
            log_partition=numbers(x[LOG_PARTITION]).reshape(-1) if LOG_PARTITION in names else None,
        )


def placeholders(rows: int) -> Labels:
    return Labels("", np.zeros(rows, np.int8), (0,))


def _of_rows(loss: Loss, chosen: np.ndarray) -> Loss:
    containers.check_rows(loss.values, len(chosen))
    return dataclasses.replace(loss, values=np.asarray(loss.values)[chosen])


@dataclasses.dataclass(frozen=True)
class Counted:
    """What the model said of a batch that has passed the checks.

    Attributes:
        rows: those that may count: one of each group that the model has not met.
        hashes: of each row's features or predictions.
        whole_hashes: the same with the rows that lack a label, if there are any.
        group_ids: those of `rows`, for a certificate about groups.
        may_be_answers: whether what was read as scores holds only 0 and 1.
    """

    outcomes: Outcomes
    rows: np.ndarray
    hashes: np.ndarray
    whole_hashes: np.ndarray | None
    group_ids: np.ndarray | None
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


def count(certificate: Certificate, batch: Batch, assumed: Sequence[str], number: int) -> Counted:
    """Run the model, and raise PremiseError if the batch could raise a false alarm.

    Its `number` seeds the draw of each group's row. With one seed, batches of one shape would all
    give the same places, and their order would decide.
    """
    record, sample = certificate.record, batch.sample
    if sample.by is not None and not record.plan.by:
        raise ValueError("The certificate has no subgroups, so leave `by` out.")
    model = _model(certificate, batch)
    if batch.has_labels:
        sample = certificate.conventions.as_read(record, sample)
    elif model.classes is not None:
        labels = dataclasses.replace(placeholders(len(sample)), values=model.classes.values[:1])
        sample = dataclasses.replace(sample, labels=labels)
    examined = counting.examine(model, sample)
    sample = _with_groups(record, examined.sample)
    examined = dataclasses.replace(examined, sample=sample)
    outcomes = examined.outcomes(record.plan, batch.losses)
    if not batch.has_labels:
        outcomes = dataclasses.replace(outcomes, labels=outcomes.predictions.answers)
    is_new = counting.unseen_rows(examined, assumed)
    counting.check_labelling(examined, assumed)
    counting.check_independence(sample, assumed, outcomes)
    if batch.has_labels and "labelled_at_random" not in assumed:
        _refuse_one_class(record, examined.labels)
    hashes, whole_hashes = _hashes(sample, batch.log_partition), None
    if batch.whole is not None:
        whole = as_read(batch.whole.sample, model.columns, model.predictor.encoding)
        whole_hashes = _hashes(whole, batch.whole.log_partition)
    rows, ids = np.arange(len(sample)), None
    if sample.groups is not None:
        rows = one_row_each(sample.groups.codes, seed=number)
        rows = rows if is_new is None else rows[is_new[rows]]
        ids = (hashes if sample.groups.ids is None else sample.groups.ids)[rows]
    scores = outcomes.predictions.scores
    is_unnamed = sample.is_recorded and batch.kind is None
    may_be_answers = bool(is_unnamed and scores and np.isin(scores.values, (0, 1)).all())
    if may_be_answers and record.plan.positive_position == 0 and scores and scores.values.ndim == 1:
        raise ValueError(
            "The predictions are all 0 or 1, which could be answers or probabilities of the positive "
            f"class {record.plan.positive!r}. Pass the scores as {{'probabilities': ...}}."
        )
    return Counted(outcomes, rows, hashes, whole_hashes, ids, batch.log_partition, may_be_answers)


def _model(certificate: Certificate, batch: Batch) -> Shipped:
    record = certificate.record
    if not batch.sample.is_recorded:
        return certificate.unchanged_model()
    model = as_certified(Recorded(batch.sample.x, batch.kind), record)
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


def _hashes(sample: Sample, log_partition: np.ndarray | None) -> np.ndarray:
    if sample.hashes is not None:
        return sample.hashes
    logged = [] if log_partition is None else [hashing.Block(log_partition[:, None])]
    return hashing.row_hashes([*sample.blocks, *logged], len(sample))


def _with_groups(record: Record, sample: Sample) -> Sample:
    """A mean over groups is not the mean over rows, so a batch is grouped as the certificate was."""
    stated = record.rows.groups
    if stated is None and sample.groups is not None:
        raise ValueError(
            "The certificate is about single rows, and one row of each group would test another "
            "rate. Leave the groups out, or make a certificate with them."
        )
    if stated is None:
        return sample
    groups = sample.groups
    if sample.hashes is not None and (stated.by or "").endswith(_COPIES):
        copies = Groups(pd.factorize(sample.hashes)[0].astype(np.int64), _COPIES)
        groups = copies if stated.by == _COPIES else groups and groups.joined(copies)
    if groups is None:
        named = f" (by {stated.by})" if stated.by else ""
        raise ValueError(
            f"The certificate is about groups{named}. Pass each row's as `groups=` (--group), under "
            "names that stay the same from batch to batch."
        )
    return sample.regrouped(groups)


def _refuse_one_class(record: Record, labels: np.ndarray) -> None:
    chance = (1 - (record.indicators.majority_error or 0.0) / 2) ** len(labels)
    if chance < _IMPLAUSIBLE and labels.min() == labels.max():
        raise refusal(
            "labelled_at_random",
            f"All {len(labels):,} labelled rows have one class, so they were chosen by their label.",
            "Label rows that are drawn at random",
        )
