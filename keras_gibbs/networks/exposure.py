"""What data a model has been exposed to, so that a guarantee can refuse that data."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_gibbs.networks import rows
from keras_gibbs.networks.inputs import Examples
from keras_gibbs_core.samples.seen import Sketch, row_hashes

_SKETCHES = ("fitted", "chosen_on")


@dataclasses.dataclass
class Exposure:
    """What a model has seen. A GibbsMLP saves it with its weights.

    Attributes:
        fitted: the rows that it was fitted on.
        chosen_on: validation rows by which a callback stopped, saved or steered it.
        looks: how many times `val_error_bound` has been computed.
        steered: whether validation results have changed the sequence of weights.
        has_counted_looks: whether a logger has met this plain model before. It is not saved.
    """

    fitted: Sketch = dataclasses.field(default_factory=Sketch)
    chosen_on: Sketch = dataclasses.field(default_factory=Sketch)
    looks: int = 0
    steered: bool = False
    has_counted_looks: bool = False

    def merge(self, other: "Exposure") -> None:
        self.fitted.merge(other.fitted)
        self.chosen_on.merge(other.chosen_on)
        self.looks, self.steered = max(self.looks, other.looks), self.steered or other.steered

    def save(self, store: Any) -> None:
        store["looks"], store["steered"] = np.asarray(self.looks), np.asarray(self.steered)
        for name in _SKETCHES:
            for part, array in dataclasses.asdict(getattr(self, name)).items():
                store[f"{name}_{part}"] = array

    def load(self, store: Any) -> None:
        """Add what `save` stored, if anything. Loading older weights forgets nothing."""
        stored = {name: np.asarray(store[name]) for name in list(store.keys())}
        if "looks" in stored:
            parts = [field.name for field in dataclasses.fields(Sketch)]
            fitted, chosen_on = (
                Sketch(*(stored[f"{name}_{part}"] for part in parts)) for name in _SKETCHES
            )
            self.merge(Exposure(fitted, chosen_on, int(stored["looks"]), bool(stored["steered"])))


def exposure_of(model: object) -> Exposure:
    """A Keras model's own record, which it keeps from now on. Anything else gets an empty one."""
    if not isinstance(model, keras.Model):
        return Exposure()
    # Going round `setattr` keeps Keras from tracking and saving the record.
    return vars(model).setdefault("_gibbs_exposure", Exposure())


def exposures_of(model: object) -> list[Exposure]:
    """The model's own record, then that of each model nested in it."""
    inside = model._flatten_layers(include_self=False) if isinstance(model, keras.Model) else []
    nested = [layer for layer in inside if isinstance(layer, keras.Model)]
    return [exposure_of(each) for each in (model, *nested)]


def input_hashes(x: Any) -> np.ndarray:
    """The sketches' hash of each row of what `model_inputs` returns: numbers, text or several."""
    arrays = rows.arrays_of(x)
    if len(arrays) > 1:
        return _joined(np.stack([input_hashes(array) for array in arrays], axis=1))
    if not rows.is_text(arrays[0]):
        return row_hashes(arrays[0])
    # A tf.data.Dataset hands text over as bytes.
    cells = [cell if isinstance(cell, bytes) else cell.encode() for cell in arrays[0].reshape(-1)]
    hashes = pd.util.hash_array(np.array(cells, dtype=object))
    return _joined(hashes.reshape(len(arrays[0]), -1))


def source_hashes(source: Iterable[Examples]) -> np.ndarray:
    return np.concatenate([input_hashes(block.x) for block in source])


def _joined(hashes: np.ndarray) -> np.ndarray:
    """One hash of each row of hashes, by way of pieces that float32 holds exactly."""
    return row_hashes(np.ascontiguousarray(hashes).view(np.uint16))
