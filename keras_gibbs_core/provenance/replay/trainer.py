"""Training a multilayer perceptron on the cross-entropy, with the same bits on every machine.

Weights and the optimizer's state are float32. Every sum is one of `exact.rounded` values.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from keras_gibbs_core import randomness
from keras_gibbs_core.provenance.replay import exact
from keras_gibbs_core.provenance.replay.inputs import STEP, Features
from keras_gibbs_core.provenance.replay.recipe import Recipe
from keras_gibbs_core.samples.hashing import mix

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
# It is added to every gradient, so that the optimizer's state never decays to a subnormal number.
_FLOOR = np.float32(2.0**-50)
# The optimizer works on pieces of this size, which stay in a core's cache.
_PIECE = 1 << 15
# A class that the training part lacks gets a logit this far below the mean of the others.
_NEVER = 16


def train(
    recipe: Recipe, features: Features, labels: np.ndarray, classes: int
) -> Iterator[list[np.ndarray]]:
    """Yield the kernels and biases after each epoch. `labels` are positions among the `classes`."""
    known = labels[np.sort(np.unique(labels, return_index=True)[1])]
    places = np.zeros(classes, np.int64)
    places[known] = np.arange(len(known))
    trainer = _Trainer(recipe, _first_kernels(recipe, features, len(known)))
    starts = range(0, len(labels), recipe.batch_size)
    total = recipe.epochs * len(starts)
    for epoch in range(recipe.epochs):
        order = randomness.permutation(len(labels), "replay", "batches", recipe.seed, epoch)
        for step, start in enumerate(starts, epoch * len(starts)):
            rows = order[start : start + recipe.batch_size]
            with np.errstate(over="ignore", invalid="ignore"):  # `rounded` refuses such values
                trainer.find_gradients(features[rows] * STEP, places[labels[rows]])
                trainer.step(recipe.learning_rate * (total - step) / total)
        yield trainer.weights(known, classes)


def _first_kernels(recipe: Recipe, features: Features, classes: int) -> list[np.ndarray]:
    """Glorot's uniform weights. An input gets its row of them by its values, and not by its place."""
    kernels = []
    for number, shape in enumerate(itertools.pairwise([features.width, *recipe.hidden, classes])):
        lots = randomness.uniforms(math.prod(shape), "replay", "kernel", recipe.seed, number)
        kernels.append((2 * lots.reshape(shape) - 1) * math.sqrt(6 / sum(shape)))
    keys = mix(np.arange(1, len(features) + 1, dtype=np.uint64))
    hashes = np.zeros(features.width, np.uint64)
    for block in features.blocks():
        hashes += keys[block] @ features[block].astype(np.uint64)
    ranks = np.unique(hashes, return_inverse=True)[1]
    kernels[0] = np.where(hashes[:, None] == 0, 0, kernels[0][ranks])
    return kernels


class _Trainer:
    """The weights, their gradients and the optimizer's state, each as one flat array."""

    def __init__(self, recipe: Recipe, kernels: list[np.ndarray]) -> None:
        self._recipe = recipe
        self._use_bias = recipe.use_bias
        parts = [part for kernel in kernels for part in (kernel, np.zeros(kernel.shape[1]))]
        self._weights = np.concatenate([part.ravel() for part in parts]).astype(np.float32)
        self._gradients = np.zeros_like(self._weights)
        self._means = np.zeros_like(self._weights)
        self._squares = np.zeros_like(self._weights)
        self._layers = _by_layer(self._weights, parts)
        self._layer_gradients = _by_layer(self._gradients, parts)
        self._decays = (1.0, 1.0)
        self._lots = randomness.generator("replay", "dropout", recipe.seed)

    def find_gradients(self, values: np.ndarray, labels: np.ndarray) -> None:
        inputs, kernels, slopes = [], [], []
        for number, (kernel, bias) in enumerate(self._layers, 1):
            inputs.append(values)
            kernels.append(exact.rounded(kernel))
            sums = exact.product(values, kernels[-1]).astype(np.float32)
            sums += exact.rounded(bias).astype(np.float32)
            if number < len(self._layers):
                activations, own_slopes = self._activated(sums)
                slopes.append(own_slopes)
                values = exact.rounded(activations)
        errors = exact.softmax(sums)
        errors[np.arange(len(labels)), labels] -= 1
        errors /= np.float32(len(labels))
        for number, (of_kernel, of_bias) in reversed(list(enumerate(self._layer_gradients))):
            errors = exact.rounded(errors)
            of_kernel[...] = exact.product(inputs[number].T, errors)
            of_bias[...] = errors.sum(axis=0)
            if number:
                errors = exact.product(errors, kernels[number].T).astype(np.float32)
                errors *= slopes[number - 1]

    def _activated(self, sums: np.ndarray) -> exact.Activated:
        values, slopes = exact.ACTIVATIONS[self._recipe.activation](sums)
        if not (rate := self._recipe.dropout):
            return values, slopes
        lots = self._lots.random_raw(-(-sums.size // 4)).astype("<u8", copy=False).view("<u2")
        is_kept = lots[: sums.size].reshape(sums.shape) >= round(rate * 2**16)
        factors = is_kept * np.float32(1 / (1 - rate))
        return values * factors, slopes * factors

    def step(self, rate: float) -> None:
        """Keras's SGD or Adam. The moments are kept as sums, so their constants join the rate."""
        recipe, is_adam = self._recipe, self._recipe.optimizer == "adam"
        if is_adam:
            self._decays = (self._decays[0] * _BETA_1, self._decays[1] * _BETA_2)
            rate *= (1 - _BETA_1) / (1 - self._decays[0])
            rate *= math.sqrt((1 - self._decays[1]) / (1 - _BETA_2))
        for start in range(0, len(self._weights), _PIECE):
            piece = slice(start, start + _PIECE)
            change, means = self._gradients[piece], self._means[piece]
            change += _FLOOR
            means *= np.float32(_BETA_1 if is_adam else recipe.momentum)
            means += change
            if is_adam:
                squares = self._squares[piece]
                squares *= np.float32(_BETA_2)
                squares += np.square(change, out=change)
                np.sqrt(squares, out=change)
                change += np.float32(_EPSILON / math.sqrt(1 - _BETA_2))
                means = np.divide(means, change, out=change)
            self._weights[piece] -= np.multiply(means, np.float32(rate), out=change)
        if not self._use_bias:
            for _, bias in self._layers:
                bias[...] = 0

    def weights(self, known: np.ndarray, classes: int) -> list[np.ndarray]:
        """The rounded weights, with an output for each class. `known` are those that were learned."""
        parts = [[exact.rounded(part) for part in layer] for layer in self._layers]
        parts[-1] = [_for_all(part, known, classes) for part in parts[-1]]
        parts[-1][1][np.setdiff1d(np.arange(classes), known)] -= _NEVER
        return [part.astype(np.float32) for layer in parts for part in layer[: 1 + self._use_bias]]


def _by_layer(flat: np.ndarray, parts: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of each layer's kernel and bias, which have the shapes of `parts`."""
    pieces = np.split(flat, np.cumsum([part.size for part in parts])[:-1])
    views = [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]
    return list(zip(views[::2], views[1::2], strict=True))


def _for_all(part: np.ndarray, known: np.ndarray, classes: int) -> np.ndarray:
    """A column for each class: its own, or else the mean of the known ones."""
    columns = np.repeat(part.sum(axis=-1, keepdims=True) / len(known), classes, axis=-1)
    columns[..., known] = part
    return columns
