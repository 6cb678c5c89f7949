"""What data a model has been exposed to, so that a guarantee can refuse that data."""

import dataclasses
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_gibbs.networks import rows
from keras_gibbs.networks.inputs import Examples
from keras_gibbs_core.migrations import sketches
from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.premises import identities
from keras_gibbs_core.samples.premises.unseen import History
from keras_gibbs_core.samples.seen import Seen

FITTED = "fitted on"
CHOSEN = "stopped, picked or steered by"
_RECORD = "_gibbs_exposure"
_PARTS = ("fitted", "chosen_on", "groups")


@dataclasses.dataclass(frozen=True)
class Shown:
    """Validation rows that a plain `fit` evaluated, and the weights with which it ended.

    Other weights may be a checkpoint that the rows picked. The checksum is None until `fit` ends.
    """

    rows: Seen
    checksum: int | None


@dataclasses.dataclass
class Exposure:
    """What a model has seen. A GibbsMLP saves it with its weights, in a form that hides each row.

    Attributes:
        fitted: the rows that it was fitted on.
        chosen_on: validation rows by which a callback stopped, saved or steered it.
        groups: the groups and other ids of either kind of rows, where it was told them.
        looks: how many times `val_error_bound` has been computed.
        steered: whether validation results have changed the sequence of weights.
        has_counted_looks: whether a logger has met this plain model before. It is not saved.
        shown: validation rows that count as `chosen_on` once the weights change. It is not saved.
    """

    fitted: Seen = dataclasses.field(default_factory=Seen)
    chosen_on: Seen = dataclasses.field(default_factory=Seen)
    groups: Seen = dataclasses.field(default_factory=Seen)
    looks: int = 0
    steered: bool = False
    has_counted_looks: bool = False
    shown: Shown | None = None

    @property
    def knows_whole_photos(self) -> bool:
        return self.fitted.knows_whole_photos

    def add(self, seen: Seen, source: Iterable[Examples], given: Any) -> None:
        """Add rows to `fitted` or `chosen_on`, and any ids that they were `given` with."""
        hashes, labels = zip(*((input_hashes(block.x), block.y) for block in source), strict=True)
        seen.add(np.concatenate(hashes))
        if seen is self.chosen_on and isinstance(given, tuple | list):  # as in `validation_data`
            given = given[0]
        self.groups.merge(identities.record_of(given, np.concatenate(labels)))

    def note_steering(self, rows: Seen) -> None:
        self.chosen_on.merge(rows)
        self.steered = True

    def merge(self, other: "Exposure") -> None:
        self.fitted.merge(other.fitted)
        self.chosen_on.merge(other.chosen_on)
        self.groups.merge(other.groups)
        self.looks = max(self.looks, other.looks)
        self.steered |= other.steered

    def save(self, store: Any) -> None:
        store["looks"] = np.asarray(self.looks)
        store["steered"] = np.asarray(self.steered)
        for part in _PARTS:
            for name, array in getattr(self, part).arrays(part).items():
                store[name] = array

    def load(self, store: Any) -> None:
        """Add what `save` stored, if anything. Loading older weights forgets nothing."""
        stored = {name: np.asarray(store[name]) for name in list(store.keys())}
        if "looks" not in stored:
            return
        fitted, chosen_on, groups = sketches.of_any_release(stored, _PARTS)
        self.merge(
            Exposure(
                fitted,
                chosen_on,
                groups,
                looks=int(stored["looks"]),
                steered=bool(stored["steered"]),
            )
        )


def exposure_of(model: object) -> Exposure:
    """A Keras model's own record, which it keeps from now on. Anything else gets an empty one."""
    if not isinstance(model, keras.Model):
        return Exposure()
    # Bypassing `setattr` keeps Keras from tracking and saving the record.
    return vars(model).setdefault(_RECORD, Exposure())


def exposures_of(model: object) -> list[Exposure]:
    """The model's own record, then that of each model that is nested in it or lent it a layer."""
    inside = model._flatten_layers(include_self=False) if isinstance(model, keras.Model) else []
    found = [_up_to_date(model)]
    for layer in inside:
        record = _up_to_date(layer) if isinstance(layer, keras.Model) else carried_by(layer)
        if record is not None and all(record is not each for each in found):
            found.append(record)
    return found


def carried_by(layer: keras.Layer) -> Exposure | None:
    """A model's own record if it has one, or that of the model which a layer belongs to."""
    return vars(layer).get(_RECORD)


def share_with_layers(model: keras.Model) -> None:
    """Let its layers carry its record into other models, as into one that adds a softmax."""
    for layer in model.layers:
        if layer.weights and not isinstance(layer, keras.Model):
            vars(layer).setdefault(_RECORD, exposure_of(model))


def share_with_trained_parts(model: keras.Model) -> None:
    """The same for a plain model, whose parts may have records of their own."""
    own = exposure_of(model)
    parts = [each for each in model._flatten_layers(include_self=False) if each.trainable_weights]
    records = (
        vars(part).setdefault(_RECORD, Exposure() if isinstance(part, keras.Model) else own)
        for part in parts
    )
    for record in {id(each): each for each in records if each is not own}.values():
        record.fitted.merge(own.fitted)
        record.groups.merge(own.groups)


def _up_to_date(model: Any) -> Exposure:
    exposure = exposure_of(model)
    shown = exposure.shown
    if shown is None:
        return exposure
    if shown.checksum is None:
        exposure.chosen_on.merge(shown.rows)
    elif shown.checksum != weights_checksum(model):
        exposure.note_steering(shown.rows)
    return exposure


def weights_checksum(model: keras.Model) -> int:
    """Tells the weights of one epoch from those of another."""
    return hash(tuple(zlib.crc32(np.asarray(weight).tobytes()) for weight in model.get_weights()))


def history_of(model: object) -> History:
    """The rows and groups that the model, or one nested in it, has seen, by `input_hashes`."""
    return history_in(exposures_of(model))


def history_in(exposures: Sequence[Exposure]) -> History:
    uses = [
        pair for each in exposures for pair in [(FITTED, each.fitted), (CHOSEN, each.chosen_on)]
    ]
    groups = [part for each in exposures for part in each.groups.filters]
    return History([(use, seen) for use, seen in uses if seen], groups)


def input_hashes(x: Any) -> np.ndarray:
    """The hash under which a model records each row of what `model_inputs` returns."""
    arrays = rows.arrays_of(x)
    if len(arrays) > 1:
        return _joined(np.stack([input_hashes(array) for array in arrays], axis=1))
    if not rows.is_text(arrays[0]):
        return _number_hashes(arrays[0])
    # A tf.data.Dataset hands text over as bytes.
    cells = [cell if isinstance(cell, bytes) else cell.encode() for cell in arrays[0].reshape(-1)]
    hashes = pd.util.hash_array(np.array(cells, dtype=object))
    return _joined(hashes.reshape(len(arrays[0]), -1))


def source_hashes(source: Iterable[Examples]) -> np.ndarray:
    return np.concatenate([input_hashes(block.x) for block in source])


def _joined(hashes: np.ndarray) -> np.ndarray:
    """One hash of each row of hashes, by way of pieces that float32 holds exactly."""
    return _number_hashes(np.ascontiguousarray(hashes).view(np.uint16))


def _number_hashes(values: np.ndarray) -> np.ndarray:
    return hashing.row_hashes([hashing.Block(values)], len(values))
