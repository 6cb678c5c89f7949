"""The one way from rows to statements, which the issuer and `verify` both take.

1. `examine` runs the models on the rows, and matches labels and outputs to classes.
2. `checked_outcomes` applies the plan's rule.
3. The provenance says which rows count, and `unseen_rows` which of those no model has met.
4. `evaluate` applies the plan to their outcomes.
5. `check_premises` looks for evidence against the record that results.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.certificates import comparison, filtering, known_groups
from keras_gibbs_core.certificates.candidates import Candidate
from keras_gibbs_core.certificates.record import Indicators, Record
from keras_gibbs_core.claims import cutoffs, weighting
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.request import loss_values
from keras_gibbs_core.claims.risks.class_means import ClassMean
from keras_gibbs_core.claims.risks.kinds import Risk
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.errors import PremiseError, VerificationError
from keras_gibbs_core.migrations import sketches
from keras_gibbs_core.predictors.observing import Reply, observe, refuse_other_meaning
from keras_gibbs_core.predictors.outputs import refuse_confidence, refuse_confidence_in_both
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.base import SURELY_RIGHT, Count, Provenance
from keras_gibbs_core.samples import batches, containers, pixels, premises
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.premises import filling, jumps, labelling, picking, unseen
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.codes import counts_of

_SUBJECTS = ("The model", "The model in `against`")


@dataclasses.dataclass(frozen=True)
class Examined:
    """A sample, and what the model said of it. An old model, if there is one, comes second.

    Attributes:
        labels: each row's position among the first model's classes.
        given: the sample before the first model's columns were selected, unless it was a dataset.
    """

    sample: Sample
    labels: np.ndarray
    models: tuple[Shipped, ...]
    replies: tuple[Reply, ...]
    pixels: pixels.Scale | None
    given: Sample | None = None

    @property
    def classes(self) -> Classes:
        assert self.models[0].classes is not None
        return self.models[0].classes

    def with_rule(self, plan: Plan) -> "Examined":
        model = dataclasses.replace(self.models[0], rule=plan.rule, positive=plan.positive)
        return dataclasses.replace(self, models=(model, *self.models[1:]))

    def held_out(self, rows: np.ndarray) -> "Examined":
        """These rows alone, which this package has held out with every group whole."""
        sample = self.sample.take(rows)
        return dataclasses.replace(
            self,
            sample=sample.regrouped(sample.groups, settled=tuple(premises.PREMISES)),
            labels=self.labels[rows],
            given=None,
            replies=tuple(reply.take(rows) for reply in self.replies),
        )

    def outcomes(self, plan: Plan, losses: Sequence[Loss] = ()) -> Outcomes:
        """Those of all rows."""
        model, *old = self.with_rule(plan).models
        new = Outcomes(
            self.labels,
            model.predictions(self.replies[0].outputs),
            len(self.classes),
            plan.rule,
            plan.positive_position,
            self.sample.by,
            losses=loss_values(losses, plan, len(self.labels)),
        )
        if not old:
            return new
        outputs, labels = self.replies[1].outputs, self.sample.labels
        earlier = comparison.outcomes(old[0], outputs, labels, new, self.classes)
        comparison.refuse_rival_numbering(old[0], outputs, labels, self.replies[0].outputs)
        return dataclasses.replace(new, old=earlier)


def source_of(x: Any, y: Any, groups: Any = None, by: Any = None) -> Any:
    """What a user passed, as a `Sample`, or as a dataset that is still to be read."""
    if not batches.is_dataset(x):
        return Sample.of(x, y, groups, by)
    if not (y is None and groups is None and by is None):
        raise ValueError(
            "A dataset holds its own labels and may shuffle its rows, so `y`, `groups` and `by` "
            "cannot be paired with it. Leave them out, or pass arrays."
        )
    return x


def examine(
    model: Shipped,
    source: Any,
    old: Shipped | None = None,
    columns: Sequence[str] | None = None,
    each_chunk: Callable[[Any, int], None] = lambda x, rows: None,
) -> Examined:
    """Run the models. The rows are hashed by `columns`, which by default are the first model's."""
    if old is not None and old.is_recorded and not isinstance(source, Sample):
        raise ValueError(
            "A dataset may shuffle its rows, so recorded answers in `against` cannot be paired with "
            "them. Pass arrays."
        )
    models = [model] if old is None else [model, old]
    if old is not None and isinstance(source, Sample):
        comparison.refuse_lost_columns(old, source.x)
    observed = observe(
        models, source, columns or model.columns, model.predictor.encoding, each_chunk
    )
    if old is not None and (first := observed.replies[0].probe):
        comparison.refuse_inputs_by_position(model, old, first.x)
    for each, reply in zip(models, observed.replies, strict=True):
        if each.predictor.may_score_positive and not each.has_one_score:
            refuse_confidence([reply.outputs, *filter(None, [reply.unlabelled])])
            refuse_confidence_in_both(reply.outputs, observed.sample.labels.codes)
    if not isinstance(source, Sample) and (probe := observed.replies[0].probe):
        names = containers.column_names(probe.x)  # those of a dataset's frames
        model = dataclasses.replace(model, columns=model.columns or names)
    labels = observed.sample.labels
    models[0] = model.with_classes(observed.replies[0].outputs, labels)
    classes = models[0].classes
    assert classes is not None
    if old is not None:
        models[1] = comparison.with_classes(old, observed.replies[1].outputs, labels, classes)
    positions = classes.positions(labels)
    given = source if isinstance(source, Sample) else None
    return Examined(
        observed.sample, positions, tuple(models), tuple(observed.replies), observed.pixels, given
    )


