"""An upper limit on the mean of values that have a known maximum. Float64, rounded upward.

The limit is the t at which P(Σ Eᵢ (zᵢ − t) > 0) = δ, for independent standard exponentials Eᵢ and
with the maximum among the values zᵢ. That chance is "the tail" below, and zᵢ − t are its "terms".
"""

import math

import numpy as np
import scipy  # which loads a slow subpackage only once it is used
from numpy.typing import ArrayLike
from scipy import special

from keras_gibbs_core.bounds import checks

_LONGEST_RACE = 64
_NEGLIGIBLE = 1e-12
_LENGTHS = np.geomspace(16, 2**19, 100).round()
_SERIES_LENGTH = 20


def bounded_mean(
    values: ArrayLike, maximum: float, *, delta: float = 0.05, counts: ArrayLike | None = None
) -> float:
    """Return an upper limit on the true mean of independent values that never exceed `maximum`.

    It is the 1 − δ quantile of D₀ · maximum + Σ Dᵢ · valueᵢ with D ~ Dirichlet(1, ..., 1) (Gaffke
    2005; Learned-Miller and Thomas 2019), or a hair more, never less. On zeros and ones it is
    Clopper–Pearson. That it holds with probability 1 − δ for other values was a conjecture until a
    preprint by Vlassis and Thomas (2026), whose proof we have read only at second hand.

    For a lower limit, pass the negated values and the negated minimum, and negate the result.

    Args:
        values: the observed values, which share one true mean. They may be negative.
        maximum: the largest value that could occur, known before seeing the values.
        delta: δ, the probability that the bound fails, between 0 and 1.
        counts: how often each value occurred. By default, once.

    Returns:
        The upper limit on the true mean, or `maximum` if there are no values.

    Raises:
        ValueError: a value is not finite or is above `maximum`, `counts` is not one whole number
            for each value, or `delta` is outside its range.

    Examples:
        >>> round(bounded_mean([0, 1, 20], 20, counts=[180, 15, 5]), 4)
        1.1107
    """
    delta = checks.fraction(delta, "delta")
    points, weights = _tally(values, maximum, counts)
    maximum = float(points[-1])
    # Below that δ, the tail would lose its digits to underflow.
    if len(points) == 1 or delta < 1e-280:
        return maximum
    # The margin on δ covers the tail's rounding error, which is about a thousandth of it.
    target = math.log(delta) - 1e-9

    def excess(t: float) -> float:
        log_tail = _log_tail(points - t, weights, delta) if t < maximum else -math.inf
        if abs(log_tail - target) < _NEGLIGIBLE:
            return 0.0
        # On the normal scale the tail is nearly linear in t, so the search takes few steps.
        return special.ndtri_exp(np.clip(log_tail, -1000, -1e-16)) - special.ndtri_exp(target)

    low, high = _bracket(points, weights, delta)
    resolution = 1e-14 * delta * (high - low) + 1e-300
    root = scipy.optimize.brentq(excess, low, high, xtol=resolution, rtol=1e-15, maxiter=2000)
    return min(maximum, root + 2 * (resolution + 1e-15 * abs(root)))


