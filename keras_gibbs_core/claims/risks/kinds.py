"""What every risk offers, and the two kinds that most risks are."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from keras_gibbs_core.bounds.binomial import clopper_pearson
from keras_gibbs_core.bounds.bounded_mean import bounded_mean
from keras_gibbs_core.claims.outcomes import Outcomes

Side = Literal["at most", "at least"]
# What a risk may need: a positive class, two classes, scores, an old model, or a short list.
Need = Literal["positive", "two classes", "scores", "old", "list"]
# Arrays with an entry for each row.
Tally = tuple[np.ndarray, ...]


def other_side(side: Side) -> Side:
    return "at least" if side == "at most" else "at most"


@dataclasses.dataclass(frozen=True)
class Limit:
    """A bound, and what was observed: `events` in `trials`, or a mean over `trials` rows."""

    bound: float
    observed: float | None
    events: int | None
    trials: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Risk:
    """Something about a model that can be bounded.

    Attributes:
        side: the one on which users want a promise.
        phrase: what the model does, to follow "this model". After a colon comes an explanation.
        depends_on_mix: whether it changes with the share of positives.
        unit: how its values are printed.
    """

    side: Side
    phrase: str
    needs: frozenset[Need] = frozenset()
    depends_on_mix: bool = False
    unit: Literal["percent", "points", "number"] = "percent"

    def tally(self, outcomes: Outcomes, side: Side) -> Tally:
        """What each row contributes. A row in doubt counts against a claim on that side."""
        raise NotImplementedError

    def limit(self, tally: Tally, side: Side, delta: float) -> Limit:
        raise NotImplementedError

    def weighted(self, tally: Tally, side: Side, weights: np.ndarray) -> float | None:
        """The observed value if rows had these weights, where that has a meaning."""
        return None


# Each takes the labels, the answers and the position of the positive class.
Test = Callable[[np.ndarray, np.ndarray, Any], np.ndarray]


def every_row(labels: np.ndarray, answers: np.ndarray, positive: Any) -> np.ndarray:
    return np.ones(len(labels), bool)


def _same(value: float) -> float:
    return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Share(Risk):
    """P(event | condition), bounded by Clopper–Pearson. `transform` may rescale it, if it rises."""

    condition: Test = every_row
    event: Test = every_row
    transform: Callable[[float], float] = _same

    def cases(self, outcomes: Outcomes) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of `outcomes.possible`, the rows that meet the condition and the event."""
        rows = [(outcomes.labels, answers, outcomes.positive) for answers in outcomes.possible]
        return [(self.condition(*each), self.event(*each)) for each in rows]

    def tally(self, outcomes: Outcomes, side: Side) -> Tally:
        """The rows that count against the claim in any case, and those that count for it in all."""
        bad, good = [], []
        for counts, happens in self.cases(outcomes):
            is_bad = happens if side == "at most" else ~happens
            bad.append(counts & is_bad)
            good.append(counts & ~is_bad)
        return functools.reduce(np.logical_or, bad), functools.reduce(np.logical_and, good)

    def limit(self, tally: Tally, side: Side, delta: float) -> Limit:
        bad, good = (int(np.count_nonzero(rows)) for rows in tally)
        return self.limit_of(bad if side == "at most" else good, bad + good, side, delta)

    def limit_of(self, events: int, trials: int, side: Side, delta: float) -> Limit:
        bad = events if side == "at most" else trials - events
        upper = clopper_pearson(bad, trials, delta=delta) if trials else 1.0
        bound = self.transform(upper if side == "at most" else 1 - upper)
        return Limit(bound, self.transform(events / trials) if trials else None, events, trials)

    def weighted(self, tally: Tally, side: Side, weights: np.ndarray) -> float | None:
        bad, good = (float(weights[rows].sum()) for rows in tally)
        if not bad + good:
            return None
        return self.transform((bad if side == "at most" else good) / (bad + good))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mean(Risk):
    """The mean of a value between `lowest` and `highest`, on the rows that meet a condition.

    Attributes:
        values: each row's, for each answer that it may get.
        condition: it may not depend on the answers.
    """

    values: Callable[[Outcomes], list[np.ndarray]]
    lowest: float
    highest: float
    condition: Test = every_row

    def tally(self, outcomes: Outcomes, side: Side) -> Tally:
        worst = functools.reduce(
            np.maximum if side == "at most" else np.minimum, self.values(outcomes)
        )
        return worst, self.condition(outcomes.labels, outcomes.labels, outcomes.positive)

    def limit(self, tally: Tally, side: Side, delta: float) -> Limit:
        values = tally[0][tally[1]].astype(np.float64)
        if side == "at most":
            bound = bounded_mean(values, self.highest, delta=delta)
        else:
            bound = 0.0 - bounded_mean(-values, -self.lowest, delta=delta)
        events = int(values.sum()) if self.unit == "points" else None
        return Limit(bound, float(values.mean()) if len(values) else None, events, len(values))

    def weighted(self, tally: Tally, side: Side, weights: np.ndarray) -> float | None:
        values, counts = tally
        return float(np.average(values[counts], weights=weights[counts])) if counts.any() else None
