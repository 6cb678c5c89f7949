"""How a judge tightens the bound on a mean loss: prediction-powered inference, with oversampling.

The judge contradicts the model on a known share π of a part's rows. Each draw goes to those rows
with the chance q, and to the others otherwise, and is uniform within either set. Its value is

    (loss − λ) π / q          on a contradicted row,
    loss (1 − π) / (1 − q)    on any other.

The values are independent, and their mean is the part's mean loss − λπ, whatever the judge says.
`bounded_mean` bounds that mean, and λπ is known. A good judge only makes the values vary less. π,
q and λ follow from the predictions alone, so no label moves them.

q : (1 − q) is √π : √(1 − π), the usual square-root allocation between two strata. A good judge's
contradictions hold nearly all the variance, and get more draws than their share. Yet no value is
above 1.21, so a useless judge costs little. With π = 0 the values are the losses themselves.
"""

import math

import numpy as np

from keras_gibbs_core.bounds.bounded_mean import bounded_mean

# A judge that contradicts the model on so large a share of the rows is ignored.
USELESS = 0.5


def chance(judged: float) -> float:
    """q, for π = `judged`."""
    return math.sqrt(judged) / (math.sqrt(judged) + math.sqrt(1 - judged))


def mean_loss(
    losses: np.ndarray, is_contradicted: np.ndarray, judged: float, delta: float
) -> tuple[float, float]:
    """An upper limit on a part's mean loss, and an estimate. No loss can be above 1."""
    weight = min(0.75, 3 * (USELESS - judged))  # λ
    plain = (1 - judged) / (1 - chance(judged))  # the largest value, as π / q ≤ 1 ≤ this
    contradicted = plain * math.sqrt(judged / (1 - judged))  # π / q
    values = np.where(is_contradicted, (losses - weight) * contradicted, losses * plain)
    known = weight * judged
    return bounded_mean(values, plain, delta=delta) + known, values.mean() + known
