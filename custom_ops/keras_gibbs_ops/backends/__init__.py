"""The few things that `keras.ops` cannot express, once for each backend. Not public."""

from typing import TYPE_CHECKING, Any

import keras

Tensor = Any

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from keras_gibbs_ops.backends import on_tensorflow as backend
elif keras.backend.backend() == "jax":
    from keras_gibbs_ops.backends import on_jax as backend
else:
    raise ImportError(
        "keras-gibbs runs on the 'tensorflow' and 'jax' backends of Keras. "
        f"Received: KERAS_BACKEND={keras.backend.backend()!r}."
    )

__all__ = ["Tensor", "backend"]