def checked_outcomes(
    examined: Examined, plan: Plan, losses: Sequence[Loss] = (), *, cuts_any_score: bool = False
) -> Outcomes:
    """A row without a finite score can count as an error, but has no place in any other rate."""
    outcomes = examined.outcomes(plan, losses)
    broken = outcomes.predictions.not_finite()
    needs_scores = plan.rates != ("error",) or (plan.rule.CHANGES_ANSWERS and not cuts_any_score)
    if len(broken) and (needs_scores or examined.models[0].is_recorded):
        raise ValueError(
            f"The scores of {len(broken):,} row(s) are NaN or infinite, the first being row "
            f"{broken[0]} (from 0). Give every row a score: leaving such rows out would hide them."
        )
    return outcomes


def for_its_classes(plan: Plan, labels: np.ndarray) -> Plan:
    """Rows of one class were chosen by their label, so they say nothing of the classes' shares.

    A rate that depends on those is refused, or left out if it only came with a required one.
    """
    if labels.min() < labels.max():
        return plan
    mixed = [name for name, risk in plan.risks().items() if risk.depends_on_mix]
    opposite = plan.require and cutoffs.SEARCHES[plan.require.rate].opposite
    if asked := [name for name in mixed if name != opposite]:
        raise PremiseError(
            f"`{asked[0]}` depends on the classes' shares, and every row has the same label. Pass a "
            "random sample of all rows, or ask for recall or the false-positive rate."
        )
    return msgspec.structs.replace(plan, rates=tuple(r for r in plan.rates if r not in mixed))


def _check_classes(plan: Plan, examined: Examined) -> None:
    """Raise if a mean is over the classes that these rows happen to have, and there may be more."""
    means = [name for name, risk in plan.risks().items() if isinstance(risk, ClassMean)]
    outputs = examined.replies[0].outputs
    if not means or examined.classes.is_declared:
        return
    if outputs.classes and (unknown := examined.classes.lacks(examined.sample.labels.values)):
        raise PremiseError(
            f"`{means[0]}` is a mean over all classes, and the labels declare {quoted(unknown)}, which "
            "the model lacks. List all classes with `classes=` (--class)."
        )
    if outputs.scores is not None or outputs.classes:
        return
    if rare := np.count_nonzero(np.bincount(examined.labels) == 1):
        raise PremiseError(
            f"`{means[0]}` is a mean over all classes, and only the labels say which there are. "
            f"{rare:,} of them have a single row, so others may have none. List all classes with "
            "`classes=` (--class)."
        )


