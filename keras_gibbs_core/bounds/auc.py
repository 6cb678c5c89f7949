"""A lower limit on the area under the ROC curve. Float64, rounded downward."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from keras_gibbs_core import randomness
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.bounds.bounded_mean import bounded_mean


def auc(
    positive_scores: ArrayLike, negative_scores: ArrayLike, *, delta: float = 0.05
) -> tuple[float, float]:
    """Return a lower limit on the true AUC, and the observed AUC. A tie counts half.

    Each row of the rarer class gets its own block of the other class's rows. The shares of their
    blocks that they are ranked wrongly against are independent, with the mean 1 − AUC, so
    `bounded_mean` applies. Where blocks are small, a few pairings share δ and the best is taken.

    The blocks come from sorting each class and permuting it by a stream that is keyed by the two
    sizes alone. So the rows' order does not matter, and a better score never lowers the limit.
    **The proof treats that stream as random**: the probability 1 − δ is over the rows and the
    stream together. In fact each pair of sizes has one stream, which may flatter most samples of
    those sizes. So the limit is also capped by one that uses no stream, and that holds as the
    classes grow. The cap can only lower the result, which leaves the proof intact.

    For an upper limit, swap the scores and subtract the result from 1.

    Args:
        positive_scores: the scores of the rows whose label is positive.
        negative_scores: the scores of the other rows.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        The lower limit and the observed AUC, or 0 and NaN if a class has no rows.

    Raises:
        ValueError: the scores are not lists of numbers, one is NaN, or `delta` is outside its range.

    Examples:
        >>> limit, observed = auc(range(100, 200), range(100))
        >>> round(limit, 2), observed
        (0.95, 1.0)
    """
    delta = checks.fraction(delta, "delta")
    positives = _sorted_scores(positive_scores, "positive_scores")
    negatives = _sorted_scores(negative_scores, "negative_scores")
    if len(positives) == 0 or len(negatives) == 0:
        return 0.0, math.nan
    positive_errors = 1 - _shares_below(positives, negatives)
    negative_errors = _shares_below(negatives, positives)
    by_blocks = _block_limit(positives, negatives, delta)
    by_all_pairs = _large_sample_limit(positive_errors, negative_errors, delta)
    # The margin covers the rounding of the shares and of this subtraction.
    limit = 1 - max(by_blocks, by_all_pairs) - 1e-15
    return max(0.0, limit), float(1 - negative_errors.mean())


def _sorted_scores(scores: ArrayLike, name: str) -> np.ndarray:
    scores = np.asarray(scores, np.float64)
    if scores.ndim != 1:
        raise ValueError(f"`{name}` must have one dimension. Received the shape {scores.shape}.")
    if np.isnan(scores).any():
        raise ValueError(f"`{name}` must be numbers. Received NaN.")
    return np.sort(scores)


def _shares_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of the sorted `others` that are below it. A tie counts half."""
    below = np.searchsorted(others, scores, "left")
    not_above = np.searchsorted(others, scores, "right")
    return (below + not_above) / (2 * len(others))


def _block_limit(positives: np.ndarray, negatives: np.ndarray, delta: float) -> float:
    """An upper limit on 1 − AUC from sorted scores: the best of a few pairings, which share δ."""
    sizes = len(positives), len(negatives)
    positives = positives[randomness.permutation(sizes[0], "auc", "positives", *sizes)]
    negatives = negatives[randomness.permutation(sizes[1], "auc", "negatives", *sizes)]
    # Small blocks leave much to the pairing's luck. Large ones leave little, and need only one.
    pairings = math.ceil(12 * min(sizes) / max(sizes))
    return min(
        bounded_mean(_block_errors(np.roll(positives, shift), negatives), 1, delta=delta / pairings)
        for shift in range(pairings)
    )


def _block_errors(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The share of wrongly ranked pairs in each block. No row is in two blocks."""
    sizes = len(positives), len(negatives)
    # Resizing repeats the rarer class in a cycle, so that each of its rows meets its own block.
    positives = np.resize(positives, max(sizes))
    negatives = np.resize(negatives, max(sizes))
    blocks = np.arange(max(sizes)) % min(sizes)
    errors = (positives < negatives) + 0.5 * (positives == negatives)
    return np.bincount(blocks, errors) / np.bincount(blocks)


def _large_sample_limit(
    positive_errors: np.ndarray, negative_errors: np.ndarray, delta: float
) -> float:
    """An upper limit on 1 − AUC that tends to DeLong's, and is no guarantee by itself.

    The two classes' slacks add in squares. Taking each √2 times as far out and averaging the squares
    gives the same in large samples, and keeps the limit monotone in the scores.
    """
    observed = negative_errors.mean()
    farther = max(special.ndtr(math.sqrt(2) * special.ndtri(min(delta, 0.5))), 1e-280)
    slacks = [
        max(0.0, bounded_mean(errors, 1.0, delta=farther) - observed)
        for errors in (positive_errors, negative_errors)
    ]
    return float(observed + math.hypot(*slacks) / math.sqrt(2))
