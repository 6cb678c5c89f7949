"""A certified network's shape, and its forward pass in NumPy float64."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates.record import VerificationError
from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.features.scaling import Scaling
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_core.provenance.pac_bayes.record import FrontLayer, HiddenLayer, Shape

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, 0.2 * z),
    "elu": lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))),
    "gelu": lambda z: z * special.ndtr(z),
    "silu": lambda z: z * special.expit(z),
    "softplus": lambda z: np.logaddexp(z, 0),
    "sigmoid": special.expit,
    "tanh": np.tanh,
}
_TRANSFORMS: dict[str, Any] = {kind.KIND: kind for kind in (Scaling, ImageTransform, TableEncoding)}
_ROWS_AT_ONCE = 128  # the fixed layers' temporary arrays then fit a core's cache


@dataclasses.dataclass(frozen=True, eq=False)
class Architecture:
    """Fixed `front` transforms, then a dense layer for each (width, activation), then the logits."""

    input_shape: tuple[int, ...]
    front: tuple[Transform, ...]
    hidden: tuple[tuple[int, str], ...]
    num_classes: int
    use_bias: bool

    def __post_init__(self) -> None:
        for size in (*self.input_shape, *(width for width, _ in self.hidden), self.num_classes - 1):
            checks.count(size, "a size of the network")
        for name in self.activations:
            if name not in ACTIVATIONS:
                raise ValueError(
                    f"A certified network's activations are {list(ACTIVATIONS)}. Received: {name}."
                )

    @classmethod
    def from_shape(cls, shape: Shape) -> "Architecture":
        hidden = tuple((layer.units, layer.activation) for layer in shape.hidden)
        try:  # only the transforms can judge their own arguments
            front = tuple(_TRANSFORMS[layer.kind](**layer.arguments) for layer in shape.front)
            architecture = cls(shape.input_shape, front, hidden, shape.num_classes, shape.use_bias)
            architecture.shapes()
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise VerificationError(
                f"The certificate's `architecture` is malformed: {error}"
            ) from None
        return architecture

    def to_shape(self) -> Shape:
        front: Any = tuple(FrontLayer(each.KIND, each.arguments()) for each in self.front)  # type: ignore[arg-type]
        hidden = tuple(HiddenLayer(units, name) for units, name in self.hidden)
        return Shape(self.input_shape, front, hidden, self.num_classes, self.use_bias)

    @property
    def activations(self) -> tuple[str, ...]:
        return tuple(name for _, name in self.hidden)

    @property
    def encoder(self) -> TableEncoding | None:
        return next((each for each in self.front if isinstance(each, TableEncoding)), None)

    @functools.cached_property
    def width(self) -> int:
        """The number of inputs of the first dense layer."""
        return self._transformed(np.zeros((1, *self.input_shape))).shape[1]

    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array: kernel, bias, kernel, ..."""
        widths = [self.width, *(width for width, _ in self.hidden), self.num_classes]
        return [
            part
            for pair in itertools.pairwise(widths)
            for part in (pair, pair[1:])[: 1 + self.use_bias]
        ]

    def inputs(self, x: Any) -> np.ndarray:
        """Raw rows as the float32 array that the model is called on."""
        if self.encoder:
            return self.encoder.to_matrix(x)
        if isinstance(x, dict) and len(x) == 1:
            (x,) = x.values()
        with np.errstate(over="ignore"):
            array = np.asarray(x, np.float32)
        wanted = tuple(size for size in self.input_shape if size > 1)
        if array.ndim == 0 or tuple(size for size in array.shape[1:] if size > 1) != wanted:
            expected = ", ".join(map(str, ("n", *self.input_shape)))
            raise ValueError(f"Expected `x` of shape ({expected}). Received: shape {array.shape}.")
        if not math.isfinite(array.sum(dtype=np.float64)):
            raise ValueError("`x` must be finite in float32.")
        return array.reshape(len(array), *self.input_shape)

    def features(self, x: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """The first dense layer's inputs, computed in float64."""
        result: np.ndarray = np.empty((len(x), self.width), dtype)
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            result[rows] = self._transformed(x[rows].astype(np.float64))
        return result

    def feature_rows(self, x: np.ndarray) -> "np.ndarray | FeatureRows":
        """`features`, for code that reads blocks of rows. A table's are wide, and cheap to make again."""
        return FeatureRows(self, x) if self.encoder else self.features(x)

    def _transformed(self, values: np.ndarray) -> np.ndarray:
        for transform in self.front:
            values = transform.transform(values, np)
        return values.reshape(len(values), -1)

    def layers(self, arrays: Sequence[Any], no_bias: Any = 0.0) -> Iterator[tuple[Any, Any, Any]]:
        """Each dense layer's kernel entry, bias entry and activation function."""
        entries = iter(arrays)
        for name in (*self.activations, "linear"):
            yield next(entries), next(entries) if self.use_bias else no_bias, ACTIVATIONS[name]

    def last_hidden(self, weights: Sequence[np.ndarray], features: np.ndarray) -> np.ndarray:
        for kernel, bias, activation in list(self.layers(weights))[:-1]:
            features = activation(features @ kernel + bias)
        return features


@dataclasses.dataclass(frozen=True)
class FeatureRows:
    """Features that are computed for each block of rows as it is read."""

    architecture: Architecture
    inputs: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.architecture.features(self.inputs[rows])


Features = np.ndarray | FeatureRows