def unseen_rows(examined: Examined, assumed: Sequence[str], first: int = 0) -> np.ndarray | None:
    """Raise if a model has met these rows. If it has met some of their groups, flag the other rows.

    The models before the `first` are not asked.
    """
    if "unseen" in assumed:
        return None
    flags = []
    asked = list(zip(examined.models, examined.replies, _SUBJECTS, strict=False))[first:]
    for model, reply, subject in asked:
        for each in reply.asked:
            unseen.check_rows(each.history, each.hashes, subject, examined.labels)
        histories = [model.predictor.history(), *(each.history for each in reply.asked)]
        history = unseen.History.of_all(histories)
        if reply.asked:
            sketches.check_whole_set(model.predictor, examined.sample, examined.labels, subject)
        unseen.check_files(history, examined.sample.selection, subject)
        unseen.check_ids(history, examined.sample, subject)
        flags.append(unseen.new_rows(history, examined.sample.groups, subject))
    known = [each for each in flags if each is not None]
    return np.logical_and.reduce(known) if known else None


def restricted(count: Count, is_new: np.ndarray | None) -> Count:
    """The count without the rows of groups that a model has met."""
    if is_new is None:
        return count
    return Count(count.rows[is_new[count.rows]], count.untrained[is_new[count.untrained]])


def check_labelling(examined: Examined, assumed: Sequence[str]) -> None:
    """Raise if the models answer the rows that have a label otherwise than those without."""
    sample = examined.sample
    has_unlabelled = examined.replies[0].unlabelled is not None or sample.unlabelled_old is not None
    if has_unlabelled and "labelled_at_random" not in assumed:
        said = map(_said, examined.models, examined.replies)
        labelling.check_answers(sample, *said)


def _said(model: Shipped, reply: Reply) -> labelling.Said:
    assert model.classes is not None
    both = [reply.outputs] if reply.unlabelled is None else [reply.outputs, reply.unlabelled]
    answers = [model.predictions(each).answers for each in both]
    scores = [each.scores.reshape(len(each), -1) for each in both if each.scores is not None]
    return labelling.Said(model.classes, answers, scores)


def check_independence(sample: Sample, assumed: Sequence[str], outcomes: Outcomes | None) -> None:
    said = {}
    if outcomes is not None:
        said["errors"] = outcomes.wrong
        if outcomes.old is not None:
            said[jumps.OLD_ERRORS] = outcomes.old.own.wrong
        for name, values in outcomes.losses.items():
            said[f"large values of {name!r}"] = values > values.mean()

    def sort_keys(span: slice) -> list[np.ndarray]:
        if outcomes is None or not sample.is_recorded:
            return []
        return outcomes.predictions.take(span).sort_keys(outcomes.labels[span])

    premises.check_counted(sample, assumed, said, sort_keys)


def check_premises(
    record: Record,
    candidates: Sequence[Candidate],
    examined: Examined,
    outcomes: Outcomes | None,
    count: Count | None,
) -> None:
    """Raise if the rows speak against a record. This is the issuer's list, and that of `verify`.

    A verifier may lack the models, and so their `outcomes` on all rows or the `count`.
    """
    plan, assumed, sample = record.plan, record.assumed, examined.sample
    for model in examined.models:
        if model.predictor.encoding is not None:
            refuse_other_meaning(model.predictor.encoding, sample)
    if outcomes is not None and "unseen" not in assumed:
        _check_earlier_certificates(candidates, examined, outcomes, count)
    if not record.provenance.TRAINS:
        _check_held_out(record, examined, outcomes)
        if outcomes is not None and examined.models and "unseen" not in assumed:
            answers = outcomes.predictions.answers
            known_groups.check(examined.models[0], sample, examined.labels, answers)
        if sample.groups and outcomes is not None and count and len(count.untrained) < len(sample):
            unseen.check_new_groups(sample.groups, count.untrained, outcomes.wrong)
    elif record.provenance.HOLDS_OUT and outcomes is not None and count is not None:
        held = examined.held_out(count.untrained)
        _check_old_groups(held, assumed)
        _check_held_out(record, held, outcomes.take(count.untrained))
    if sample.groups and outcomes is not None and count and "independent" not in assumed:
        groups = sample.groups.take(count.untrained)
        weighting.check(plan, record.statements, outcomes.take(count.untrained), groups)


