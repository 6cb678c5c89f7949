"""From predictions and labels to the statements. The issuer and `verify` both call this."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.bounds.binomial import clopper_pearson, error_difference
from keras_gibbs_core.certificates import rows
from keras_gibbs_core.certificates.holdout.record import ClassBound, Comparison, OldModel
from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.certificates.record import Decision, Statement, upper_statement
from keras_gibbs_core.claims import cutoffs
from keras_gibbs_core.claims.risks.rates import RATES
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.samples.labels import Classes
from keras_gibbs_core.samples.subgroups import Subgroups

# Fixed, so that nobody can shop for the rows that stand for their groups.
ROW_SEED = 0
DIFFERENCE = "error_difference"


@dataclasses.dataclass(frozen=True)
class Sample:
    """Everything that is known about each row.

    Attributes:
        labels: positions among the classes.
        groups: equal for rows that belong together.
        old_wrong: where the model that `against=` names is surely wrong.
    """

    predictions: Predictions
    labels: np.ndarray
    groups: np.ndarray | None = None
    subgroups: Subgroups | None = None
    old_wrong: np.ndarray | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "labels": self.labels,
            "groups": self.groups,
            "subgroups": self.subgroups.codes if self.subgroups else None,
            "old_wrong": self.old_wrong,
        }
        present = {name: array for name, array in arrays.items() if array is not None}
        return self.predictions.arrays() | present

    def take(self, chosen: np.ndarray) -> "Sample":
        subgroups = self.subgroups and Subgroups(
            self.subgroups.columns, self.subgroups.codes[chosen]
        )
        return Sample(
            self.predictions.take(chosen),
            self.labels[chosen],
            None,
            subgroups or None,
            None if self.old_wrong is None else self.old_wrong[chosen],
        )

    def counted(self) -> "Sample":
        """One row of each group."""
        return (
            self if self.groups is None else self.take(counted_rows(len(self.labels), self.groups))
        )

    def wrong(self, decision: Decision) -> np.ndarray:
        possible = self.predictions.possible(decision)
        return RATES["error"].outcomes(self.labels, possible, decision.positive)[0]


def counted_rows(count: int, groups: np.ndarray | None) -> np.ndarray:
    return np.arange(count) if groups is None else rows.split(count, groups, ROW_SEED, 0)[1]


def statement_share(request: Request, sample: Sample) -> float:
    """Class bounds get half of δ, and the other statements share the rest evenly."""
    rates = 1 + len(request.rates) + (sample.old_wrong is not None)
    columns = sample.subgroups.columns if sample.subgroups else ()
    scopes = 1 + sum(len(column.values) for column in columns)
    return request.delta / (2 if request.per_class else 1) / request.compared / (rates * scopes)


def compute_fields(
    request: Request, classes: Classes, sample: Sample, old: OldModel | None
) -> tuple[dict[str, Any], np.ndarray]:
    """Return every field that follows from the request and the rows, and the counted errors."""
    counted = sample.counted()
    decision = request.decision(classes)
    share = statement_share(request, sample)
    candidates = 1
    if request.require:
        decision = cutoffs.choose(
            counted.predictions, counted.labels, decision, request.require, share
        )
        # The other statements are about a cut-off that these rows chose, so they hold for all.
        candidates = len(cutoffs.CANDIDATES)
    wrong = counted.wrong(decision)
    statements = list(_statements(request, counted, decision, wrong, share / candidates))
    if request.require:
        statements = [_as_required(each, request, share) for each in statements]
    shares = {"error_bound": share / candidates}
    class_bounds = None
    if request.per_class:
        shares["each_class"] = request.delta / 2 / request.compared / len(classes) / candidates
        class_bounds = bound_classes(wrong, counted.labels, len(classes), shares["each_class"])
        statements += class_statements(class_bounds, classes.names, shares["each_class"])
    against = None
    if old is not None and counted.old_wrong is not None:
        only_new = int(np.sum(wrong & ~counted.old_wrong))
        against = Comparison(old, only_new, int(np.sum(counted.old_wrong & ~wrong)))
    fields = {
        "error_bound": statements[0].bound,
        "statements": tuple(statements),
        "delta": request.delta,
        "delta_shares": shares,
        "compared": request.compared,
        "n": len(wrong),
        "errors": statements[0].events,
        "majority_error": rows.majority_error(counted.labels),
        "grouped": sample.groups is not None,
        "row_error": None if sample.groups is None else float(sample.wrong(decision).mean()),
        "class_names": classes.names,
        "stored": tuple(n for n in ("scores", "confidence") if n in sample.predictions.arrays()),
        "from_logits": request.from_logits,
        "positive": None if decision.positive is None else classes.names[decision.positive],
        "rates": request.rates,
        "require": request.require,
        "threshold": decision.threshold,
        "min_confidence": decision.min_confidence,
        "by": sample.subgroups.columns if sample.subgroups else (),
        "against": against,
        "classes": class_bounds,
    }
    return fields, wrong


def _statements(
    request: Request, sample: Sample, decision: Decision, wrong: np.ndarray, delta: float
) -> Iterator[Statement]:
    possible = sample.predictions.possible(decision) if request.rates else []
    for subgroup, bad, good in _counts(sample, wrong, ~wrong):
        yield _rate_statement("error", subgroup, bad, good, delta)
    for name in request.rates:
        outcomes = RATES[name].outcomes(sample.labels, possible, decision.positive)
        for subgroup, bad, good in _counts(sample, *outcomes):
            yield _rate_statement(name, subgroup, bad, good, delta)
    if sample.old_wrong is not None:
        kinds = wrong & ~sample.old_wrong, sample.old_wrong & ~wrong, np.ones_like(wrong)
        for subgroup, worse, better, n in _counts(sample, *kinds):
            bound = error_difference(worse, better, n, delta=delta) if n else 1.0
            yield upper_statement(DIFFERENCE, bound, worse - better, n, delta, subgroup)


def _counts(sample: Sample, *masks: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """For all rows and then each subgroup, its name and how many of its rows each mask holds."""
    yield None, *(int(np.count_nonzero(mask)) for mask in masks)
    for names, codes in sample.subgroups.each() if sample.subgroups else ():
        counts = [np.bincount(codes[mask], minlength=len(names)).tolist() for mask in masks]
        yield from zip(names, *counts, strict=True)


def _rate_statement(
    name: str, subgroup: str | None, bad: int, good: int, delta: float
) -> Statement:
    trials = bad + good
    upper = clopper_pearson(bad, trials, delta=delta) if trials else 1.0
    if RATES[name].side == "at most":
        return upper_statement(name, upper, bad, trials, delta, subgroup)
    observed = good / trials if trials else None
    return Statement(name, subgroup, "at least", 1 - upper, observed, good, trials, delta)


def _as_required(statement: Statement, request: Request, share: float) -> Statement:
    """The required rate's bound is the value that was asked for, and the search used its whole share."""
    assert request.require is not None
    if statement.rate != request.require.rate or statement.subgroup is not None:
        return statement
    return msgspec.structs.replace(statement, bound=request.require.value, delta=share)


def bound_classes(
    wrong: np.ndarray, labels: np.ndarray, classes: int, delta: float
) -> tuple[ClassBound, ...]:
    sizes = np.bincount(labels, minlength=classes).tolist()
    errors = np.bincount(labels[wrong], minlength=classes).tolist()
    return tuple(
        ClassBound(n, k, clopper_pearson(k, n, delta=delta) if n else 1.0)
        for n, k in zip(sizes, errors, strict=True)
    )


def class_statements(
    bounds: tuple[ClassBound, ...], names: tuple[str, ...], delta: float
) -> list[Statement]:
    return [
        upper_statement("class_error", each.error_bound, each.errors, each.n, delta, name)
        for name, each in zip(names, bounds, strict=True)
    ]