def _tally(
    values: ArrayLike, maximum: float, counts: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in rising order and their counts, with the maximum added once."""
    values = np.asarray(values, np.float64)
    counts = np.ones(values.shape) if counts is None else np.asarray(counts, np.float64)
    if values.ndim != 1:
        raise ValueError(f"`values` must have one dimension. Received the shape {values.shape}.")
    is_count = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
    if counts.shape != values.shape or not is_count.all():
        raise ValueError("`counts` must hold one whole number of at least 0 for each value.")
    if not math.isfinite(maximum):
        raise ValueError(f"`maximum` must be a finite number. Received: {maximum!r}.")
    if not np.isfinite(values).all():
        raise ValueError("`values` must be finite numbers. Received NaN or infinity.")
    if (values > np.float64(maximum)).any():
        raise ValueError(
            f"`values` cannot exceed `maximum`. Received: {values.max()}, above {maximum}."
        )
    occurs = counts > 0
    points, places = np.unique(np.append(values[occurs], maximum), return_inverse=True)
    return points, np.bincount(places, np.append(counts[occurs], 1))


def _bracket(points: np.ndarray, weights: np.ndarray, delta: float) -> tuple[float, float]:
    """Numbers below and above the quantile, from the mean and variance of Σ Dᵢ zᵢ."""
    span = points[-1] - points[0]
    mean = np.average(points, weights=weights)
    variance = np.average(((points - mean) / span) ** 2, weights=weights) / (weights.sum() + 1)
    deviation = span * math.sqrt(variance) + 1e-14 * abs(mean)
    # Cantelli's inequality gives the lower end, and a log-concave density's tail the upper.
    low = mean - deviation * (0.1 + math.sqrt(delta / (1 - delta)))
    high = mean + deviation * (1.1 - math.log(delta))
    return float(low), float(min(high, points[-1]))


def _log_tail(terms: np.ndarray, weights: np.ndarray, delta: float) -> float:
    if terms[0] >= 0:
        return 0.0
    if len(terms) == 2:
        tail = _beta_tail(terms, weights)
    elif weights.sum() <= _LONGEST_RACE:
        tail = _race(np.repeat(terms, weights.astype(int)))
    else:
        return _log_tail_by_inversion(terms / terms[-1], weights, delta)
    return math.log(tail + 1e-300)


def _beta_tail(terms: np.ndarray, weights: np.ndarray) -> float:
    """The tail for two terms, from whichever of their shares is smaller and so has more digits."""
    below, above = np.abs(terms) / (terms[1] - terms[0])
    if below < above:
        return special.betaincc(weights[1], weights[0], below)
    return special.betainc(weights[0], weights[1], above)


def _race(terms: np.ndarray) -> float:
    """The tail exactly: the chance that the negative terms are used up before the positive ones.

    Exponentials have no memory, so of the two terms in play, −b ends before a with the chance
    a / (a + b), and the other one starts afresh.
    """
    negatives = (-terms[terms < 0]).tolist()
    # chances[j] is for the positive terms so far against the first j negative ones.
    chances = [1.0] + [0.0] * len(negatives)
    for a in terms[terms > 0].tolist():
        for j, b in enumerate(negatives, 1):
            chances[j] = a / (a + b) * chances[j - 1] + b / (a + b) * chances[j]
    return chances[-1]


def _log_tail_by_inversion(terms: np.ndarray, weights: np.ndarray, delta: float) -> float:
    """An upper limit on ln P(X > 0), for X = Σ Eᵢ termᵢ with 1 as the largest term.

    With M the moment generating function, P(X > 0) = ∫ M(s + iy) / (s + iy) dy / 2π for any s in
    (0, 1). The trapezoid rule with the step 2π / L gives Σₖ exp(s k L) P(X > k L) over all integers
    k instead, which is never less. So s and L decide only how tight the result is.
    """
    s = _saddle_point(terms, weights)
    log_moment = -np.sum(weights * np.log1p(-s * terms))
    tilted = terms / (1 - s * terms)
    frequencies = _frequencies(tilted, weights, s, delta)
    ratios = np.exp(_log_characteristic(tilted, weights, frequencies))  # M(s + iy) / M(s)
    integral = frequencies[0] * (0.5 / s + np.sum((ratios / (s + 1j * frequencies)).real))
    # ln |ratio| is concave in ln y, and its slope is at most |ratio|² − 1. That bounds the rest.
    last = abs(ratios[-1])
    left_out = last / (1 - last**2)
    return log_moment + math.log((integral + left_out) / math.pi)


def _saddle_point(terms: np.ndarray, weights: np.ndarray) -> float:
    """Roughly the s at which M(s) / s is least. There the integral has little cancellation."""
    weighted = weights * terms

    def slope(logit: float) -> float:
        return math.asinh(np.sum(weighted / (1 / special.expit(logit) - terms)) - 1)

    limit = math.log(weights.sum() + 2)
    return special.expit(scipy.optimize.brentq(slope, -limit, limit, xtol=0.01))


def _frequencies(tilted: np.ndarray, weights: np.ndarray, s: float, delta: float) -> np.ndarray:
    """Evenly spaced y, dense enough and long enough for the integral's error to be negligible."""
    squares = tilted**2
    # The squares' mean in each octave tells well enough where the integrand has died out.
    octaves = np.frexp(squares)[1]
    octaves -= octaves.min()
    sizes = np.bincount(octaves, weights)
    totals = np.bincount(octaves, weights * squares)
    means = totals / np.maximum(sizes, 1)

    # By Chernoff's bound, this L leaves the summands with k ≠ 0 negligible beside δ.
    depth = -math.log(delta) - math.log(_NEGLIGIBLE)
    period = depth * (1 / s + 2 * tilted[-1]) + 2 * math.sqrt(depth * totals.sum())
    step = 2 * math.pi / period

    log_moduli = -np.sum(sizes * np.log1p(np.outer((step * _LENGTHS) ** 2, means)), axis=1) / 2
    too_short = np.count_nonzero(log_moduli[:-1] > math.log(_NEGLIGIBLE))
    return step * np.arange(1, _LENGTHS[too_short] + 1)


def _log_characteristic(
    terms: np.ndarray, weights: np.ndarray, frequencies: np.ndarray
) -> np.ndarray:
    """−Σ weight · ln(1 − iy · term) for each of the rising frequencies y."""
    scaled = terms * frequencies[-1]
    shares = frequencies / frequencies[-1]

    # Small terms enter through their power sums, in one go for all y. The series' remainder
    # changes the exponential of the result by under 1e-12.
    is_small = np.abs(scaled) < 0.25
    small = scaled[is_small]
    powers = weights[is_small]
    coefficients = [0.0]
    for order in range(1, _SERIES_LENGTH + 1):
        powers *= small
        coefficients.append(powers.sum() / order)
    result = np.polyval(coefficients[::-1], 1j * shares)

    # The others are few, since each of them makes the modulus fall and the frequencies end sooner.
    large = np.flatnonzero(~is_small)
    for part in np.array_split(large, 1 + len(large) * len(shares) // 2**20):
        products = np.outer(scaled[part], shares)
        logarithms = np.log1p(products**2) / 2 - 1j * np.arctan(products)
        result -= np.sum(weights[part, None] * logarithms, axis=0)
    return result
