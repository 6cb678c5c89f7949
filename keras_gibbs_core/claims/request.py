"""The options that `certify_holdout` and `certify_predictions` share, checked."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.claims import cutoffs
from keras_gibbs_core.claims.plan import OwnLoss, Plan, Requirement
from keras_gibbs_core.claims.risks import differences, known_risks, risk_named
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.predictors.outputs import numbers
from keras_gibbs_core.predictors.rules import Largest, Rule, Threshold
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers, premises
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.roles import role_of
from keras_gibbs_core.samples.subgroups import Subgroups

_LEAST_CONFIDENCE = 0.75


@dataclasses.dataclass(frozen=True)
class Request:
    """What a user asks for, before the model's classes are known. `certify_holdout` documents it.

    Attributes:
        rule: until `require` has chosen a cut-off, 0.5 stands in for it.
    """

    delta: float = 0.05
    compared: int = 1
    per_class: bool = False
    sides: str = "one"
    positive: Any = None
    rates: tuple[str, ...] = ()
    losses: tuple[Loss, ...] = ()
    costs: Any = None
    rule: Rule = dataclasses.field(default_factory=Largest)
    require: Requirement | None = None
    assumed: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        *,
        delta: float = 0.05,
        compared: int = 1,
        per_class: bool = False,
        sides: str = "one",
        threshold: float | None = None,
        positive: Any = None,
        rates: str | Loss | Sequence[str | Loss] | None = (),
        costs: Any = None,
        require: Mapping[str, float] | None = None,
        assume: str | Sequence[str] | None = (),
    ) -> "Request":
        requirement = _requirement(require)
        listed = [rates] if isinstance(rates, str | Loss) else list(rates or ())
        names = [each.name if isinstance(each, Loss) else each for each in listed]
        if not all(isinstance(name, str) for name in names):
            raise ValueError(
                f"`rates` takes names of rates, and `Loss` objects. Received: {names}."
            )
        losses = tuple(each for each in listed if isinstance(each, Loss))
        if len({each.name for each in losses}) < len(losses):
            raise ValueError("Two losses in `rates` have the same name.")
        rule: Rule = Largest()
        if requirement and threshold is not None:
            raise ValueError("`require` chooses the cut-off, so leave `threshold` out.")
        if requirement:
            search = cutoffs.SEARCHES[requirement.rate]
            names = [requirement.rate, search.opposite, *names]
            rule = search.rule(0.5)
        elif threshold is not None:
            rule = Threshold(checks.fraction(threshold, "threshold"))
        if checks.fraction(delta, "delta") >= _LEAST_CONFIDENCE:
            raise ValueError(
                f"`delta` is the chance that the certificate is false. For {delta:.0%} confidence, "
                f"pass {1 - delta:g}. Received: {delta!r}."
            )
        request = cls(
            float(delta),
            checks.count(compared, "compared"),
            bool(per_class),
            checks.one_of(sides, ("one", "both"), "`sides`"),
            positive,
            tuple(dict.fromkeys([*names, *([] if costs is None else ["cost"])])),
            losses,
            costs,
            rule,
            requirement,
            premises.assumed(assume),
        )
        request.needs()  # a misspelt rate is refused before any work
        return request

    def needs(self) -> set[str]:
        known = known_risks(2, None if self.costs is None else [[0, 1], [1, 0]])
        own = {each.name for each in self.losses}
        return {need for name in set(self.rates) - own for need in risk_named(name, known).needs}

    def refuse_if_both_answers_and_scores(self, values: Any, from_logits: bool | None) -> None:
        """1.0 is the answer 1, and as a score of the positive class 0 it is the answer 0."""
        is_zero = self.positive is not None and Classes((0, 1)).find(self.positive) == 0
        if not is_zero or from_logits or not isinstance(self.rule, Largest):
            return
        array = np.asarray(containers.as_plain(values))
        if (
            array.dtype.kind == "f"
            and array.shape[1:] in ((), (1,))
            and np.isin(array, (0, 1)).all()
        ):
            raise ValueError(
                "The predictions are all 0.0 or 1.0, which could be answers or probabilities of the "
                "positive class 0. Pass answers as integers, or scores with threshold=0.5."
            )

    def plan(self, classes: Classes, by: Subgroups | None = None, has_old: bool = False) -> Plan:
        rates = list(dict.fromkeys(["error", *self.rates]))
        if has_old:
            rates += [name + differences.SUFFIX for name in differences.COMPARED if name in rates]
        elif "old" in self.needs():
            raise ValueError("A difference needs the old model. Pass `against=` (--against).")
        return Plan(
            delta=self.delta,
            compared=self.compared,
            classes=classes.names,
            positive=self._positive(classes),
            rates=tuple(dict.fromkeys(rates)),
            per_class=self.per_class,
            sides=self.sides,  # type: ignore[arg-type]
            by=by.planned() if by else (),
            rule=self.rule,  # type: ignore[arg-type]
            require=self.require,
            costs=None if self.costs is None else _cost_table(self.costs, classes),
            losses=tuple(
                OwnLoss(str(each.name), checks.positive(each.maximum, "maximum"))
                for each in self.losses
            ),
        )

    def _positive(self, classes: Classes) -> str | None:
        if self.positive is not None:
            return classes.names[classes.position(self.positive, "positive")]
        if "positive" in self.needs():
            is_binary = len(classes) == 2 and not classes.lacks((0, 1))
            return classes.names[classes.find(1)] if is_binary else None
        return classes.names[1] if isinstance(self.rule, Threshold) else None


def loss_values(losses: Sequence[Loss], plan: Plan, rows: int) -> dict[str, np.ndarray]:
    """Each row's value of each of the user's losses, once it is within the plan's range."""
    maxima = {each.name: each.maximum for each in plan.losses}
    found = {}
    for loss in losses:
        name = checks.one_of(loss.name, maxima, "loss")
        table = containers.as_table(loss.values, f"the loss {name!r}")
        if table.shape != (rows, 1):
            raise ValueError(
                f"The loss {name!r} needs one value for each of {rows:,} rows. Received: shape "
                f"{table.shape}."
            )
        values = found[name] = numbers(table.iloc[:, 0])
        if not (is_inside := (values >= 0) & (values <= maxima[name])).all():
            row = int(np.argmin(is_inside))
            raise ValueError(
                f"The loss {name!r} must be from 0 to its maximum, {maxima[name]:g}, and row {row} "
                f"(from 0) has {values[row]:g}. The maximum is the most that any new row's can be."
            )
        _refuse_observed_maximum(name, values, maxima[name])
    return found


