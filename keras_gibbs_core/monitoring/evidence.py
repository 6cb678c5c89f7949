"""Evidence that the mean of a value from 0 to 1 is above a limit b, gathered batch by batch.

For a stake c from 0 to 1, a row with the value z has the factor 1 − c + c z / b, and a row that
does not meet the rate's condition has the factor 1. Where z is 0 or 1, this is the likelihood ratio
of the rate b + c (1 − b) against b. A batch's R is the product of its rows' factors, and

    S ← (S + w) R,   from S = 0,

where the batches' weights w add up to at most 1. The evidence is the mean of S over a few stakes.

**The chance that the evidence ever reaches 1/δ is at most δ**, if each row, given the earlier
batches and the size of its own, is an independent draw with a mean of at most b. Proof: no factor
is negative, and each has an expectation of at most 1, so E[R] ≤ 1. Let U be the weight that is still
unspent. A batch's w depends only on the numbers of rows, so E[(S + w) R + U − w] ≤ S + U. Hence
S + U is a non-negative supermartingale that starts at 1, and so is its mean over the stakes. By
Ville's inequality it ever reaches 1/δ with probability at most δ, and the evidence is no larger.

A product ignores the order within a batch. A factor that is too small only lowers S, so a doubtful
row may take the least of its possible factors. S adds up a bet from each batch on, which is why a
long quiet time costs only the logarithm of its length.
"""

import dataclasses
import math
from typing import Annotated

import msgspec
import numpy as np

from keras_gibbs_core.records import Count, Size, Strict

# Each stake is the best one for a rate whose odds are so many times the limit's. Stored states
# rely on these, and on the weights.
_ODDS = np.array([1.03, 1.15, 1.3, 1.6, 2.2, 3.5, 6, 20])
_HALF_OF_THE_WEIGHT = 1000
RECENT_ROWS = 1000

_EACH_STAKE = msgspec.Meta(min_length=len(_ODDS), max_length=len(_ODDS))
_NOTHING = (-1e300,) * len(_ODDS)


@dataclasses.dataclass(frozen=True)
class Values:
    """Of a batch's `rows`, `counts` meet the condition and have each of the `values`.

    Attributes:
        shown: the same for the indicator, if doubts go otherwise there.
    """

    rows: int
    values: np.ndarray
    counts: np.ndarray
    shown: "Values | None" = None

    @classmethod
    def of_events(cls, rows: int, events: int, others: int) -> "Values":
        return cls(rows, np.array([1.0, 0.0]), np.array([events, others]))

    @property
    def trials(self) -> int:
        return int(self.counts.sum())

    @property
    def total(self) -> float:
        return float(self.values @ self.counts)


def weight(before: int, rows: int) -> float:
    """After t rows, 1000 / (1000 + t) is unspent."""
    half = _HALF_OF_THE_WEIGHT
    return half * rows / ((half + before) * (half + before + rows))


class Alarm(Strict, frozen=True):
    """The batch that raised an alarm, and the one from which most of its evidence came."""

    batch: Size
    since: Size


class Evidence(Strict, frozen=True):
    """All that is kept about one mean. An alarm stays.

    Attributes:
        sums: log S for each stake.
        largest, starts: the logarithm of the largest bet in each S, and the batch that began it.
        recent_mean, recent_trials: an indicator, in which old rows fade.
    """

    rows: Count = 0
    sums: Annotated[tuple[float, ...], _EACH_STAKE] = _NOTHING
    largest: Annotated[tuple[float, ...], _EACH_STAKE] = _NOTHING
    starts: Annotated[tuple[Size, ...], _EACH_STAKE] = (1,) * len(_ODDS)
    recent_mean: float = 0.0
    recent_trials: Count = 0
    alarm: Alarm | None = None

    @property
    def log(self) -> float:
        """The logarithm of the evidence."""
        return _log_mean(np.array(self.sums))

    def after(self, found: Values, limit: float, delta: float, batch: int) -> "Evidence":
        """The evidence with one more batch, whose number is `batch`."""
        if not found.rows:
            return self
        stakes = limit * (_ODDS - 1) / (1 + limit * (_ODDS - 1))
        gains = found.values / limit - 1
        ratios = np.array([np.log1p(stake * gains) @ found.counts for stake in stakes])
        new = math.log(weight(self.rows, found.rows))
        sums = np.logaddexp(self.sums, new) + ratios
        largest = np.maximum(self.largest, new) + ratios
        starts = np.where(np.less(self.largest, new), batch, self.starts)
        alarm = self.alarm
        if alarm is None and _log_mean(sums) >= -math.log(delta):
            alarm = Alarm(batch, int(starts[largest.argmax()]))
        shown = found.shown or found
        kept = min(self.recent_trials, max(0, RECENT_ROWS - shown.trials))
        trials = kept + shown.trials
        return Evidence(
            self.rows + found.rows,
            tuple(sums.tolist()),
            tuple(largest.tolist()),
            tuple(starts.tolist()),
            (kept * self.recent_mean + shown.total) / max(1, trials),
            trials,
            alarm,
        )


def _log_mean(logs: np.ndarray) -> float:
    return float(np.logaddexp.reduce(logs)) - math.log(len(logs))
