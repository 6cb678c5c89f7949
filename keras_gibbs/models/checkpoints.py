"""Checkpoints from which a seeded run resumes, with the same results as if it had not stopped."""

import io
import json
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

EpochLogs = list[dict[str, float]]


def _variables(model: keras.Model) -> list[Any]:
    """Weights, dropout seeds and optimizer state."""
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    return [*model.weights, *model.non_trainable_variables, *model.optimizer.variables]


def pack(model: keras.Model, rows: EpochLogs) -> bytes:
    """The model's training state and its logs so far, as the bytes of one .npz file."""
    buffer = io.BytesIO()
    arrays = [keras.ops.convert_to_numpy(variable) for variable in _variables(model)]
    np.savez(buffer, *arrays, rows=json.dumps(rows))
    return buffer.getvalue()


def unpack(model: keras.Model, checkpoint: bytes) -> EpochLogs:
    """Put the state from `pack` into a model that was built the same way, and return the logs."""
    with np.load(io.BytesIO(checkpoint), allow_pickle=False) as stored:
        for index, variable in enumerate(_variables(model)):
            variable.assign(stored[f"arr_{index}"])
        return json.loads(str(stored["rows"]))


class Checkpointer(keras.callbacks.Callback):
    """Adds each epoch's logs to `rows`, and hands `save` a checkpoint at most once a second."""

    def __init__(self, rows: EpochLogs, save: Callable[[bytes], None]) -> None:
        super().__init__()
        self._rows, self._save, self._saved_at = rows, save, -np.inf

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._rows.append({"epoch": epoch, **{k: float(v) for k, v in (logs or {}).items()}})
        if time.monotonic() - self._saved_at >= 1:
            self._save(pack(self.model, self._rows))
            self._saved_at = time.monotonic()
