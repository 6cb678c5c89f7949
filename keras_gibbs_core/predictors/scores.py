"""A model's scores by class, a few rows at a time, and how far rounding may have moved them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

_CELLS_AT_ONCE = 1 << 16
# NumPy reduces short rows many times as fast if each column is contiguous.
_FEW_CLASSES = 32
_FLOAT32_STEPS = 4e-3  # times a tolerance, this is a few steps of a float32 probability
_HALF_STEPS = 0.2  # the same for float16 and bfloat16, whose tolerances are above the next value
_HALF_PRECISION = 1e-3
_ABOVE_ONE = 1e-3  # some libraries add a little to every probability
_MOST_DECIMALS = 6


def doubt(probability: Any, tolerance: float) -> Any:
    """How far another machine's rounding may move a probability of this size."""
    if not tolerance:
        return 0.0
    inner = np.clip(probability, 1e-30, 1 - 1e-16)
    slope = inner * (1 - inner) * np.maximum(1, np.abs(special.logit(inner)))
    steps = _FLOAT32_STEPS if tolerance < _HALF_PRECISION else _HALF_STEPS
    return tolerance * (slope + steps * inner)


def logit_doubt(matrix: np.ndarray, tolerance: float) -> Any:
    """The same for each row's logits."""
    if not tolerance:
        return 0.0
    return tolerance * np.maximum(1, np.abs(np.where(np.isfinite(matrix), matrix, 0)).max(axis=1))


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """The scores as the model gave them, which may be too many to copy.

    Attributes:
        values: of shape (n, columns), or (n,) for one of two classes.
        positions: the class of each column. A class that the model lacks scores nothing.
        classes: how many there are.
        is_saved: whether they come from a file or a table, which may have rounded them.
        least_decimals: given for a log, whose scores may be too few to show their rounding. That is
            then taken to be the coarsest that they allow, down to so many decimals. A log may also
            cut digits off, so a whole unit of the last one is in doubt.
    """

    values: np.ndarray
    positions: tuple[int, ...]
    classes: int
    are_logits: bool
    is_saved: bool = False
    least_decimals: int | None = None

    def take(self, rows: np.ndarray | slice) -> "Scores":
        taken = dataclasses.replace(self, values=self.values[rows])
        vars(taken).update(are_probabilities=self.are_probabilities, _rounding=self._rounding)
        return taken

    @functools.cached_property
    def are_probabilities(self) -> bool:
        lowest, highest = np.fmin.reduce(self.values, None), np.fmax.reduce(self.values, None)
        return not (self.are_logits or lowest < 0 or highest > 1 + _ABOVE_ONE)

    @property
    def give_probabilities(self) -> bool:
        return self.are_logits or self.are_probabilities

    def map(self, function: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Join what `function` gives for each run of rows."""
        step = max(1, _CELLS_AT_ONCE // self.classes)
        first = function(slice(0, step))
        joined = np.empty((len(self.values), *first.shape[1:]), first.dtype, order="F")
        joined[:step] = first
        for start in range(step, len(joined), step):
            joined[start : start + step] = function(slice(start, start + step))
        return joined

    def matrix(self, rows: Any) -> np.ndarray:
        """A copy of some rows in float64, with a column a class."""
        values = self.values[rows]
        if values.ndim == 1:
            pair = np.empty((2, len(values)))
            other, own = pair if self.positions == (1,) else pair[::-1]
            own[:] = values
            if self.are_logits:
                own /= 2
                np.negative(own, out=other)
            else:
                np.subtract(1, own, out=other)
            return pair.T
        values = values.astype(np.float64, "F" if self.classes <= _FEW_CLASSES else "C")
        if self._is_in_order:
            return values
        placed = np.full((len(values), self.classes), 0.0 if self.are_probabilities else -np.inf)
        placed[:, self.positions] = values
        return placed

    def gaps(self) -> np.ndarray:
        """For two classes, how far each row's score of the second is above that of the first."""
        return self.map(lambda rows: np.diff(self.matrix(rows))[:, 0])

    @functools.cached_property
    def _is_in_order(self) -> bool:
        return self.positions == tuple(range(self.classes))

    def probabilities(self, rows: Any) -> np.ndarray:
        """As `matrix`. A row whose scores are not finite is NaN."""
        matrix = self.matrix(rows)
        if not self.are_logits:
            return np.minimum(matrix, 1, out=matrix)
        with np.errstate(invalid="ignore"):  # in place, which is quicker than SciPy's softmax
            matrix -= matrix.max(axis=1, keepdims=True)
            np.exp(matrix, out=matrix)
            matrix /= matrix.sum(axis=1, keepdims=True)
        return matrix

    def floors(self, matrix: np.ndarray, scores: np.ndarray, tolerance: float) -> np.ndarray:
        """For one score of each row, the least that another may be and still come out above it."""
        if self.are_probabilities:
            return scores * (1 - tolerance)
        return scores - logit_doubt(matrix, tolerance)

    def room(self, probability: np.ndarray, tolerance: float, of_class: int | None = None) -> Any:
        """How far the model's true probabilities may be from these.

        Where they are `of_class` that a single score is not about, it is that score that was rounded.
        """
        is_single = self.values.ndim == 1 and not self.are_logits
        is_complement = is_single and of_class not in (None, *self.positions)
        step, is_relative = self._rounding
        if self.least_decimals is not None:
            step *= 2
        if self.are_logits:
            step *= min(2, self.values.ndim)
            if self.least_decimals is not None:  # the slope changes within a coarse step
                step = 2 * np.expm1(step / 2)
            step = step and step * probability * (1 - probability)
        elif is_relative:
            step = step * 10 ** np.ceil(np.log10(np.maximum(probability, 1e-300)))
        return doubt(1 - probability if is_complement else probability, tolerance) + step / 2

    @property
    def are_rounded(self) -> bool:
        return bool(self._rounding[0])

    @functools.cached_property
    def _rounding(self) -> tuple[float, bool]:
        """The last decimal that saved scores have, and whether small ones keep more decimals."""
        if not self.is_saved:
            return 0.0, False
        some = self.values[:: max(1, self.values.size // 100_000)].reshape(-1)
        some = some[np.isfinite(some)]
        large = some[np.abs(some) >= 0.1]
        is_log = self.least_decimals is not None
        fewest = 1 if is_log else 6
        for decimals in range(self.least_decimals or 0, _MOST_DECIMALS + 1):
            if _are_rounded(some, decimals):
                return (10.0**-decimals if decimals or is_log else 0.0), False
            if decimals and len(np.unique(large)) >= fewest and _are_rounded(large, decimals):
                return 10.0**-decimals, True
        return 0.0, False


def _are_rounded(values: np.ndarray, decimals: int) -> bool:
    """In float32, which a file may have been through."""
    rounded = np.round(values.astype(np.float64), decimals)
    return np.array_equal(rounded.astype(np.float32), values.astype(np.float32))