def _check_earlier_certificates(
    candidates: Sequence[Candidate], examined: Examined, outcomes: Outcomes, count: Count | None
) -> None:
    """A model that was passed as its certificate is held to what that says of its rows."""
    own = [outcomes] if outcomes.old is None else [outcomes, outcomes.old.own]
    for candidate, found, subject in zip(candidates, own, _SUBJECTS, strict=False):
        candidate.refuse_rows_that_chose_its_cutoff(examined.sample, examined.given, found, subject)
    if candidates and candidates[0].earlier and count:
        candidates[0].refuse_rows_that_are_too_easy(outcomes.take(count.rows))


def _check_old_groups(held: Examined, assumed: Sequence[str]) -> None:
    """A method that makes its own split cannot leave out the groups that an old model has met."""
    if unseen_rows(held, assumed, first=1) is not None:
        raise refusal(
            "unseen",
            f"{_SUBJECTS[1]} was trained on other rows of these same groups.",
            "Compare the two on new groups, with `certify_holdout`",
        )


def _check_held_out(record: Record, held: Examined, outcomes: Outcomes | None) -> None:
    if held.models:
        _check_classes(record.plan, held)
        check_labelling(held, record.assumed)
    if "labelled_at_random" not in (*record.assumed, *held.sample.settled):
        picking.check_classes(held.labels, len(record.plan.classes))
    check_independence(held.sample, record.assumed, outcomes)
    if outcomes is not None and "labelled_at_random" not in (*record.assumed, *held.sample.settled):
        filtering.check(outcomes, has_chosen_cutoff=record.plan.require is not None)
        _check_filling(held, outcomes)


def _check_filling(held: Examined, outcomes: Outcomes) -> None:
    answers = outcomes.predictions.answers
    filling.check(held.sample, "The labels", held.labels, answers)
    if outcomes.old is not None:
        old = outcomes.old.as_new(outcomes)[0].predictions.answers
        filling.check(held.sample, "The answers in `against`", old, answers)


def counted(outcomes: Outcomes, count: Count, slack: float = 1.0) -> Outcomes:
    """The outcomes of the rows that count. A method with its own arithmetic says which are errors."""
    found = outcomes.take(count.rows)
    if count.slack is None:
        return found
    if (found.with_doubt(0).wrong & (count.slack > SURELY_RIGHT)).any():
        raise VerificationError(
            "The model errs on rows that its method counts as right. Its inputs may be too large "
            "for float32."
        )
    return Outcomes.of_errors(found.labels, count.slack <= slack, found.classes)


def evaluate(
    plan: Plan, provenance: Provenance, outcomes: Outcomes, risks: Mapping[str, Risk] | None = None
) -> tuple[Statement, ...]:
    """The guarantees, from the outcomes of the rows that count. It is a pure function."""
    return provenance.statements(plan, outcomes, risks or plan.risks())


def indicators(sample: Sample, outcomes: Outcomes, count: Count) -> Indicators:
    found = outcomes.take(count.rows)
    by_row = None if sample.groups is None else outcomes.take(count.untrained).wrong
    counts = counts_of(found.labels)
    commonest = int(counts.max())
    return Indicators(
        majority_error=1 - commonest / len(found),
        only_class=int(found.labels[0]) if commonest == len(found) else None,
        absent_classes=found.classes - int(np.count_nonzero(counts)),
        row_error=float(by_row.mean()) if by_row is not None and len(by_row) else None,
        old_error=float(found.old.own.wrong.mean()) if found.old else None,
        not_finite=len(found.predictions.not_finite()),
    )
