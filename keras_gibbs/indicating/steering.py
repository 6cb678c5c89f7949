"""Whether validation results choose or steer a model's weights.

`GibbsMLP.fit` knows its callbacks. Keras's own `fit` tells a callback nothing of the others, so
there `Effects` watches what happens to the model.
"""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
from keras import callbacks as stock

from keras_gibbs.networks.exposure import Shown, exposure_of, weights_checksum
from keras_gibbs.networks.kinds import is_stock
from keras_gibbs_core.samples.seen import Seen


class Effects:
    """What one plain `fit` does to its model after it has had validation results.

    Weights that ran through all planned epochs undisturbed depend on no validation row.

    Args:
        model: the model that is being fitted.
        rows: the validation rows, as far as they are known.
    """

    def __init__(self, model: keras.Model, rows: Seen) -> None:
        self._model = model
        self._exposure = exposure_of(model)
        self._rows = rows
        if self._exposure.shown is not None:  # an earlier fit's rows may still pick a checkpoint
            rows.merge(self._exposure.shown.rows)
            self._exposure.shown = Shown(rows, None)
        self._validated: list[int] = []  # the checksum of the weights at each validation
        self._rate_at_start = self._rate_in_epoch = 0.0

    def begin_epoch(self) -> None:
        self._check_rate()
        self._rate_at_start = _learning_rate(self._model)

    def end_epoch(self, logs: Mapping[str, Any]) -> None:
        # A callback that logs the rate has run before the logger, and may have changed it already.
        is_late = "learning_rate" in logs
        self._rate_in_epoch = self._rate_at_start if is_late else _learning_rate(self._model)
        if any(key.startswith("val_") for key in logs):
            self._validated.append(weights_checksum(self._model))
            self._exposure.shown = Shown(self._rows, None)

    def end_fit(self) -> None:
        if self._exposure.shown is None:
            return
        self._check_rate()
        final = weights_checksum(self._model)
        if final in self._validated and final != self._validated[-1]:
            self._exposure.note_steering(self._rows)
        if self._model.stop_training:
            self._exposure.chosen_on.merge(self._rows)
        self._exposure.shown = Shown(self._rows, final)

    def _check_rate(self) -> None:
        """A schedule sets the rate before an epoch, so a change after one may follow validation."""
        if self._validated and _learning_rate(self._model) != self._rate_in_epoch:
            self._exposure.note_steering(self._rows)


def _learning_rate(model: keras.Model) -> float:
    """The rate that callbacks can set, or 0 if it follows a `LearningRateSchedule`."""
    rate = getattr(model.optimizer, "learning_rate", None)
    return float(np.asarray(rate)) if isinstance(rate, keras.Variable) else 0.0


def after_all_callbacks(history: stock.History, action: Callable[[], None]) -> None:
    """Run `action` once when this `fit` ends. Keras calls its History after the user's callbacks."""
    original = history.on_train_end

    def on_train_end(logs: Any = None) -> None:
        vars(history).pop("on_train_end", None)
        original(logs)
        action()

    history.on_train_end = on_train_end


def monitored_key(callback: Any) -> str:
    """The key that the callback acts on, or "". ModelCheckpoint acts only with `save_best_only`."""
    if not getattr(callback, "save_best_only", True):
        return ""
    return str(getattr(callback, "monitor", ""))


def watches_validation(callback: Any) -> bool:
    return monitored_key(callback).startswith("val_")


def may_watch_validation(callback: Any) -> bool:
    """As `watches_validation`, and also for a callback whose code is the user's own."""
    is_own = not is_stock(callback) and not type(callback).__module__.startswith("keras_gibbs")
    return watches_validation(callback) or is_own or isinstance(callback, stock.LambdaCallback)


def steers_during_fit(callback: Any) -> bool:
    return isinstance(callback, keras.callbacks.ReduceLROnPlateau) and watches_validation(callback)


def steers(callback: Any) -> bool:
    """Whether validation results change the weights that later training starts from."""
    restores = getattr(callback, "restore_best_weights", False) and watches_validation(callback)
    return restores or steers_during_fit(callback)