def _refuse_observed_maximum(name: str, values: np.ndarray, maximum: float) -> None:
    """A cap that was fixed beforehand is a round number, or one that several rows reach."""
    if np.count_nonzero(values == maximum) == 1 and float(f"{maximum:.2g}") != maximum:
        raise ValueError(
            f"The maximum of the loss {name!r}, {maximum:g}, is just that of its largest value, and a "
            "new row's may be larger. Give the most that any row's could ever be, or cap the loss."
        )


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


def _cost_table(costs: Any, classes: Classes) -> tuple[tuple[float, ...], ...]:
    """A frame, or a dict from label to a dict by answer. An array is named 0, 1, ..."""
    table = (
        pd.DataFrame(costs).T
        if isinstance(costs, Mapping)
        else pd.DataFrame(containers.as_plain(costs))
    )
    if role_of(table.index.name) == "answers" or role_of(table.columns.name) == "labels":
        raise ValueError(
            "`costs` needs a row for each label and a column for each answer, and the names of its "
            "axes say the opposite. Transpose it."
        )
    places = []
    for kind, names in (("row", table.index), ("column", table.columns)):
        found = [classes.find(name) for name in names]
        lacking = [value for place, value in enumerate(classes.values) if found.count(place) != 1]
        if lacking:
            raise ValueError(
                f"`costs` needs one {kind} for each class, and has none or several for "
                f"{quoted(lacking)}. Its rows are named by the labels, and its columns by the answers."
            )
        if others := classes.lacks(names):
            # The bound allows for the highest cost, which may be that of a class without a row.
            raise ValueError(
                f"`costs` has a {kind} for {quoted(others)}, and the classes are "
                f"{quoted(classes.values)}. If it can occur, list all classes with `classes=` "
                "(--class). Otherwise leave it out of the table."
            )
        places.append([found.index(place) for place in range(len(classes))])
    if not isinstance(costs, Mapping | pd.DataFrame) and places[0] != sorted(places[0]):
        raise ValueError(
            f"`costs` has no names, and the classes are in the order {quoted(classes.values)}, so its "
            "rows may be in that order or in that of the numbers. Pass a DataFrame or nested dicts."
        )
    values = numbers(table.iloc[places[0], places[1]].to_numpy())
    if not np.isfinite(values).all():
        raise ValueError("`costs` needs a finite number for every label and answer.")
    return tuple(map(tuple, values.astype(float).tolist()))
