"""The synthetic set of Lan, Guo and Barner (2020), Appendix B.2."""

import numpy as np

from keras_gibbs_core.samples.dataset import Dataset, Split, from_splits

_SIDE, _IMAGES = 32, 256
_CLASSES = (
    "primary ascending",
    "primary descending",
    "secondary ascending",
    "secondary descending",
)


def diagonals(seed: int) -> Dataset:
    """256 images of sorted N(0, 1) values for training, as in the paper, and 256 more for testing."""
    generator = np.random.default_rng(seed)
    return from_splits("diagonals", "a generator", _draw(generator), _draw(generator), _CLASSES)


def _draw(generator: np.random.Generator) -> Split:
    labels = np.arange(_IMAGES) % len(_CLASSES)
    values = np.sort(generator.standard_normal((_IMAGES, _SIDE * _SIDE)), axis=1)
    row, column = np.divmod(np.arange(_SIDE * _SIDE), _SIDE)
    images = np.empty_like(values)
    images[:, np.argsort(row + column, kind="stable")] = values
    images = images.reshape(_IMAGES, _SIDE, _SIDE)
    descending, secondary = labels % 2 == 1, labels >= 2
    images[descending] = images[descending, ::-1, ::-1]
    images[secondary] = images[secondary, :, ::-1]
    return images, labels
