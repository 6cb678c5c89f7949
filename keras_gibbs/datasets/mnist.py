"""What MNIST and Fashion-MNIST have in common, whichever source supplies them.

`load` gives both in the order of their IDX files. Release 0.1 kept the order of
tensorflow-datasets where that was the source, and what it stored depends on that order.
"""

import dataclasses
import hashlib
from collections.abc import Callable

import numpy as np

from keras_gibbs_core.samples.dataset import Dataset

NAMES = ("mnist", "fashion_mnist")
_CLOTHES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def with_class_names(data: Dataset) -> Dataset:
    """IDX files and `keras.datasets` hold only the numbers of Fashion-MNIST's classes."""
    if data.name == "fashion_mnist" and data.num_classes == len(_CLOTHES):
        return dataclasses.replace(data, class_names=_CLOTHES)
    return data


def shuffled(data: Dataset) -> Dataset:
    """From the order of the IDX files to that of tensorflow-datasets."""
    return _reordered(data, _shuffle)


def unshuffled(data: Dataset) -> Dataset:
    """From the order of tensorflow-datasets to that of the IDX files."""
    return _reordered(data, lambda split, rows: np.argsort(_shuffle(split, rows)))


def _shuffle(split: str, rows: int) -> np.ndarray:
    """tensorflow-datasets sorts a split by the MD5 of the split's name and each row's number."""
    texts = (f"{split}{row}".encode() for row in range(rows))
    return np.argsort([hashlib.md5(text, usedforsecurity=False).hexdigest() for text in texts])


def _reordered(data: Dataset, order: Callable[[str, int], np.ndarray]) -> Dataset:
    train = order("train", len(data.y_train))
    test = order("test", len(data.y_test))
    return dataclasses.replace(
        data,
        x_train=data.x_train[train],
        y_train=data.y_train[train],
        x_test=data.x_test[test],
        y_test=data.y_test[test],
    )
