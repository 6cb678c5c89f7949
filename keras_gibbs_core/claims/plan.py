"""What a certificate states, and about which model's answers. It is fixed before any count."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from keras_gibbs_core.claims.risks import known_risks, losses, risk_named
from keras_gibbs_core.claims.risks.kinds import Risk, Side, other_side
from keras_gibbs_core.predictors.rules import AnyRule, Largest, ShortList, Threshold
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.records import Fraction, Size, Strict
from keras_gibbs_core.samples.subgroups import MAX_SUBGROUPS, Subgrouping, subgroup_names
from keras_gibbs_core.tables.meaning import spelling

CLASS_ERROR = "class_error"
MAX_CLASSES = 100_000
MAX_RATES = 50


class Requirement(Strict, frozen=True):
    """The rate that the cut-off was chosen for, and the value that it must meet."""

    rate: str
    value: Fraction


class OwnLoss(Strict, frozen=True):
    """A loss that the user gave for each row, and the most that it can be."""

    name: str
    maximum: Annotated[float, msgspec.Meta(gt=0, le=1e30)]


@dataclasses.dataclass(frozen=True)
class Question:
    """One statement that a plan asks for. `scope` counts all rows as 0, and then each subgroup."""

    rate: str
    subgroup: str | None
    scope: int
    side: Side


class Plan(Strict, frozen=True, kw_only=True):
    """The questions, and the rule by which the model answers.

    Attributes:
        compared: how many models or settings were compared on these rows. It divides δ.
        classes: what the model's outputs stand for, in order. Empty for an old certificate of
            a model that knew them only by number.
        rates: each is bounded on all rows and in each subgroup of `by`.
        sides: "both" also bounds each rate on the side that flatters the model.
        rule: the issuer's, or the one that `require` gave.
        costs: a row for each label, and a column for each answer.
    """

    delta: Fraction
    compared: Size = 1
    classes: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_CLASSES)]
    positive: str | None = None
    rates: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MAX_RATES)] = ("error",)
    per_class: bool = False
    sides: Literal["one", "both"] = "one"
    by: tuple[Subgrouping, ...] = ()
    rule: AnyRule = msgspec.field(default_factory=Largest)
    require: Requirement | None = None
    costs: tuple[tuple[float, ...], ...] | None = None
    losses: tuple[OwnLoss, ...] = ()

    def __post_init__(self) -> None:
        names = subgroup_names(self.by)
        for field, values in (("classes", self.classes), ("rates", self.rates), ("by", names)):
            if len(set(values)) != len(values):
                raise ValueError(f"`{field}` names something twice")
        if any(len(set(map(spelling, each.values))) != len(each.values) for each in self.by):
            raise ValueError("`by` names a subgroup twice, in two spellings")
        if len(names) > MAX_SUBGROUPS:
            raise ValueError(f"`by` has more than {MAX_SUBGROUPS} subgroups")
        if self.positive is not None and self.positive not in self.classes:
            raise ValueError("`positive` is not one of the classes")
        sizes = set() if self.costs is None else {len(self.costs), *map(len, self.costs)}
        if sizes - {len(self.classes)}:
            raise ValueError("`costs` lacks a class")
        if self.require and (self.require.rate not in self.rates or isinstance(self.rule, Largest)):
            raise ValueError("`require` has no statement, or no cut-off")
        if any(each.name not in self.rates for each in self.losses):
            raise ValueError("a loss has no statement")
        self._check_needs()

    def _check_needs(self) -> None:
        if isinstance(self.rule, Threshold) and (len(self.classes) != 2 or self.positive is None):
            option = "threshold" if self.require is None else f"require={self.require.rate}"
            raise ValueError(
                f"`{option}` is for a binary model, and this one has {len(self.classes)} classes."
            )
        if self.losses and self.require and self.rule.CHANGES_ANSWERS:
            raise ValueError(
                f"The loss {self.losses[0].name!r} was worked out before `require` chose a cut-off, "
                "so it is not the loss of the certified answers. Use `costs=` (--costs), or choose "
                "the cut-off on other rows and work the loss out for that one."
            )
        for name, risk in self.risks().items():
            if "positive" in risk.needs and self.positive is None:
                raise ValueError(
                    f"`{name}` needs a positive class. Choose one of {quoted(self.classes)} with "
                    "`positive=` (--positive)."
                )
            if "list" in risk.needs and not isinstance(self.rule, ShortList):
                raise ValueError(
                    f"`{name}` is about a short list. Ask for one with require={{'coverage': 0.95}} "
                    "(--require coverage=0.95)."
                )

    @property
    def positive_position(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def risks(self) -> dict[str, Risk]:
        """The risk of each rate that has a statement."""
        known = known_risks(len(self.classes), self.costs)
        for each in self.losses:
            if each.name in (*known, CLASS_ERROR, "cost") or each.name.startswith("top_"):
                raise ValueError(
                    f"A loss of your own cannot be called {each.name!r}, as a rate is."
                )
            known[each.name] = losses.own_loss(each.name, each.maximum)
        risks = {name: risk_named(name, known) for name in self.rates}
        return risks | ({CLASS_ERROR: known["error"]} if self.per_class else {})

    def questions(self) -> Iterator[Question]:
        """Each statement, in the order in which a certificate lists them."""
        subgroups = [None, *subgroup_names(self.by)]
        for rate, risk in self.risks().items():
            sides = [risk.side, other_side(risk.side)][: 1 + (self.sides == "both")]
            for side in sides:
                for scope, name in enumerate(self.classes if rate == CLASS_ERROR else subgroups):
                    yield Question(rate, name, scope, side)
