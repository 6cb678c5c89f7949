"""The area under the ROC curve."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import special

from keras_gibbs_core.bounds.auc import auc
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.kinds import Limit, Risk, Side, Tally
from keras_gibbs_core.predictors.scores import Scores

# A score moves by this share of its possible rounding, so that neighbouring steps keep their order.
_NEARLY_ALL = 0.99
_FAR = 1e300


def _ranked(scores: Scores, positive: int) -> tuple[np.ndarray, Any]:
    """The values to rank by, and their rounding. Logits stay log-odds, as probabilities saturate."""
    if not scores.are_logits:
        values = scores.map(lambda rows: scores.probabilities(rows)[:, positive])
        return values, scores.room(values, 0.0)

    def log_odds(rows: slice) -> np.ndarray:
        matrix = scores.matrix(rows)
        with np.errstate(invalid="ignore"):
            odds = matrix[:, positive] - special.logsumexp(np.delete(matrix, positive, 1), axis=1)
        return np.where(np.isfinite(matrix.max(axis=1)), odds.clip(-_FAR, _FAR), np.nan)

    # At one half, a probability moves a quarter as far as its log-odds.
    return scores.map(log_odds), 4 * scores.room(np.array(0.5), 0.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Auc(Risk):
    def tally(self, outcomes: Outcomes, side: Side) -> Tally:
        scores = outcomes.predictions.needed_scores("`auc`")
        values, room = _ranked(scores, outcomes.positive or 0)
        is_positive = outcomes.labels == outcomes.positive
        # A rounded score moves the way that is worst for the claim, and a missing one to that end.
        is_lowered = is_positive == (side == "at least")
        values = values + np.where(is_lowered, -_NEARLY_ALL, _NEARLY_ALL) * room
        worst = np.where(is_lowered, -_FAR, _FAR)
        tolerance = np.broadcast_to(outcomes.predictions.tolerance, len(values))
        return np.where(np.isnan(values), worst, values), is_positive, tolerance

    def limit(self, tally: Tally, side: Side, delta: float) -> Limit:
        """Tied scores stay tied on another machine, so one allowance covers all rows' rounding."""
        values, is_positive, tolerance = tally
        higher, lower = values[is_positive], values[~is_positive]
        bound, observed = auc(
            *((higher, lower) if side == "at least" else (lower, higher)), delta=delta
        )
        bound = max(0.0, bound - float(tolerance[:1].sum()))
        if side == "at most":
            bound, observed = 1 - bound, 1 - observed
        return Limit(bound, None if math.isnan(observed) else observed, None, len(values))

    def weighted(self, tally: Tally, side: Side, weights: np.ndarray) -> float | None:
        values, is_positive, _ = tally
        if is_positive.all() or not is_positive.any():
            return None
        ranks = np.unique(values, return_inverse=True)[1]
        negatives = np.bincount(ranks, weights * ~is_positive)
        below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
        return float(np.average(below[ranks], weights=weights * is_positive))


AUC = Auc(
    side="at least",
    phrase="has an AUC of {bound}: of the pairs of {examples} in which just one is {positive}, it "
    "gives that one the higher probability of being so in that share, before any rounding, where a tie "
    "counts half",
    needs=frozenset(["positive", "scores"]),
)
