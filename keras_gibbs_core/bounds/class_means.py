"""Limits on means over classes: balanced accuracy and macro-F1. Float64, rounded outward.

With x events in N trials at the rate p, and x⁽ʲ⁾ for a falling factorial, x⁽ʲ⁾ / N⁽ʲ⁾ has the mean
pʲ for j ≤ N. So W = Σⱼ (λʲ / j!) x⁽ʲ⁾ / N⁽ʲ⁾ has a mean of at most exp(λp). For K classes that are
independent given their trials, exp(−λ Σ pₖ) Π Wₖ then has a mean of at most 1, as has its average
over several λ. By Markov's inequality, a mean rate that takes it to 1/δ is ruled out.

W rises with the events, falls with the other trials, and is 1 for a class without trials. The λ and
the choice of method depend on K alone, so worse counts never give a better limit.
"""

import math

import numpy as np
import scipy  # which loads a slow subpackage only once it is used
from numpy.typing import ArrayLike
from scipy import special

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.bounds.binomial import clopper_pearson

# The values of Kλ. The best is about 3 over the standard error, so these serve standard errors from
# 0.4 to 0.00002. Those in the middle, which are the usual ones, weigh most.
_BETS = 2.0 ** np.arange(3, 18)
_BET_WEIGHTS = (8 - np.abs(np.arange(-7, 8))) / 64

# Up to so many classes, a Clopper–Pearson limit for each is tighter than the joint one.
_FEW_FOR_ACCURACY = 2
_FEW_FOR_F1 = {"at least": 3, "at most": 7}


def balanced_accuracy(
    hits: ArrayLike, trials: ArrayLike, *, delta: float, side: str = "at least"
) -> float:
    """Return a limit on the mean of the classes' true recalls.

    Args:
        hits: each class's true positives. The classes must be listed before seeing the rows.
        trials: each class's labelled rows. A class with none counts as 0 in a lower limit and as 1
            in an upper one.
        delta: δ, the probability that the bound fails, between 0 and 1.
        side: "at least" for a lower limit, or "at most" for an upper one.

    Returns:
        The limit.

    Raises:
        ValueError: the counts are impossible, or an argument is outside its range.

    Examples:
        >>> round(balanced_accuracy([36] * 50, [40] * 50, delta=0.05), 2)
        0.88
    """
    hits, misses = _hits_and_misses(hits, trials)
    delta = checks.fraction(delta, "delta")
    side = checks.one_of(side, ("at least", "at most"), "side")
    if len(hits) <= _FEW_FOR_ACCURACY:
        limit = _each_class(hits, misses, delta, side).mean()
    elif side == "at least":
        limit = _least_mean(_log_evidence(hits, misses), delta)
    else:
        limit = 1 - _least_mean(_log_evidence(misses, hits), delta)
    return _round_outward(limit, side)


def macro_f1(
    hits: ArrayLike, trials: ArrayLike, rows: int, *, delta: float, side: str = "at least"
) -> float:
    """Return a limit on the mean of the classes' true F1, for rows with one label and one answer.

    An error is a miss for two classes. Let a fair coin give it to just one of them. The classes are
    then independent given their trials, and a class's rate of hits is its F1.

    No coin is tossed. For a lower limit, ln W is convex in the misses, so by Jensen's inequality half
    of each class's misses may stand in for the coins. For an upper limit it is concave, so each W is
    averaged over the coins instead, and the classes' dependence is paid for: with a Poisson number of
    rows the confusion matrix's cells are independent, and each is in at most two classes, so
    Finner's inequality covers Π √Wₖ. Returning to n rows costs the factor 1 / P(Poisson(n) = n).

    Args:
        hits: each class's true positives. The classes must be listed before seeing the rows.
        trials: for each class, the rows that have it as their label or their answer. A class with
            none counts as 0 in a lower limit and as 1 in an upper one.
        rows: n, the number of rows.
        delta: δ, the probability that the bound fails, between 0 and 1.
        side: "at least" for a lower limit, or "at most" for an upper one.

    Returns:
        The limit.

    Raises:
        ValueError: the counts are impossible, or an argument is outside its range.

    Examples:
        >>> round(macro_f1([36] * 50, [44] * 50, 2000, delta=0.05), 2)
        0.88
    """
    hits, misses = _hits_and_misses(hits, trials)
    rows = checks.count(rows, "rows", 0)
    delta = checks.fraction(delta, "delta")
    side = checks.one_of(side, ("at least", "at most"), "side")
    if hits.sum() + max(misses.sum() / 2, misses.max()) > rows:
        raise ValueError(
            f"These `hits` and `trials` cannot come from {rows} rows with one label and one answer each."
        )
    if len(hits) <= _FEW_FOR_F1[side]:
        rates = _each_class(hits, misses, delta, side)
        limit = np.mean(2 * rates / (1 + rates))
    elif side == "at least":
        limit = _least_mean(_log_evidence(hits, misses / 2), delta)
    else:
        log_evidence = _log_evidence(misses, hits, kept=0.5)
        limit = 1 - _least_mean(
            log_evidence, delta * scipy.stats.poisson.pmf(rows, rows), power=0.5
        )
    return _round_outward(limit, side)


