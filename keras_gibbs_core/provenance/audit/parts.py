"""The regions that a plan's questions are about, and a bound on the total loss in a part of one.

A region is known from the predictions alone. Each of its rows has a loss of at most 1:

| region | its rows | a row's loss |
|---|---|---|
| all | every row | 1 if the answer is wrong |
| flagged | the answer may be positive | 1 if the label is not positive |
| unflagged | the answer may be another | 1 if the label is positive |
| disputed | the two models may differ | the new model's error minus the old one's |

A row without a label gets the loss 1. Every bound here rises with each loss, so leaving labels out,
for whatever reason, can only weaken it.
"""

import dataclasses
import math
from typing import Literal

import numpy as np

from keras_gibbs_core.bounds.finite_pool import most_events
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.risks import confusion
from keras_gibbs_core.provenance.audit import judging
from keras_gibbs_core.provenance.audit.names import NO_LABEL
from keras_gibbs_core.provenance.audit.pool import UNSURE, Pool

Region = Literal["all", "flagged", "unflagged", "disputed"]
RATES = ("error", "error_difference", *confusion.OF_CELLS)


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a region within a scope, and how many of them are drawn.

    Attributes:
        is_mean: a draw can have more than two values, so the draws are with replacement.
        contradicted: the rows on which the judge contradicts the model, if the judge is used.
        has_share: the number of draws is random, so the part always takes a share of δ.
    """

    region: Region
    scope: int
    rows: np.ndarray
    draws: int = 0
    is_mean: bool = False
    contradicted: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    has_share: bool = False

    @property
    def is_sampled(self) -> bool:
        """Whether some rows are drawn and not all, so that the bound can fail."""
        return 0 < self.draws < len(self.rows)

    @property
    def judged(self) -> float:
        return len(self.contradicted) / max(1, len(self.rows))

    @property
    def least_loss(self) -> int:
        return -1 if self.region == "disputed" else 0


@dataclasses.dataclass(frozen=True)
class Total:
    """The losses of `rows` rows add up to at most `bound`, but for a chance of `delta`."""

    rows: int = 0
    bound: int = 0
    estimate: float = 0.0
    draws: int = 0
    delta: float = 0.0

    def __add__(self, other: "Total") -> "Total":
        return Total(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def regions_of(rate: str) -> list[Region]:
    """The regions whose labels the rate depends on."""
    if rate not in confusion.OF_CELLS:
        return ["all" if rate == "error" else "disputed"]
    answers = confusion.ANSWERS[confusion.counted_cells(rate)]
    return ["flagged" if answer else "unflagged" for answer in dict.fromkeys(answers)]


def asked_regions(plan: Plan) -> set[Region]:
    return {region for rate in plan.rates for region in regions_of(rate)}


def parts_of(pool: Pool) -> list[Part]:
    """Each region in each scope, with no draws yet. Precision needs the unflagged rows' number too."""
    asked, answers, positive = asked_regions(pool.plan), pool.answers, pool.plan.positive_position
    members: dict[Region, np.ndarray] = {}
    if "all" in asked:
        members["all"] = np.ones(len(pool), bool)
    if asked & {"flagged", "unflagged"}:
        members["flagged"] = (answers == positive) | (answers == UNSURE)
        members["unflagged"] = answers != positive
    if "disputed" in asked:
        members["disputed"] = answers != pool.old
    return [
        Part(region, scope, rows[is_member[rows]])
        for region, is_member in members.items()
        for scope, rows in enumerate(pool.scopes)
    ]


def losses_of(pool: Pool, region: Region, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The losses of some of a region's rows, which have these labels."""
    positive = pool.plan.positive_position
    if region in ("flagged", "unflagged"):
        losses = ((labels == positive) == (region == "unflagged")).astype(int)
    else:
        losses = (pool.answers[rows] != labels).astype(int)
    if region == "disputed":
        assert pool.old is not None
        losses -= pool.old[rows] != labels
    return np.where(labels == NO_LABEL, 1, losses)


def total_of(part: Part, losses: np.ndarray, is_contradicted: np.ndarray, delta: float) -> Total:
    """Bound the sum of a part's losses from those of its draws.

    Without replacement, the hypergeometric limit bounds how many rows have more than the least
    loss, and each of those is taken to have the loss 1. With replacement, see `judging`.
    """
    rows, least = len(part.rows), part.least_loss
    if not part.draws:
        return Total(rows, rows, rows)
    if not part.is_sampled:
        return Total(rows, int(losses.sum()), float(losses.sum()), rows)
    if part.is_mean:
        limit, mean = judging.mean_loss(losses, is_contradicted, part.judged, delta)
        bound = math.floor(rows * (limit + 1e-12))  # the sum is a whole number
        estimate = rows * mean
    else:
        events = most_events(int(np.count_nonzero(losses > least)), part.draws, rows, delta)
        bound = events + least * (rows - events)
        estimate = rows * losses.mean()
    bound, estimate = np.clip([bound, estimate], least * rows, rows)
    return Total(rows, int(bound), float(estimate), part.draws, delta)
