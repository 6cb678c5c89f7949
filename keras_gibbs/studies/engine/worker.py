"""Training a run for a leg, which is a few epochs. A worker needs no disk, only messages."""

import dataclasses
import hashlib
import io
import math
import platform
import time
from importlib.metadata import version
from typing import Any

import keras
import numpy as np

from keras_gibbs.datasets import Dataset
from keras_gibbs.indicating.logger import BoundLogger
from keras_gibbs.models import checkpoints
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.studies.engine.models import initial_model
from keras_gibbs.studies.engine.settings import Settings
from keras_gibbs_ops.backends import backend

# A leg ends, and is saved, once it has run this many epochs and this many seconds.
LEG_EPOCHS, LEG_SECONDS = 5, 3.0
_MOST_EPOCHS = 50  # however fast they were
_held: dict[str, Dataset] = {}


@dataclasses.dataclass(frozen=True)
class Leg:
    """A run's state after some epochs: a checkpoint, or at the end its record and weights."""

    epochs: int
    checkpoint: bytes | None = None
    record: dict[str, Any] | None = None
    weights: bytes | None = None


def fingerprint(data: Dataset) -> str:
    digest = hashlib.sha256()
    for array in (data.x_train, data.y_train, data.x_test, data.y_test):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def training_set(settings: Settings, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The rows and labels that the run trains on."""
    x, y = data.x_train, data.y_train
    order, noise = _generators(settings)
    if settings.label_noise:
        redrawn = noise.random(len(y)) < settings.label_noise
        y = np.where(redrawn, noise.integers(data.num_classes, size=len(y)), y)
    if settings.examples is not None and settings.examples < len(y):
        rows = order.permutation(len(y))[: settings.examples + settings.confusion]
        x, y = x[rows], y[rows]
        y[settings.examples :] = noise.integers(data.num_classes, size=settings.confusion)
    return x, y


def unused_rows(settings: Settings, data: Dataset) -> np.ndarray:
    """The numbers of the training rows that the run leaves out."""
    order, _ = _generators(settings)
    count = len(data.y_train)
    return np.sort(order.permutation(count)[(settings.examples or count) + settings.confusion :])


def _generators(settings: Settings) -> list[np.random.Generator]:
    """One for the order in which rows are taken, and one for random labels."""
    return np.random.default_rng([settings.seed, 1]).spawn(2)


def held_data(data_id: str, sent: Dataset | None) -> Dataset | None:
    """The data that came with this task or an earlier one. A worker keeps the latest two sets."""
    if sent is not None:
        for stale in list(_held)[:-1]:
            del _held[stale]
        _held[data_id] = sent
    return _held.get(data_id)


def train_leg(
    settings: Settings, data_id: str, data: Dataset | None, checkpoint: bytes | None
) -> Leg | None:
    """Resume from `checkpoint`. Return None to ask for the data, which a worker gets only once."""
    data = held_data(data_id, data)
    if data is None:
        return None
    model = initial_model(settings, data.input_shape, data.num_classes)
    rows = checkpoints.unpack(model, checkpoint) if checkpoint else []
    watch = _Watch(settings, data, rows)
    _fit(model, settings, data, int(rows[-1]["epoch"]) if rows else 0, watch)
    epochs = int(rows[-1]["epoch"])
    if watch.status is None:
        return Leg(epochs, checkpoint=checkpoints.pack(model, rows))
    history = [{k: v if math.isfinite(v) else None for k, v in row.items()} for row in rows]
    record = {"status": watch.status, "environment": environment(), "history": history}
    if settings.keep_filters and watch.status != "diverged":
        record["filters"] = _filters(model, data)
    weights = io.BytesIO()
    np.savez(weights, *model.get_weights())
    return Leg(epochs, record=record, weights=weights.getvalue())


def _fit(
    model: GibbsMLP, settings: Settings, data: Dataset, first_epoch: int, watch: "_Watch"
) -> None:
    x, y = training_set(settings, data)
    logger = _Logger(every=settings.log_every, extra=("cross_entropy", "kl_asymmetry"))
    model.fit(
        x,
        y,
        batch_size=settings.batch_size,
        epochs=settings.epochs,
        initial_epoch=first_epoch,
        callbacks=[logger, watch],
        verbose=0,
    )


class _Logger(BoundLogger):
    """Logs the run's first epoch, but not each leg's: results must not depend on where legs end."""

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self._is_first = epoch == 0


class _Watch(keras.callbacks.Callback):
    """Keeps the logged epochs with their test results, and ends the leg or the run."""

    def __init__(self, settings: Settings, data: Dataset, rows: checkpoints.EpochLogs) -> None:
        super().__init__()
        self._settings, self._data, self._rows = settings, data, rows
        self._epochs, self._began = 0, time.monotonic()
        self.status: str | None = None

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._epochs += 1
        if "energy_bound" in logs:
            test = self.model.indicators(self._data.x_test, self._data.y_test)
            row = logs | {"test_loss": test.cross_entropy, "test_error": test.error}
            self._rows.append({"epoch": epoch + 1, **{k: float(v) for k, v in row.items()}})
            self.status = self._status(epoch + 1, logs)
            is_slow = time.monotonic() - self._began >= LEG_SECONDS
            is_long = self._epochs >= (LEG_EPOCHS if is_slow else _MOST_EPOCHS)
            self.model.stop_training = self.status is not None or is_long

    def _status(self, epochs: int, logs: dict[str, float]) -> str | None:
        goals = {
            "train_error": self._settings.stop_at_error,
            "cross_entropy": self._settings.stop_at_loss,
        }
        reached = [logs[name] <= goal for name, goal in goals.items() if goal is not None]
        if math.isnan(logs["energy_bound"]):
            return "diverged"
        if any(reached):
            return "done"
        if epochs == self._settings.epochs:
            return "capped" if reached else "done"
        return None


def _filters(model: GibbsMLP, data: Dataset) -> dict[str, Any]:
    """The first layer's filters, and its response to the first test image of each class."""
    images = data.x_test[np.unique(data.y_test, return_index=True)[1]]
    name, gibbs = next(iter(model.gibbs(images).items()))
    kernel, *bias = model.get_layer(name).get_weights()
    images = images.reshape(len(images), -1)
    arrays = {
        "images": images,
        "filters": kernel.T,
        "linear": images @ kernel + sum(bias),
        "activation": gibbs["activations"],
        "probability": gibbs["probabilities"],
    }
    return {key: np.round(value.astype(float), 5).tolist() for key, value in arrays.items()}


def environment() -> dict[str, str]:
    name = keras.backend.backend()
    return {
        "keras_gibbs": version("keras-gibbs"),
        "keras": keras.__version__,
        "backend": name,
        "backend_version": __import__(name).__version__,
        "python": platform.python_version(),
        "device": backend.accelerator() or f"CPU {platform.machine()}",
    }
