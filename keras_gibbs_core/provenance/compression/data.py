"""A user's rows, checked, as the model takes them and as the picking does."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.provenance.compression.inputs import Rows


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """All rows, counted or not.

    Attributes:
        x: a DataFrame, or a float32 array.
        columns: a table's columns and the meaning of its cells; None for an array.
        features: the kinds of fixed features of images.
    """

    x: Any
    columns: TableEncoding | None = None
    features: tuple[str, ...] = ()

    @classmethod
    def of_array(cls, x: Any, features: Any = None, shape: tuple[int, ...] | None = None) -> "Data":
        """Check numbers of shape (rows, ...), and that an example has `shape` if one is given."""
        array = _finite_numbers(x)
        if shape is not None:
            if [size for size in array.shape[1:] if size > 1] != [
                size for size in shape if size > 1
            ]:
                raise ValueError(
                    f"Expected examples of shape {shape}. Received: {array.shape[1:]}."
                )
            array = array.reshape(len(array), *shape)
        if features is None:
            return cls(array)
        kinds = ImageTransform(features).kinds
        if array.ndim not in (3, 4) or min(array.shape[1:3]) < 2:
            raise ValueError(
                "`features` needs images of shape (height, width) or (height, width, channels). "
                f"Received: examples of shape {array.shape[1:]}."
            )
        return cls(array, features=kinds)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.x.shape[1:] if self.columns is None else (len(self.columns.names),)

    def blocks(self) -> list[np.ndarray]:
        """The cells, for `digests`. Words that no vocabulary holds still count."""
        if self.columns is None:
            return [self.x]
        cells = self.columns.cells(self.x)
        return digests.blocks_of(pd.DataFrame(cells)[sorted(cells)], len(self.x))

    def counted(self, labels: np.ndarray, num_classes: int, groups: np.ndarray | None) -> Rows:
        if self.columns is None:
            return Rows.of_array(self.x, labels, num_classes, features=self.features, groups=groups)
        return Rows.of_table(self.x, self.columns, labels, num_classes, groups=groups)


def _finite_numbers(x: Any) -> np.ndarray:
    if hasattr(x, "tocsr"):
        raise ValueError("`x` is a sparse matrix. Pass `x.toarray()`.")
    array = np.asarray(x)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise ValueError(
            "Expected `x` to be rows of numbers, or a DataFrame if it has categories. For free text, "
            f"pass an encoder's embeddings. Received: {array.dtype} of shape {array.shape}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32, copy=False)
        if not math.isfinite(array.sum(dtype=np.float64)):
            row = int(np.argmin(np.isfinite(array).reshape(len(array), -1).all(axis=1)))
            raise ValueError(
                f"`x` must be finite in float32, and row {row} is not. For missing values, pass a "
                "DataFrame."
            )
    return array[:, None] if array.ndim == 1 else array
