"""Building a GibbsMLP from its sizes."""

import numbers
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.layers.images import ImageFeatures
from keras_gibbs.layers.table import TableEncoder
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks.exposure import exposure_of, input_hashes
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.premises import identities
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import Meaning
from keras_gibbs_core.tables.options import Options
from keras_gibbs_core.tables.rules import CellRules, column_kinds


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
    features: str | Sequence[str] | None = None,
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
        features: for images, a fixed layer before the first dense one: "dct", "gradients",
            "fine_gradients", "pixels", or a list of these to join.

    Returns:
        A `GibbsMLP` with the fused cross-entropy as its loss.

    Raises:
        ValueError: if a size is not a positive whole number, or `features` does not suit the shape.

    Examples:
        >>> build_mlp((28, 28), (64, 32), 10).count_params()
        52650
    """
    shape = _sizes(input_shape, "input_shape")
    if not shape:
        raise ValueError(
            "`input_shape` is the shape of one example, such as (28, 28). Received: ()."
        )
    front = [] if features is None else [ImageFeatures(features, name="features")]
    layers = [(width, activation) for width in _sizes(hidden, "hidden")]
    return assemble(
        shape,
        front,
        layers,
        num_classes,
        use_bias=use_bias,
        dropout=dropout,
        optimizer=optimizer,
        seed=seed,
    )


def build_table_mlp(
    table: pd.DataFrame | Sample,
    hidden: int | Sequence[int],
    class_names: Sequence[str],
    *,
    activation: Any = "relu",
    missing: Sequence[str] = (),
    **options: Any,
) -> GibbsMLP:
    """Return a GibbsMLP that takes DataFrames with the raw columns of `table`.

    Its encoding is fitted on `table`, so pass the training rows. Columns of a numeric type are
    numbers, and all others are categories.

    Args:
        table: the training rows without the label, or `data.train` of a loaded file. With the
            latter, the model also keeps the rows' groups and the way that the file was read.
        hidden: the width of each hidden layer; empty for a linear model.
        class_names: what the classes 0, 1, ... are called.
        activation: of the hidden layers.
        missing: more spellings of a missing value, such as "-999". The model stores them.
        **options: `use_bias`, `dropout`, `optimizer` and `seed`, as for `build_mlp`.

    Returns:
        A compiled model that outputs logits.

    Raises:
        ValueError: if `table` is no DataFrame, or a column holds dates or infinite numbers.

    Examples:
        >>> table = pd.DataFrame({"age": [31, 58, -999], "plan": ["basic", None, "Plus"]})
        >>> model = build_table_mlp(table, (), ["stays", "leaves"], missing=["-999"])
        >>> model.predict(table[["plan", "age"]], verbose=0).shape
        (3, 2)
    """
    meaning, groups, ids = Meaning(), None, identities.record_of(table)
    if isinstance(table, Sample):
        table, meaning, groups = table.x, table.meaning, table.groups
    table = containers.as_plain(table)
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"Expected `table` to be a DataFrame. Received: {type(table).__name__}.")
    if isinstance(class_names, int):
        raise ValueError(f"Expected `class_names` to list the classes. Received: {class_names}.")
    kinds = column_kinds(table)
    reading = Options.of(known_missing=meaning.missing, missing=missing)
    rules = CellRules(reading.meaning(meaning.decimal))
    encoder = TableEncoding.fit(table, kinds, class_names, rules, groups and groups.codes)
    layers = [(width, activation) for width in _sizes(hidden, "hidden")]
    model = assemble(
        (len(kinds),),
        [TableEncoder(**encoder.arguments(), name="table")],
        layers,
        len(class_names),
        **options,
    )
    exposure = exposure_of(model)
    exposure.fitted.add(input_hashes(encoder.to_matrix(table)))
    exposure.groups.merge(ids)
    return model


def assemble(
    shape: tuple[int, ...],
    front: Sequence[keras.Layer],
    hidden: Sequence[tuple[int, Any]],
    num_classes: int,
    *,
    use_bias: bool = True,
    dropout: float = 0.0,
    optimizer: Any = "adam",
    seed: int | None = None,
    dtype: str | None = None,
) -> GibbsMLP:
    """Stack the fixed `front` layers, a dense layer for each (width, activation), and the logits."""
    num_classes = checks.count(num_classes, "num_classes", 2)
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
    for layer in front:
        values = layer(values)
    if len(values.shape) > 2:
        values = keras.layers.Flatten(name="flatten", dtype=dtype)(values)
    for index, (width, activation) in enumerate(hidden, 1):
        values = dense(width, f"hidden_{index}", activation=activation, dtype=dtype)(values)
        dropout_seed = next_seed()  # drawn either way, so that dropout changes no initial weight
        if dropout:
            values = keras.layers.Dropout(
                dropout, seed=dropout_seed, name=f"dropout_{index}", dtype=dtype
            )(values)
    # The head stays float32 under mixed precision, where log-sum-exp would overflow.
    head = dense(num_classes, "logits", dtype="float32")
    model = GibbsMLP(inputs, head(values), name="gibbs_mlp")
    model._gibbs.seed = seed
    model.compile(optimizer)
    return model


def _sizes(value: Any, name: str) -> tuple[int, ...]:
    if isinstance(value, numbers.Number | str) or value is None:
        value = (value,)
    return tuple(checks.count(size, f"{name}[{index}]") for index, size in enumerate(value))