def _hits_and_misses(hits: ArrayLike, trials: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    hits, trials = np.asarray(hits, np.float64), np.asarray(trials, np.float64)
    if hits.ndim != 1 or hits.shape != trials.shape or len(hits) == 0:
        raise ValueError(
            "`hits` and `trials` must hold one count for each class. "
            f"Received the shapes {hits.shape} and {trials.shape}."
        )
    counts = np.append(hits, trials)
    if not np.all(np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))):
        raise ValueError("`hits` and `trials` must be whole numbers of at least 0.")
    if (hits > trials).any():
        raise ValueError("A class's `hits` cannot exceed its `trials`.")
    return hits, trials - hits


def _each_class(hits: np.ndarray, misses: np.ndarray, delta: float, side: str) -> np.ndarray:
    """Clopper–Pearson limits on the rates of hits, which hold for all the classes at once."""
    if side == "at least":
        return 1 - _each_class(misses, hits, delta, "at most")
    limits = [
        clopper_pearson(int(hit), int(hit + miss), delta=delta / len(hits)) if miss else 1.0
        for hit, miss in zip(hits, misses, strict=True)
    ]
    return np.array(limits)


def _log_evidence(events: np.ndarray, others: np.ndarray, kept: float = 1.0) -> np.ndarray:
    """Σₖ ln Wₖ for each bet, or less.

    If each event is kept only with the chance `kept`, W is averaged over that. Its j-th summand then
    has keptʲ x⁽ʲ⁾ above the line, and below it the mean number of trials, given that j of the events
    are kept. By Jensen's inequality that mean errs on the low side.
    """
    lambdas = _BETS / len(events)
    # Later summands are negligible, and leaving them out only lowers W.
    lengths = (lambdas + 8 * np.sqrt(lambdas) + 20).astype(int)
    orders = np.arange(min(lengths[-1], events.max() + 1))
    x = events[:, None]
    j = np.minimum(orders, x)
    rest = others[:, None] + kept * (x - j)
    above = special.gammaln(x + 1) - special.gammaln(x - j + 1)
    below = special.gammaln(rest + j + 1) - special.gammaln(rest + 1)
    log_factors = np.where(orders <= x, above - below - special.gammaln(orders + 1), -np.inf)
    totals = []
    for value, length in zip(lambdas, lengths, strict=True):
        summands = log_factors[:, :length] + orders[:length] * math.log(kept * value)
        totals.append(special.logsumexp(summands, axis=1).sum())
    rounding_error = 1e-14 * special.gammaln(events + others + 2).sum()
    return np.array(totals) - rounding_error


def _least_mean(log_evidence: np.ndarray, delta: float, power: float = 1.0) -> float:
    """The least mean rate that (exp(−λ Σ pₖ) Π Wₖ)^power, averaged over λ, does not rule out."""

    def excess(mean: float) -> float:
        summands = power * (log_evidence - _BETS * mean) + np.log(_BET_WEIGHTS)
        return np.logaddexp.reduce(summands) + math.log(delta)

    return scipy.optimize.brentq(excess, 0, 1, xtol=1e-15) if excess(0) > 0 else 0.0


def _round_outward(limit: float, side: str) -> float:
    margin = -1e-13 if side == "at least" else 1e-13
    return float(np.clip(limit + margin, 0, 1))
