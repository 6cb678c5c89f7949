"""The fitted model as a network of two dense layers in float32, which is what ships.

exp(−‖z − z_t‖²) is proportional to exp(2⟨z, z_t⟩ − ‖z_t‖²). So the hidden layer is a softmax whose
outcomes are the picked examples, and its logits are the scores divided by a positive number.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from scipy import special

from keras_gibbs_core.certificates.record import VerificationError
from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.features.scaling import Scaling, Squashing
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_core.provenance.compression import counting, learner
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model
from keras_gibbs_core.provenance.compression.record import (
    WEIGHT_ARRAYS,
    CompressionRecord,
    FrontLayer,
)
from keras_gibbs_core.provenance.evidence import same

_TRANSFORMS: dict[str, Any] = {
    kind.KIND: kind for kind in (Scaling, Squashing, ImageTransform, TableEncoding)
}
_ROWS_AT_ONCE = 256
_TEMPERATURE_ROWS = 2000
_EXPONENTS = range(-2, 21)


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """Fixed `front` layers, z = scaling(their flat result), and softmax(z · kernel + bias) · output."""

    front: tuple[Transform, ...]
    scaling: Scaling
    kernel: np.ndarray
    bias: np.ndarray
    output: np.ndarray

    @classmethod
    def of(cls, rows: Rows, model: Model) -> "Network":
        space = model.space
        examples = space(rows.values[model.picks])
        # A class that no pick has gets a logit below the mean of the others, so it never wins.
        below = model.weights[:, model.known].mean(axis=1, keepdims=True) - 1
        output = np.where(model.known, model.weights, below)
        return cls(
            rows.front if space.encoding is None else (space.encoding,),
            space.scaling,
            np.ascontiguousarray(2 * examples.T, np.float32),
            -learner.squared_lengths(examples).astype(np.float32),
            (output * _logit_scale(rows, model)).astype(np.float32),
        )

    @classmethod
    def from_stored(cls, record: CompressionRecord, arrays: Mapping[str, np.ndarray]) -> "Network":
        """Raises VerificationError unless the record's layers and the arrays fit together."""
        offset, scale, kernel, bias, output = (arrays[name] for name in WEIGHT_ARRAYS)
        width = offset.size
        classes = len(record.class_names or ())
        shapes = [
            (width,),
            (width,),
            (width, record.picks),
            (record.picks,),
            (record.picks, classes),
        ]
        for name, shape in zip(WEIGHT_ARRAYS, shapes, strict=True):
            if arrays[name].shape != shape or arrays[name].dtype != np.float32 or classes < 2:
                raise VerificationError(
                    f"The array `{name}` does not fit the record's `picks` and `class_names`."
                )
        try:  # only the transforms can judge their own arguments
            front = tuple(_TRANSFORMS[layer.kind](**layer.arguments) for layer in record.front)
            network = cls(front, Scaling(offset, scale), kernel, bias, output)
            with np.errstate(all="ignore"):
                fits = network._flat(np.zeros((1, *record.input_shape))).shape == (1, width)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise VerificationError(f"The certificate's `front` is malformed: {error}") from None
        if not fits or not record.input_shape:
            raise VerificationError("The certificate's `input_shape` does not fit its weights.")
        same("front", record.front, network.stored_front())
        return network

    @property
    def encoder(self) -> TableEncoding | None:
        return next((each for each in self.front if isinstance(each, TableEncoding)), None)

    def stored_front(self) -> tuple[FrontLayer, ...]:
        return tuple(FrontLayer(cast(Any, each.KIND), each.arguments()) for each in self.front)

    def arrays(self) -> dict[str, np.ndarray]:
        values = (self.scaling.offset, self.scaling.scale, self.kernel, self.bias, self.output)
        return dict(zip(WEIGHT_ARRAYS, values, strict=True))

    def inputs(self, x: Any) -> np.ndarray:
        """A table, or a checked array, as the float32 array that the model is called on."""
        return x if self.encoder is None else self.encoder.to_matrix(x)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """The network's outputs, computed in float64."""
        kernel = self.kernel.astype(np.float64)
        logits = []
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            values = self._flat(inputs[start : start + _ROWS_AT_ONCE].astype(np.float64))
            exponents = self.scaling.transform(values, np) @ kernel + self.bias
            logits.append(special.softmax(exponents, axis=1) @ self.output)
        return np.concatenate(logits)

    def _flat(self, values: np.ndarray) -> np.ndarray:
        for transform in self.front:
            values = transform.transform(values, np)
        return values.reshape(len(values), -1)


def _logit_scale(rows: Rows, model: Model) -> float:
    """The power of two that gives the least cross-entropy. It changes no answer, even in float32."""
    losses = np.zeros(len(_EXPONENTS))
    examples = rows.shuffled[:_TEMPERATURE_ROWS]
    # Slightly soft labels keep the scale finite where no row is wrong.
    softness = 1 / (len(examples) + 2)
    for chunk, _, kernel in counting.kernel_chunks(rows, model, examples):
        logits = kernel @ model.weights[:, model.known] / kernel.sum(axis=1, keepdims=True)
        is_label = rows.labels[chunk, None] == np.flatnonzero(model.known)
        targets = is_label + softness / model.known.sum()
        for index, exponent in enumerate(_EXPONENTS):
            losses[index] -= np.sum(targets * special.log_softmax(logits * 2.0**exponent, axis=1))
    return 2.0 ** _EXPONENTS[int(np.argmin(losses))]
