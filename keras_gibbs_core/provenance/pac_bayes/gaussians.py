"""The prior and the posterior: independent Gaussians over every weight and bias, in float64."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from keras_gibbs_core import randomness

# A data-free prior's scale for each array is 2^(index / 4 − 20), fixed before any data.
GRID_SIZE = 128
# A learned prior's scale is this share of the root mean square of its layer's kernel.
LEARNED_SCALE = 0.05


def grid_scale(index: int) -> float:
    if type(index) is not int or index not in range(GRID_SIZE):
        raise ValueError(f"The prior scale's index {index!r} is not on the grid.")
    return 2.0 ** (index / 4 - 20)


def nearest_grid_index(scale: float) -> int:
    return min(GRID_SIZE - 1, max(0, round(4 * (math.log2(scale) + 20))))


@dataclasses.dataclass(frozen=True, eq=False)
class Prior:
    """A mean and one scale for each array: kernel, bias, kernel, ... `grid` if it is data-free."""

    means: tuple[np.ndarray, ...]
    scales: tuple[float, ...]
    grid: tuple[int, ...] | None = None

    def on_grid(self, grid: Sequence[int]) -> "Prior":
        return Prior(self.means, tuple(map(grid_scale, grid)), tuple(grid))


def data_free_prior(
    shapes: Sequence[tuple[int, ...]], seed: int, grid: Sequence[int] | None = None
) -> Prior:
    """Kernels centred on N(0, 1 / inputs) draws from the seed, and biases on zero."""
    means = tuple(
        randomness.normals(shape, "prior", seed, index) / math.sqrt(shape[0])
        if len(shape) == 2
        else np.zeros(shape)
        for index, shape in enumerate(shapes)
    )
    start = [nearest_grid_index(shape[0] ** -0.5 if len(shape) == 2 else 0.5) for shape in shapes]
    return Prior(means, ()).on_grid(start if grid is None else grid)


def learned_prior(weights: Sequence[np.ndarray]) -> Prior:
    """Centred on a trained network. The scales follow from it, so they see no other data."""
    means = tuple(weight.astype(np.float64) for weight in weights)
    scales: list[float] = []
    for mean in means:
        scales.append(LEARNED_SCALE * math.sqrt(np.mean(mean**2)) if mean.ndim == 2 else scales[-1])
    return Prior(means, tuple(scales))


def draw_name(key: str, index: int, array: int) -> tuple[object, ...]:
    """The name of the random stream that gives one array of one draw its noise."""
    return "draw", key, index, array


@dataclasses.dataclass(frozen=True, eq=False)
class Posterior:
    """Relative to a prior N(μ, σ²): the mean μ + σ · shift and the deviation σ · exp(log_ratio)."""

    shifts: tuple[np.ndarray, ...]
    log_ratios: tuple[np.ndarray, ...]

    def _pairs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = zip(self.shifts, self.log_ratios, strict=True)
        return [(shift.astype(np.float64), ratio.astype(np.float64)) for shift, ratio in pairs]

    def kl(self) -> float:
        """KL(Q‖P) = ½ Σ (shift² + ratio² − 1 − 2 ln ratio)."""
        terms = (a * a + np.maximum(0, np.expm1(2 * r) - 2 * r) for a, r in self._pairs())
        return sum(float(np.sum(each)) for each in terms) / 2

    def moments(self, prior: Prior) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each array's mean and variance."""
        parts = zip(prior.means, prior.scales, self._pairs(), strict=True)
        return [(mean + scale * a, (scale * np.exp(r)) ** 2) for mean, scale, (a, r) in parts]

    def draw(self, prior: Prior, key: str, index: int) -> tuple[list[np.ndarray], float]:
        """Return draw number `index`, w, and ln Q(w) − ln P(w)."""
        weights, log_ratio = [], 0.0
        for array, (a, r) in enumerate(self._pairs()):
            noise = randomness.normals(a.shape, *draw_name(key, index, array))
            standardized = a + np.exp(r) * noise  # (w − μ) / σ
            weights.append(prior.means[array] + prior.scales[array] * standardized)
            log_ratio += float(np.sum((standardized**2 - noise**2) / 2 - r))
        return weights, log_ratio
