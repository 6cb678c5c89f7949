"""Fixed features of an image. Fewer, better inputs give far tighter certificates."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from keras_gibbs_core.features.transform import constant

FREQUENCIES = 12
ORIENTATIONS = 8


def _sandwich(images: Any, rows: np.ndarray, columns: np.ndarray, xp: Any) -> Any:
    """(rows @ image @ columnsᵀ)ᵀ for each image, as two large matrix products."""
    for matrix in (columns, rows):
        height, width = images.shape[1:]
        flat = xp.matmul(xp.reshape(images, (-1, width)), constant(matrix.T, xp))
        images = xp.reshape(flat, (-1, height, len(matrix)))
        if matrix is columns:
            images = xp.transpose(images, (0, 2, 1))
    return images


def _flat(values: Any, xp: Any, channels: int = 1) -> Any:
    return xp.reshape(values, (-1, channels * math.prod(values.shape[1:])))


def _cosines(size: int) -> np.ndarray:
    """The lowest rows of the orthonormal DCT-II."""
    frequency = np.arange(min(FREQUENCIES, size))[:, None]
    waves = np.cos(np.pi * frequency * (np.arange(size) + 0.5) / size)
    return waves * np.sqrt((1 + (frequency > 0)) / size)


def dct(images: Any, xp: Any) -> Any:
    """Each channel's lowest 12 × 12 frequencies, after a fourth root that evens out contrast."""
    height, width, channels = images.shape[1:]
    planes = xp.reshape(xp.transpose(images, (0, 3, 1, 2)), (-1, height, width))
    planes = xp.sign(planes) * xp.sqrt(xp.sqrt(xp.abs(planes)))
    low = _sandwich(planes, _cosines(height), _cosines(width), xp)
    return _flat(low, xp, channels) * (16 / math.sqrt(height * width))


def _windows(size: int, cells: int, border: float) -> np.ndarray:
    """Gaussian windows half a cell wide, evenly spaced inside the border."""
    cell = size * (1 - 2 * border) / cells
    centres = size * border + (np.arange(cells)[:, None] + 0.5) * cell - 0.5
    windows = np.exp(-2 * ((np.arange(size) - centres) / cell) ** 2)
    return windows / windows.sum(axis=1, keepdims=True)


def gradients(images: Any, xp: Any, *, cells: int, border: float) -> Any:
    """Edge strength in 8 directions, pooled on a grid, square-rooted and standardized in each image."""
    grey, sizes = xp.mean(images, axis=3), images.shape[1:3]
    slope = [np.eye(size, k=1) - np.eye(size, k=-1) for size in sizes]
    smooth = [(np.eye(size, k=1) + 2 * np.eye(size) + np.eye(size, k=-1)) / 4 for size in sizes]
    across = _sandwich(grey, smooth[0], slope[1], xp)
    down = _sandwich(grey, slope[0], smooth[1], xp)
    # An edge counts only towards directions within about 45° of its own.
    floor = 0.7 * xp.sqrt(across * across + down * down)
    # The slopes are transposed.
    windows = [_windows(size, cells, border) for size in reversed(sizes)]
    pooled = []
    for turn in range(ORIENTATIONS):
        angle = 2 * math.pi * turn / ORIENTATIONS
        strength = xp.maximum(math.cos(angle) * across + math.sin(angle) * down - floor, 0.0)
        pooled.append(_sandwich(strength, windows[0], windows[1], xp))
    values = xp.sqrt(xp.stack(pooled, axis=-1) + 1e-5)
    values = _flat(values - 0.5 * xp.mean(values, axis=-1, keepdims=True), xp)
    values = values - xp.mean(values, axis=1, keepdims=True)
    return values / xp.sqrt(xp.mean(values * values, axis=1, keepdims=True) + 1e-5)


KINDS: dict[str, Callable[..., Any]] = {
    "dct": dct,
    "gradients": functools.partial(gradients, cells=4, border=0.1),
    "fine_gradients": functools.partial(gradients, cells=9, border=0.0),
    "pixels": _flat,
}


class ImageTransform:
    """The named kinds of features side by side, for images of about unit scale."""

    KIND: ClassVar[str] = "ImageFeatures"

    def __init__(self, kinds: str | Sequence[str]) -> None:
        self.kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        if not self.kinds or not set(self.kinds) <= set(KINDS):
            raise ValueError(
                f"`features` must be one or more of {list(KINDS)}. Received: {kinds!r}."
            )

    def transform(self, x: Any, xp: Any) -> Any:
        images = x if len(x.shape) == 4 else xp.expand_dims(x, 3)
        return xp.concatenate([KINDS[kind](images, xp) for kind in self.kinds], axis=1)

    def arguments(self) -> dict[str, Any]:
        return {"kinds": list(self.kinds)}
