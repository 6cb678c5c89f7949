"""Training the network at the centre of a learned prior, on the reserved rows alone."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.table import TableEncoder
from keras_gibbs.models.builders import assemble
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture

BATCH_SIZE = 128
_WIDE = 128  # narrower layers lose more to dropout than they gain


def train_prior(
    architecture: Architecture,
    epoch_features: Callable[[], Any],
    y: np.ndarray,
    weights: np.ndarray,
    *,
    epochs: int,
    epochs_a_call: int,
    seed: int,
    report: Callable[[float], None],
) -> list[np.ndarray]:
    """Train the dense layers. `epoch_features()` gives their inputs, anew each `epochs_a_call`.

    For a table it gives the raw rows, since all of them one-hot might not fit in memory.
    """
    steps = epochs * -(-len(y) // BATCH_SIZE)
    rate = keras.optimizers.schedules.CosineDecay(0.002, steps)
    is_wide = min((width for width, _ in architecture.hidden), default=0) >= _WIDE
    encoder = architecture.encoder
    model = assemble(
        architecture.input_shape if encoder else (architecture.width,),
        [TableEncoder(**encoder.arguments())] if encoder else [],
        architecture.hidden,
        architecture.num_classes,
        use_bias=architecture.use_bias,
        dropout=0.25 if is_wide else 0.0,
        optimizer=keras.optimizers.AdamW(rate, weight_decay=0.05),
        seed=seed,
        dtype="float32",
    )
    reporter = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: report(logs["loss"]))
    for first in range(0, epochs, epochs_a_call):
        model.fit(
            epoch_features(),
            y,
            sample_weight=weights,
            batch_size=BATCH_SIZE,
            initial_epoch=first,
            epochs=min(epochs, first + epochs_a_call),
            callbacks=[reporter],
            log_bounds=False,
            verbose=0,
        )
    trained = model.get_weights()
    if not all(np.isfinite(array).all() for array in trained):
        raise ValueError("Training the prior diverged. Look for extreme values in `x`.")
    return trained
