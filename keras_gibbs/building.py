"""Building a GibbsMLP from its sizes."""

import numbers
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.bounds import checks
from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.model import GibbsMLP


def build_mlp(
    input_shape: int | Sequence[int],
    hidden: int | Sequence[int],
    num_classes: int,
    *,
    activation: Any = "relu",
    use_bias: bool = True,
    dropout: float = 0.0,
    optimizer: Any = "adam",
    seed: int | None = None,
) -> GibbsMLP:
    """Return a compiled multilayer perceptron that outputs logits.

    Its dense layers are named `hidden_1`, `hidden_2`, ..., `logits`.

    Args:
        input_shape: the shape of one example.
        hidden: the width of each hidden layer; empty for a linear model.
        num_classes: at least 2.
        activation: of the hidden layers.
        use_bias: in every layer.
        dropout: the rate after each hidden layer.
        optimizer: a Keras optimizer or its name.
        seed: fixes the initial weights, dropout and the shuffling of arrays in `fit`. It leaves
            the global random state alone.

    >>> build_mlp((28, 28), (64, 32), 10).count_params()
    52650
    """
    shape, widths = _sizes(input_shape, "input_shape"), _sizes(hidden, "hidden")
    num_classes = checks.count(num_classes, "num_classes", 2)
    if not shape:
        raise ValueError(
            "`input_shape` is the shape of one example, such as (28, 28). Received: ()."
        )
    if dropout != 0:
        checks.fraction(dropout, "dropout")
    seed = None if seed is None else checks.count(seed, "seed", 0)
    stream = np.random.default_rng(seed)

    def next_seed() -> int | None:
        return None if seed is None else int(stream.integers(1, 2**31 - 1))

    def dense(units: int, name: str, **options: Any) -> GibbsDense:
        initializer = keras.initializers.GlorotUniform(seed=next_seed())
        return GibbsDense(
            units, use_bias=use_bias, kernel_initializer=initializer, name=name, **options
        )

    values = inputs = keras.Input(shape, name="x")
    if len(shape) > 1:
        values = keras.layers.Flatten(name="flatten")(values)
    for index, width in enumerate(widths, 1):
        values = dense(width, f"hidden_{index}", activation=activation)(values)
        dropout_seed = next_seed()  # drawn either way, so that dropout changes no initial weight
        if dropout:
            values = keras.layers.Dropout(dropout, seed=dropout_seed, name=f"dropout_{index}")(
                values
            )
    # The head stays float32 under mixed precision, where log-sum-exp would overflow.
    model = GibbsMLP(
        inputs, dense(num_classes, "logits", dtype="float32")(values), name="gibbs_mlp"
    )
    model._gibbs.seed = seed
    model.compile(optimizer)
    return model


def _sizes(value: Any, name: str) -> tuple[int, ...]:
    if isinstance(value, numbers.Number | str) or value is None:
        value = (value,)
    return tuple(checks.count(size, f"{name}[{index}]") for index, size in enumerate(value))
