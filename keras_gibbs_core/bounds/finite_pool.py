"""An upper limit on how many of a fixed set of rows have an event, from a random few of them."""

import math

import numpy as np
from scipy import special

# The margin on ln δ covers the rounding of `gammaln` for up to 10⁹ rows.
_MARGIN = 1e-4


def most_events(events: int, draws: int, rows: int, delta: float) -> int:
    """The largest count among `rows` that `events` in `draws` without replacement do not rule out.

    Let F(k; K) be the hypergeometric chance of at most k events when K rows have one. It falls as K
    rises, and the limit is the largest K with F(events; K) ≥ δ. So the true K is above the limit
    only if F(events; K) < δ, which has a chance below δ, as for any distribution function at its
    own variable. The limit rises with `events`, and is exact if every row was drawn.
    """
    low, high = events, rows - (draws - events)
    while low < high:
        middle = (low + high + 1) // 2
        found = np.arange(max(0, draws - (rows - middle)), events + 1)
        ways = _log_choose(middle, found) + _log_choose(rows - middle, draws - found)
        if special.logsumexp(ways) - _log_choose(rows, draws) >= math.log(delta) - _MARGIN:
            low = middle
        else:
            high = middle - 1
    return low


def _log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
