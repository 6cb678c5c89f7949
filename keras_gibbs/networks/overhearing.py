"""Learning which rows reach a model that remembers its own, whatever code lies in between."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_gibbs.networks import exposure
from keras_gibbs.networks.exposure import Exposure
from keras_gibbs.networks.inputs import model_inputs
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.premises.unseen import Asked
from keras_gibbs_ops.backends import backend

# Keras's layers are changed for the whole process while somebody listens.
_ONE_AT_A_TIME = threading.RLock()
_ROUNDING = 1e-3  # of a byte


@contextlib.contextmanager
def listening(ignored: Exposure | None = None) -> Iterator[list[Asked]]:
    """Run the block without compiled graphs. The list gets the rows that each such model is given."""
    heard: list[Asked] = []
    # A model's layers carry its record too, and only the first to be called gets the rows.
    entrances: dict[int, keras.Layer] = {}

    def hear(layer: keras.Layer, x: Any) -> None:
        record = exposure.carried_by(layer)
        if record is None or record is ignored or not _is_concrete(x):
            return
        if entrances.setdefault(id(record), layer) is not layer:
            return
        history = exposure.history_in([record])
        with contextlib.suppress(ValueError, TypeError):  # no model records such an input
            heard.extend(Asked(history, form, each) for form, each in _hashes(layer, x).items())

    with (
        _ONE_AT_A_TIME,
        backend.uncompiled(),
        _overheard("__call__", 0, hear),
        _overheard("stateless_call", 2, hear),  # the variables come first
    ):
        yield heard


@contextlib.contextmanager
def _overheard(name: str, place: int, hear: Callable[[keras.Layer, Any], None]) -> Iterator[None]:
    """Show `hear` one argument of each call of this method of any layer."""
    method = getattr(keras.Layer, name)

    @functools.wraps(method)
    def overheard(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        hear(layer, next(iter([*args[place:], *kwargs.values()]), None))
        return method(layer, *args, **kwargs)

    setattr(keras.Layer, name, overheard)
    try:
        yield
    finally:
        setattr(keras.Layer, name, method)


def _is_concrete(x: Any) -> bool:
    parts = [part for part in keras.tree.flatten(x) if hasattr(part, "shape")]
    return all(map(backend.is_concrete, parts))


def _hashes(layer: keras.Layer, x: Any) -> dict[str, np.ndarray]:
    x = keras.tree.map_structure(_plain, x)
    x = model_inputs(layer, x, finite=False) if isinstance(layer, keras.Model) else np.asarray(x)
    found = {"received": exposure.input_hashes(x)}
    # `Rescaling` multiplies by 1 / 255, which rounds otherwise than dividing does.
    if isinstance(x, np.ndarray) and x.dtype.kind == "f" and 0 <= x.min() <= x.max() <= 1.001:
        whole = np.round(x * 255)
        if np.abs(x * 255 - whole).max() < _ROUNDING:
            found["divided"] = exposure.input_hashes(np.divide(whole, 255, dtype=np.float32))
    return found


def _plain(part: Any) -> Any:
    return (
        keras.ops.convert_to_numpy(part) if keras.ops.is_tensor(part) else containers.as_plain(part)
    )
