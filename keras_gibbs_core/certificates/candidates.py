"""What a user may pass as a model: a model, its predictions, or its certificate."""

import dataclasses
import os
from typing import Any

import scipy  # which loads a slow subpackage only once it is used

from keras_gibbs_core.certificates.certificate import Certificate, read_certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.predictors.observing import as_read
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.reach import reached_by
from keras_gibbs_core.predictors.recorded import Recorded
from keras_gibbs_core.predictors.rules import Abstain, CutOff, Largest, ShortList, Threshold
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import Seen

_FALSE_ALARM = 1e-3


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A model to count, its earlier certificate, and the certificates whose cut-off it keeps."""

    shipped: Shipped
    earlier: Certificate | None = None
    cut_by: tuple[Certificate, ...] = ()

    @property
    def cutoff_rows(self) -> Seen:
        rows = Seen()
        for certificate in self.cut_by:
            rows.merge(certificate.cutoff_rows())
        return rows

    def refuse_rows_that_chose_its_cutoff(
        self, sample: Sample, given: Sample | None, outcomes: Outcomes, subject: str
    ) -> None:
        """A certificate knows them by its own columns, so it reads them as they were `given`."""
        for certificate in self.cut_by:
            known, model = certificate.cutoff_rows(), certificate.shipped
            if not known or model is None:
                continue
            try:
                read = as_read(given, model.columns, model.predictor.encoding) if given else sample
                hashes = certificate.conventions.cutoff_hashes(certificate.record, read, outcomes)
            except ValueError:
                if certificate is self.earlier:
                    raise
                continue  # a function prepares the rows for it
            if hashes is not None and known.overlaps(hashes):
                raise refusal(
                    "unseen",
                    f"{subject} got its cut-off from these rows, or many of them.",
                    "Pass other rows, or choose the cut-off again with `require=` (--require)",
                )

    def refuse_rows_that_are_too_easy(self, counted: Outcomes) -> None:
        """Training rows that were rounded or edited have other hashes, but the model still knows them."""
        if self.earlier is None or counted.labels.min() == counted.labels.max():
            return
        before, rows = self.earlier.record.error, len(counted)
        plan = self.earlier.record.plan
        as_before = dataclasses.replace(counted, rule=plan.rule, positive=plan.positive_position)
        errors = int(as_before.wrong.sum())
        total = errors + (before.events or 0)
        # Fisher's exact test.
        chance = scipy.stats.hypergeom.cdf(errors, rows + before.trials, total, rows)
        if errors / rows < (before.observed or 0) / 2 and chance < _FALSE_ALARM:
            raise refusal(
                "unseen",
                f"The model errs on {errors / rows:.1%} of these rows, and on {before.observed:.1%} of "
                "those that it was certified on (indicators), as it would on its own training rows.",
                "Pass other rows",
            )


def new_model(
    framework: Framework,
    model: Any,
    source: Any,
    request: Request,
    classes: Classes | None,
    from_logits: bool | None,
) -> tuple[Candidate, Request]:
    """A certificate's model keeps its columns and classes, and its cut-off unless another is given."""
    earlier = None
    cut_by = _certificates_of(model) if isinstance(request.rule, Largest) else ()
    if isinstance(model, Certificate):
        earlier, known = model, model.unchanged_model()
        request = _with_its_cutoff(model, request)
    else:
        known = Shipped(framework.predictor(model))
        if isinstance(source, Sample):
            known.predictor.refuse_moved_columns(source.x, len(source))
    _refuse_lost_ranking(known.predictor, request)
    names = containers.column_names(source.x) if isinstance(source, Sample) else None
    shipped = dataclasses.replace(
        known,
        classes=classes or known.classes,
        columns=(known.known_columns or names) if names else known.columns,
        from_logits=known.from_logits if from_logits is None else from_logits,
        rule=request.rule,
        positive=request.positive,
        needs_scores="scores" in request.needs(),
    )
    return Candidate(shipped, earlier, cut_by), request


def _refuse_lost_ranking(predictor: Predictor, request: Request) -> None:
    """A model whose weights are known is shipped in files, where its rule changes its scores."""
    reorders = isinstance(request.rule, Abstain | ShortList)
    if reorders and "scores" in request.needs() and predictor.weights_hashes():
        raise ValueError(
            "A model that abstains or gives a list ships with other scores, so a rate of its "
            "ranking, such as AUC or a top-k error, needs a certificate of its own."
        )


def _certificates_of(model: Any) -> tuple[Certificate, ...]:
    """The model if it is a certificate, or else those that it asks."""
    if isinstance(model, Certificate):
        return (model,)
    return tuple(reached_by(model, lambda each: isinstance(each, Certificate)))


def _with_its_cutoff(earlier: Certificate, request: Request) -> Request:
    plan = earlier.record.plan
    if request.positive is None:
        request = dataclasses.replace(request, positive=plan.positive)
    rule = plan.rule
    if not (isinstance(request.rule, Largest) and isinstance(rule, CutOff)):
        return request
    if isinstance(rule, Threshold):
        position = Classes.named(plan.classes).position(request.positive, "positive")
        if position != plan.positive_position:  # the same classifier, seen from the other class
            rule = Threshold(round(1 - rule.cut, 12))
    # A comparison, a cost or a loss needs more than the model, so it must be asked for again.
    own = {"cost", *(each.name for each in plan.losses)}
    risks = plan.risks()
    rates = tuple(name for name in plan.rates if name not in own and "old" not in risks[name].needs)
    return dataclasses.replace(request, rule=rule, rates=request.rates or rates)


def old_model(
    framework: Framework, against: Any, classes: Classes | None, positive: Any
) -> Candidate | None:
    """A model, its predictions, or a certificate or its folder, whose own cut-off then applies.

    `classes` are those that the user listed, which stand for both models.
    """
    if against is None:
        return None
    if isinstance(against, str | os.PathLike):
        against = read_certificate(framework, against)
    if isinstance(against, Certificate):
        return Candidate(against.unchanged_model(), against, (against,))
    if isinstance(against, Predictor):
        predictor = against
    else:
        predictor = Recorded(against) if Recorded.takes(against) else framework.predictor(against)
    shipped = Shipped(predictor, None if predictor.encoding else classes, positive=positive)
    return Candidate(shipped, cut_by=_certificates_of(against))
