"""A place in a file at which a model's errors jump, as where its training rows end."""

from typing import NamedTuple

import numpy as np
from scipy import special

from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait, Traits

OLD_ERRORS = "old model's errors"
_CUTS = 40
_LEAST_RATIO = 4
_FALSE_ALARM = 1e-8
_SLOPE = 1.5
_LEAST_STEP = 8
_SORTED = 1e-4


class _Jump(NamedTuple):
    """The number of rows before it, and the error rates before and after."""

    place: int
    first: float
    last: float

    @property
    def is_sharp(self) -> bool:
        return max(self.first, self.last) > _LEAST_RATIO * min(self.first, self.last)


def check(traits: Traits) -> None:
    """Raise if the errors change sharply at one place, and neither the labels nor the features do."""
    if traits.errors is traits.labels or len(traits) < _CUTS:
        return
    described = [traits.labels, *([] if traits.is_recorded else traits.facts)]
    jump = _largest(traits.errors.values)
    if jump and _is_a_step(traits.errors.values, jump) and not _is_shared(jump, described):
        raise refusal(
            "independent",
            f"The model errs {_told(jump)}, as it does if one part trained it, or got its answers as "
            "labels.",
            "Pass only held-out rows whose labels were checked",
        )
    for old in (each for each in traits.outcomes if each.name == OLD_ERRORS):
        jump = _largest(old.values)
        if jump and not _is_shared(jump, [*described, traits.errors]):
            raise refusal(
                "independent",
                f"The model in `against` errs {_told(jump)}, and the new one does not follow. Some of "
                "its answers may be missing or in the wrong rows.",
                "Pass its answer for each row",
            )


def _largest(is_wrong: np.ndarray) -> _Jump | None:
    """None unless it is sharp, and beyond chance."""
    rows = len(is_wrong)
    cuts = np.arange(1, _CUTS) * rows // _CUTS
    before = np.cumsum(is_wrong)[cuts - 1]
    errors, sizes = np.stack([before, is_wrong.sum() - before]), np.stack([cuts, rows - cuts])
    gains = special.rel_entr(errors, sizes * is_wrong.mean()).sum(axis=0)
    best = int(np.argmax(gains))
    jump = _Jump(int(cuts[best]), *errors[:, best] / sizes[:, best])
    return jump if jump.is_sharp and special.chdtrc(1, 2 * gains[best]) <= _FALSE_ALARM else None


def _is_a_step(is_wrong: np.ndarray, jump: _Jump) -> bool:
    """Rows that were sorted by confidence get harder by degrees."""
    halves = [half for part in np.split(is_wrong, [jump.place]) for half in np.array_split(part, 2)]
    rates = [half.mean() for half in (halves if jump.first > jump.last else halves[::-1])]
    return bool(rates[0] <= _SLOPE * rates[1] and rates[1] >= _LEAST_STEP * rates[2])


def _is_shared(jump: _Jump, others: list[Trait]) -> bool:
    """Whether something else changes there too, as in rows that were sorted by a column that is gone."""
    side = Trait("", np.arange(len(others[0].values)) < jump.place, is_text=True)
    return any(is_related(each, side, _SORTED) for each in others)


def _told(jump: _Jump) -> str:
    return (
        f"on {jump.first:.1%} of the first {jump.place:,} rows and on {jump.last:.1%} of the next "
        "(indicators)"
    )
