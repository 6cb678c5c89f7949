"""Held-out rows that were sampled by class, for a use in which the positives' share is known.

Given how many rows each class has, they are independent draws from that class. So recall and the
false-positive rate have their Clopper–Pearson bounds, each at half of δ. With the stated share of
positives, those two bound the four cells of the confusion matrix, from which every rate follows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.risks import confusion
from keras_gibbs_core.claims.risks.kinds import Limit, Risk
from keras_gibbs_core.claims.risks.rates import RATES
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.predictors.rules import Largest, Threshold
from keras_gibbs_core.provenance.declared import Declared
from keras_gibbs_core.records import Fraction

COUNTED = ("recall", "false_positive_rate")
_RATES = ("error", "cost", *confusion.OF_CELLS)


class ByClass(Declared, frozen=True, kw_only=True, tag="prevalence"):
    TITLE: ClassVar[str] = "held-out data that were sampled by class"
    SAMPLES_BY_CLASS: ClassVar[bool] = True

    prevalence: Fraction

    def proviso(self, plan: Plan) -> str:
        share = f"{100 * self.prevalence:.10g}% of them are {plan.positive!r}"
        return f"where {share}, as the issuer states, {super().proviso(plan)}"

    def sampling(self, unit: str) -> list[str]:
        return [
            f"Within each class, the {unit} are independent draws from those on which the model will "
            "be used, and no row was augmented or deduplicated.",
            "The stated share of positives is exact. Only recall and the false-positive rate hold "
            "for any other.",
        ]

    def choices(self) -> dict[str, Any]:
        return {"prevalence": self.prevalence}

    def basis_of_estimate(self, statement: Statement) -> str | None:
        return None if statement.rate in COUNTED else f"{statement.trials:,} rows"

    def statements(
        self, plan: Plan, outcomes: Outcomes, risks: Mapping[str, Risk]
    ) -> tuple[Statement, ...]:
        counted = [RATES[rate] for rate in COUNTED]
        limits = [
            risk.limit(risk.tally(outcomes, risk.side), risk.side, _half(plan)) for risk in counted
        ]
        return self._derived(plan, *limits)

    def restated(self, plan: Plan, stored: Sequence[Statement]) -> Sequence[Statement]:
        by_rate, limits = {each.rate: each for each in stored}, []
        for rate in COUNTED:
            each, risk = by_rate.get(rate), RATES[rate]
            if each is None or each.events is None or not 0 <= each.events <= each.trials:
                raise VerificationError(f"The counts of `{rate}` are missing, or do not fit.")
            limits.append(risk.limit_of(each.events, each.trials, risk.side, _half(plan)))
        return self._derived(plan, *limits)

    def _derived(self, plan: Plan, recall: Limit, alarms: Limit) -> tuple[Statement, ...]:
        _check(plan)
        if recall.observed is None or alarms.observed is None:
            raise ValueError("`prevalence` needs rows of both classes.")
        worst = self._cells(recall.bound, alarms.bound)
        seen = self._cells(recall.observed, alarms.observed)
        errors = recall.trials - (recall.events or 0) + (alarms.events or 0)
        found = []
        for question in plan.questions():
            rate, rows = question.rate, recall.trials + alarms.trials
            if rate in COUNTED:
                limit = (recall, alarms)[COUNTED.index(rate)]
            elif rate in confusion.OF_CELLS:
                limit = Limit(
                    confusion.bound_of(rate, worst), confusion.rate_of(rate, seen), None, rows
                )
            else:
                costs, events = _costs(plan, rate), errors if rate == "error" else None
                limit = Limit(float(costs @ worst), float(costs @ seen), events, rows)
            delta = _half(plan) * (1 if rate in COUNTED else 2)
            counts = (limit.observed, limit.events, limit.trials)
            found.append(Statement(rate, None, question.side, limit.bound, *counts, delta))
        return tuple(found)

    def _cells(self, recall: float, alarms: float) -> list[float]:
        positive, negative = self.prevalence, 1 - self.prevalence
        return [
            positive * recall,
            negative * alarms,
            positive * (1 - recall),
            negative * (1 - alarms),
        ]


def _half(plan: Plan) -> float:
    return plan.delta / plan.compared / 2


def _costs(plan: Plan, rate: str) -> np.ndarray:
    """The cost of each cell. Its mean is bounded only if no mistake is cheaper than being right."""
    table = np.array(plan.costs) if rate == "cost" else 1 - np.eye(2)
    if (table < table.diagonal()[:, None]).any():
        raise ValueError("With `prevalence`, a mistake may not cost less than the right answer.")
    places = np.array([1, 0] if plan.positive_position == 0 else [0, 1])
    return table[places[confusion.LABELS], places[confusion.ANSWERS]]


def _check(plan: Plan) -> None:
    if len(plan.classes) != 2:
        raise ValueError(f"`prevalence` is for two classes, and there are {len(plan.classes)}.")
    if others := [rate for rate in plan.rates if rate not in _RATES]:
        raise ValueError(
            f"`{others[0]}` does not follow from a prevalence. Choose from {', '.join(_RATES)}."
        )
    if not isinstance(plan.rule, Largest | Threshold):
        raise ValueError("`prevalence` needs a model that always answers.")
    if plan.by or plan.per_class or plan.require or plan.sides != "one":
        raise ValueError("`prevalence` goes with none of `by`, `per_class`, `require` and `sides`.")
