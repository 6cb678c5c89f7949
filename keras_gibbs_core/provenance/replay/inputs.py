"""The fixed layers, fitted on the training part alone, and the trainer's inputs."""

import math
from collections.abc import Sequence

import numpy as np

from keras_gibbs_core.features.scaling import Scaling, Squashing, centre_and_spread
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_core.provenance.network import flat_features

# Fixed layers use functions whose last bits differ between machines. Rounding to steps of this size
# hides that, unless a value is within about 10⁻¹⁵ of an edge.
STEP = 2.0**-8
# The edges lie a little off the halves, where the features of plain images would often fall.
_EDGE = 0.4937254901
_MOST_STEPS = 2**15 - 1
_VALUES_AT_ONCE = 1 << 17
_MOST_KEPT = 1 << 29


def fitted_scaling(x: np.ndarray, rows: np.ndarray) -> Scaling:
    """Images get one power of two as their scale. Other numbers are squashed column by column."""
    if x.ndim == 2:
        found = [_location(x[rows, column]) for column in range(x.shape[1])]
        return Squashing(*np.transpose(found))
    flat = x.reshape(len(x), -1)
    sizes = np.sort(np.maximum(flat.max(axis=1), -flat.min(axis=1))[rows])
    typical = float(sizes[len(sizes) * 9 // 10])
    mantissa, exponent = math.frexp(typical if 1e-30 < typical < 1e37 else 1.0)
    return Scaling(0, math.ldexp(1, exponent - (mantissa < 0.75)))


def _location(column: np.ndarray) -> tuple[float, float]:
    """The centre and spread to a few bits, since a median is one row's value."""
    centre, spread = map(float, centre_and_spread(column))
    unit = math.ldexp(1, math.frexp(spread)[1] - 4)
    return round(centre / unit) * unit, round(spread / unit) * unit


class Features:
    """The first dense layer's inputs for some rows of `x`, as whole numbers of `STEP`.

    They are kept if they take at most 1 GB, and are otherwise computed whenever they are read.
    """

    _DTYPE: type = np.int16

    def __init__(self, front: Sequence[Transform], x: np.ndarray, rows: np.ndarray) -> None:
        self._front = front
        self._x = x
        self._rows = rows
        self.width = flat_features(front, np.zeros((1, *x.shape[1:]))).shape[1]
        self._kept = self._computed(rows) if len(rows) * self.width <= _MOST_KEPT else None

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, places: np.ndarray | slice) -> np.ndarray:
        return self._computed(self._rows[places]) if self._kept is None else self._kept[places]

    def blocks(self) -> list[slice]:
        size = max(1, 8 * _VALUES_AT_ONCE // self.width)
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def _computed(self, rows: np.ndarray) -> np.ndarray:
        steps: np.ndarray = np.empty((len(rows), self.width), self._DTYPE)
        size = max(1, _VALUES_AT_ONCE // max(self.width, self._x[0].size))
        for start in range(0, len(rows), size):
            values = flat_features(self._front, self._x[rows[start : start + size]].astype(float))
            steps[start : start + size] = self._steps(values)
        return steps

    def _steps(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.floor(values / STEP + _EDGE), -_MOST_STEPS, _MOST_STEPS)
