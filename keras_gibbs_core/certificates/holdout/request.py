"""What the issuer asks a held-out certificate to state, checked."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord, Requirement
from keras_gibbs_core.certificates.record import Decision
from keras_gibbs_core.claims import cutoffs
from keras_gibbs_core.claims.risks.rates import RATES
from keras_gibbs_core.predictors.classes import unknown_positive
from keras_gibbs_core.samples.labels import Classes, listed


@dataclasses.dataclass(frozen=True)
class Request:
    """The options that `certify_holdout` and `certify_predictions` share.

    `min_confidence` is given only when a model that abstains is certified again on new rows.
    """

    delta: float
    compared: int
    per_class: bool
    threshold: float | None
    from_logits: bool | None
    positive: Any
    rates: tuple[str, ...]
    require: Requirement | None
    min_confidence: float | None = None

    @classmethod
    def checked(
        cls,
        *,
        delta: float = 0.05,
        compared: int = 1,
        per_class: bool = False,
        threshold: float | None = None,
        from_logits: bool | None = None,
        positive: Any = None,
        rates: str | Sequence[str] | None = (),
        require: Mapping[str, float] | None = None,
        min_confidence: float | None = None,
    ) -> "Request":
        requirement = _requirement(require)
        if requirement and threshold is not None:
            raise ValueError("`require` chooses the cut-off, so leave `threshold` out.")
        if min_confidence is not None and (requirement or threshold is not None):
            raise ValueError("A model has one cut-off, so it cannot also abstain.")
        names = [rates] if isinstance(rates, str) else list(rates or ())
        if requirement:
            names = [requirement.rate, cutoffs.SEARCHES[requirement.rate].opposite, *names]
        for name in names:
            checks.one_of(name, RATES, "rate")
        return cls(
            checks.fraction(delta, "delta"),
            checks.count(compared, "compared"),
            bool(per_class),
            None if threshold is None else checks.fraction(threshold, "threshold"),
            None if from_logits is None else bool(from_logits),
            positive,
            tuple(name for name in dict.fromkeys(names) if name != "error"),
            requirement,
            min_confidence,
        )

    @classmethod
    def of(cls, record: HoldoutRecord) -> "Request":
        require = record.require and {record.require.rate: record.require.value}
        return cls.checked(
            delta=record.delta,
            compared=record.compared,
            per_class=record.classes is not None,
            threshold=None if require else record.threshold,
            from_logits=record.from_logits,
            positive=record.positive,
            rates=record.rates,
            require=require or None,
            min_confidence=None if require else record.min_confidence,
        )

    @property
    def has_cutoff(self) -> bool:
        return bool(self.threshold or self.min_confidence or self.require)

    def decision(self, classes: Classes) -> Decision:
        """The rule for answering. A cut-off that is still to be chosen is one half."""
        decision = Decision(self._positive(classes), self.threshold, self.min_confidence)
        if self.require:
            decision = cutoffs.with_cutoff(decision, self.require.rate, 0.5)
        if decision.threshold is not None and len(classes) != 2:
            option = "threshold" if self.require is None else f"require={self.require.rate}"
            raise ValueError(
                f"`{option}` is for a binary model, and this one has {len(classes)} classes."
            )
        return decision

    def _positive(self, classes: Classes) -> int | None:
        if self.positive is not None:
            if (position := classes.find(self.positive)) < 0:
                raise unknown_positive(self.positive, classes)
            return position
        needing = [name for name in self.rates if RATES[name].needs_positive]
        if needing and len(classes) == 2 and not classes.lacks((0, 1)):
            return classes.find(1)
        if needing:
            raise ValueError(
                f"`{needing[0]}` needs a positive class. Choose one of {listed(classes.values)} with "
                "`positive=` (--positive)."
            )
        return None if self.threshold is None else 1


def _requirement(require: Mapping[str, float] | None) -> Requirement | None:
    if require is None:
        return None
    if not isinstance(require, Mapping) or len(require) != 1:
        raise ValueError(
            f"`require` takes one rate and its value, as in {{'recall': 0.8}}. Received: {require!r}."
        )
    ((name, value),) = require.items()
    if name == "error":
        raise ValueError(
            "`require` chooses a cut-off that trades one rate for another, and the error has no such "
            "partner. Leave it out and read `error_bound`, or require `answered_error`."
        )
    checks.one_of(name, cutoffs.SEARCHES, "rate")
    return Requirement(name, checks.fraction(value, f"require[{name!r}]"))
