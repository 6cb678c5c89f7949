"""The fitted model as a network of two dense layers in float32, which is what ships.

exp(−‖z − z_t‖²) is proportional to exp(2⟨z, z_t⟩ − ‖z_t‖²). So the hidden layer is a softmax whose
outcomes are the picked examples, and its logits are the scores divided by a positive number.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.features.scaling import Scaling
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_core.provenance.compression import counting, learner
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model
from keras_gibbs_core.provenance.network import Dense, FrontLayer, Network, read_front

# z = (flat result of the fixed layers − offset) / scale, and logits = softmax(z · kernel + bias) · output.
ARRAYS = ("offset", "scale", "kernel", "bias", "output")
_TEMPERATURE_ROWS = 2000
_EXPONENTS = range(-2, 21)
# Machines differ in float64's last digits. That can tip a rounding to float32, and decides a weight
# that is nearly 0. So a weight may be off by its last digit, and by this share of its array's largest.
_LAST_DIGIT = 1.5e-7
_OF_THE_LARGEST = {"kernel": 2e-7, "bias": 2e-7, "output": 3e-8}
# A column's offset and scale are judged against its scale, and only a few may have been tipped.
_OF_THE_SCALE = 1e-8
_FLOAT64_NOISE = 1e-13


def fitted(rows: Rows, model: Model) -> tuple[tuple[Transform, ...], dict[str, np.ndarray]]:
    """The model's fixed layers and its `ARRAYS`."""
    space = model.space
    examples = space(rows.values[model.picks])
    # A class that no pick has gets a logit below the mean of the others, so it never wins.
    below = model.weights[:, model.known].mean(axis=1, keepdims=True) - 1
    output = np.where(model.known, model.weights, below)
    arrays = {
        "offset": space.scaling.offset,
        "scale": space.scaling.scale,
        "kernel": np.ascontiguousarray(2 * examples.T, np.float32),
        "bias": -learner.squared_lengths(examples).astype(np.float32),
        "output": (output * _logit_scale(rows, model)).astype(np.float32),
    }
    return rows.front if space.encoding is None else (space.encoding,), arrays


def from_stored(
    stored: Sequence[FrontLayer],
    input_shape: tuple[int, ...],
    picks: int,
    classes: int,
    arrays: Mapping[str, np.ndarray],
) -> Network:
    """Raises VerificationError unless the fixed layers and the arrays fit together."""
    front, width = read_front(stored, input_shape)
    shapes = [(width,), (width,), (width, picks), (picks,), (picks, classes)]
    for name, shape in zip(ARRAYS, shapes, strict=True):
        if arrays[name].shape != shape or arrays[name].dtype != np.float32:
            raise VerificationError(
                f"The array `{name}` does not fit the record's `input_shape`, `picks` and `classes`."
            )
    layers = (Dense(arrays["kernel"], arrays["bias"], "softmax"), Dense(arrays["output"], None))
    return Network(input_shape, front, layers, Scaling(arrays["offset"], arrays["scale"]))


def check_same(stored: Mapping[str, np.ndarray], replayed: Mapping[str, np.ndarray]) -> None:
    for name in ARRAYS:
        if not _is_close(name, stored[name], replayed[name], replayed["scale"]):
            raise VerificationError(f"The weights differ: training again gives another `{name}`.")


def _is_close(name: str, array: np.ndarray, exact: np.ndarray, scale: np.ndarray) -> bool:
    differences = np.abs(array - exact)
    if name in _OF_THE_LARGEST:
        room = _LAST_DIGIT * np.abs(exact) + _OF_THE_LARGEST[name] * np.abs(exact).max()
        return bool((differences <= room).all())
    tipped = np.count_nonzero(differences > _FLOAT64_NOISE * scale)
    return bool((differences <= _OF_THE_SCALE * scale).all() and tipped <= len(exact) // 20)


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
