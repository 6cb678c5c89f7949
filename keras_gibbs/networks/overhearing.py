"""Learning which rows the user's own code passes to a Keras model."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_gibbs_ops.backends import backend

# `model(x)` goes through `call`.
_WAYS_TO_ASK = ("predict", "predict_on_batch", "call")


class _Listener(functools.partial):
    method: Any


def method_of(model: keras.Model, name: str) -> Any:
    """The model's method, as it is when nobody listens."""
    found = getattr(model, name)
    return found.method if isinstance(found, _Listener) else found


@contextlib.contextmanager
def overheard(model: keras.Model, hear: Callable[[Any], None]) -> Iterator[None]:
    """Show `hear` the first argument of each outermost call, and leave the model as it was."""
    own = {name: vars(model)[name] for name in _WAYS_TO_ASK if name in vars(model)}

    def restore() -> None:
        for name in _WAYS_TO_ASK:
            vars(model).pop(name, None)
        vars(model).update(own)

    def ask(name: str, *args: Any, **kwargs: Any) -> Any:
        x = next(iter([*args, *kwargs.values()]), None)
        tensors = filter(keras.ops.is_tensor, keras.tree.flatten(x))
        if all(map(backend.is_concrete, tensors)):
            hear(x)
        # The model's own calls, and any trace that it keeps, must not lead back here.
        restore()
        try:
            return getattr(model, name)(*args, **kwargs)
        finally:
            listen()

    def listen() -> None:
        vars(model).update(listeners)

    listeners = {name: _Listener(ask, name) for name in _WAYS_TO_ASK}
    for name, listener in listeners.items():
        listener.method = getattr(model, name)
    listen()
    try:
        yield
    finally:
        restore()
