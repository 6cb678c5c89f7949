"""The other callbacks of a `fit` call, and which of them act on the logs."""

import inspect
from typing import Any

import keras
from keras import callbacks as stock

from keras_gibbs.networks.kinds import is_stock


def running_list(callback: stock.Callback) -> stock.CallbackList | None:
    """The list that is now calling one of this callback's hooks, if there is one.

    Keras tells a callback nothing of the others, and whether a guarantee holds depends on them.
    """
    frame = inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("on_") else None
        if isinstance(caller, stock.CallbackList) and callback in caller.callbacks:
            return caller
        frame = frame.f_back
    return None


def move_before_readers(callback: stock.Callback, hooks: stock.CallbackList) -> None:
    """Let Keras's callbacks that read the logs see what this one adds, wherever it was listed."""
    readers = (stock.CSVLogger, stock.TensorBoard, stock.History, stock.ProgbarLogger)
    first = next(
        index
        for index, other in enumerate(hooks.callbacks)
        if other is callback or isinstance(other, readers) or hasattr(other, "monitor")
    )
    # A new list, since Keras is in the middle of a loop over the old one.
    reordered = [other for other in hooks.callbacks if other is not callback]
    reordered.insert(first, callback)
    hooks.callbacks = reordered


def monitored_key(callback: Any) -> str:
    """The key that the callback acts on, or "". A ModelCheckpoint may only name one."""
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
