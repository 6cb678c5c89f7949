"""A part of a file on which the model hardly errs, as where its training rows come first."""

import numpy as np
from scipy import special

from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait, Traits

_CUTS = 40
_LEAST_RATIO = 4
_FALSE_ALARM = 1e-8
_SLOPE = 1.5
_LEAST_STEP = 8
_SORTED = 1e-4


def check(traits: Traits) -> None:
    """Raise if the errors change sharply at one place, and neither the labels nor the features do."""
    rows, is_wrong = len(traits), traits.errors.values
    if traits.errors is traits.labels or rows < _CUTS:
        return
    cuts = np.arange(1, _CUTS) * rows // _CUTS
    before = np.cumsum(is_wrong)[cuts - 1]
    errors, sizes = np.stack([before, is_wrong.sum() - before]), np.stack([cuts, rows - cuts])
    gains = special.rel_entr(errors, sizes * is_wrong.mean()).sum(axis=0)
    best = int(np.argmax(gains))
    first, last = errors[:, best] / sizes[:, best]
    is_sharp = max(first, last) > _LEAST_RATIO * min(first, last)
    if not is_sharp or special.chdtrc(1, 2 * gains[best]) > _FALSE_ALARM:
        return
    # Rows that were sorted by confidence get harder by degrees.
    halves = [half for part in np.split(is_wrong, [cuts[best]]) for half in np.array_split(part, 2)]
    rates = [half.mean() for half in (halves if first > last else halves[::-1])]
    if rates[0] > _SLOPE * rates[1] or rates[1] < _LEAST_STEP * rates[2]:
        return
    # Or they were sorted by a column that is gone.
    side = Trait("", np.arange(rows) < cuts[best], is_text=True)
    described = [traits.labels, *([] if traits.is_recorded else traits.facts)]
    if not any(is_related(each, side, _SORTED) for each in described):
        raise refusal(
            "independent",
            f"The model errs on {first:.1%} of the first {cuts[best]:,} rows and on {last:.1%} of the "
            "next (indicators), as it does if one part trained it, or got its answers as labels.",
            "Pass only held-out rows whose labels were checked",
        )
