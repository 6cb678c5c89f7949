"""The callback that logs the paper's indicators."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import keras

from keras_gibbs.indicating import looks, watching
from keras_gibbs.indicating.margin_risk import MarginRisk
from keras_gibbs.indicating.means import mean_terms
from keras_gibbs.indicating.tally import Tally
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.exposure import exposure_of, source_hashes
from keras_gibbs.networks.sources import Source, examples_of, validation_examples
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.bounds.indicators import DELTA, EPSILON, Indicators, Means, indicators

_LOGGED = ("energy_bound", "log_partition", "elbo_bound")


@dataclasses.dataclass(frozen=True)
class FitContext:
    """What `GibbsMLP.fit` tells its logger. Data that is None here is summed by `tally`."""

    classifier: Classifier
    train: Source | None
    validation: Source | None
    has_validation: bool
    tally: Tally | None
    callbacks: Sequence[keras.callbacks.Callback]


class BoundLogger(keras.callbacks.Callback):
    """Logs `energy_bound`, `log_partition`, `elbo_bound` and `train_error` after each epoch.

    They are indicators, computed with the epoch's final weights on all the data, in inference
    mode and unweighted. `GibbsMLP.fit` adds a logger itself unless it is given one. With any other
    Keras classifier, pass it the training data.

    The model remembers these rows, and the validation rows if another callback may act on their
    results, so that `certify_holdout` can refuse them.

    Args:
        x, y: what the model takes and its labels, or in `x` a finite tf.data.Dataset or PyDataset.
            By default, the data given to `GibbsMLP.fit`.
        validation_data: `(x, y)` or a finite dataset, for `val_error`. By default, that given to
            `GibbsMLP.fit`.
        every: log the first, every k-th and the last planned epoch, and leave the keys out between.
        extra: more fields of `Indicators` to log, such as "kl_asymmetry"; or "margin_risk", which
            shifting or scaling the logits cannot move, and which needs the data as arrays.
        val_delta: also log `val_error_bound`, a guarantee that holds at all epochs at once with
            probability 1 − val_delta, provided that the validation rows are independent draws
            and never influenced the weights or any setting.
        from_logits: whether the model outputs logits, where that cannot be seen.
        delta, evidence, loss_bound, epsilon: as for `indicators`.

    Raises:
        ValueError: when training starts, if the data does not fit the model or the guarantee of
            `val_delta` is known to be void.

    Examples:
        >>> import numpy as np
        >>> x, y = np.eye(4), np.array([0, 1, 0, 1])
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, "sigmoid")])
        >>> model.compile("sgd", "binary_crossentropy")
        >>> list(model.fit(x, y, callbacks=[BoundLogger(x, y)], verbose=0).history)
        ['loss', 'energy_bound', 'log_partition', 'elbo_bound', 'train_error']
    """

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        *,
        validation_data: Any = None,
        every: int = 1,
        extra: Sequence[str] = (),
        val_delta: float | None = None,
        from_logits: bool | None = None,
        delta: float = DELTA,
        evidence: float | None = None,
        loss_bound: float | None = None,
        epsilon: float = EPSILON,
    ) -> None:
        super().__init__()
        known = [field.name for field in dataclasses.fields(Indicators)] + ["margin_risk"]
        if not set(extra) <= set(known):
            raise ValueError(f"`extra` takes a list of names from {known}. Received: {extra!r}.")
        self._source, self._val_source = (x, y), validation_data
        self._every = checks.count(every, "every")
        self._names = (*_LOGGED, *(name for name in extra if name != "margin_risk"))
        self._logs_margin_risk = "margin_risk" in extra
        self._margin_risk: MarginRisk | None = None
        self._val_delta = None if val_delta is None else checks.fraction(val_delta, "val_delta")
        self._from_logits = from_logits
        self._options: dict[str, Any] = {
            "delta": delta, "evidence": evidence, "loss_bound": loss_bound, "epsilon": epsilon
        }  # fmt: skip
        self._fit: FitContext | None = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        fit = self._fit
        self._classifier = fit.classifier if fit else Classifier(self.model, self._from_logits)
        self._read_data()
        # Bad options must stop the run now, not after its first epoch.
        arrays = self._train[0] if isinstance(self._train, list) else None
        classes = self._classifier.num_classes(arrays.x) if arrays else 2
        indicators(Means(1, classes, 0, 0, 0, 0), **self._options)
        if self._logs_margin_risk:
            if arrays is None:
                raise ValueError(
                    "`margin_risk` needs the training data as arrays: BoundLogger(x, y)."
                )
            self._margin_risk = MarginRisk(self._classifier, arrays)
        callbacks = fit.callbacks if fit else self._join_plain_fit()
        self._note_training_rows(callbacks or ())
        self._note_validation_rows(callbacks)
        self._counted_weights: int | None = None
        self._is_first = True
        self._epochs: dict[str, list[int]] = {}
        if (self.params or {}).get("verbose"):
            guarantee = " val_error_bound is a guarantee." if self._val_delta else ""
            print(f"energy_bound and elbo_bound are indicators: they promise nothing.{guarantee}")

    def _read_data(self) -> None:
        fit = self._fit
        self._train: Source | None
        if self._source[0] is not None:
            self._train = examples_of(self._classifier, *self._source)
        elif fit:
            self._train = fit.train
        else:
            raise ValueError("Outside a GibbsMLP the logger needs its data: BoundLogger(x, y).")
        if self._train is None:
            warnings.warn(
                "This input may be readable only once, so the logs hold running averages over its "
                "batches (`running_energy_bound` and so on). For exact values pass arrays, a "
                "dataset of known length, or BoundLogger(x, y).",
                stacklevel=3,
            )
        self._validation = fit.validation if fit else None
        if self._val_source is not None:
            self._validation = validation_examples(self._classifier, self._val_source)

    def _join_plain_fit(self) -> list[keras.callbacks.Callback] | None:
        """Find the other callbacks, and run before them. None if a custom loop hides them."""
        hooks = watching.running_list(self)
        if hooks is None:
            return None
        watching.move_before_readers(self, hooks)
        return hooks.callbacks

    def _note_training_rows(self, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        if self._source[0] is None or self._train is None:
            return
        exposure = exposure_of(self.model)
        logged = {*self._names, "train_error", "margin_risk"}
        if self._fit is None:
            exposure.fitted.add(source_hashes(self._train))
        elif logged.intersection(map(watching.monitored_key, callbacks)):
            exposure.chosen_on.add(source_hashes(self._train))

    def _note_validation_rows(self, callbacks: Sequence[keras.callbacks.Callback] | None) -> None:
        if self._val_delta is not None:
            if self._validation is None:
                raise ValueError(
                    "`val_delta` needs validation data that is read whole, so not a generator or "
                    "`validation_steps`. Pass arrays or a finite dataset to "
                    "BoundLogger(validation_data=...)."
                )
            hashes = source_hashes(self._validation)
            looks.refuse_void_guarantee(self.model, callbacks or (), hashes)
            looks.warn_about_copies(self._validation, hashes)
        exposure = exposure_of(self.model)
        is_watched = callbacks is None or any(map(watching.may_watch_validation, callbacks))
        if self._val_source is not None and self._validation is not None and is_watched:
            exposure.chosen_on.add(source_hashes(self._validation))
        self._steers = any(map(watching.steers, callbacks or ()))

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._running: Means | None = None
        self._counted_weights = None
        # By now BackupAndRestore has put back the optimizer of an interrupted run.
        if self._fit is None:
            looks.assume_earlier_looks(self.model)

    def on_test_begin(self, logs: dict[str, Any] | None = None) -> None:
        # Validation is about to reset the tally of the epoch's training batches.
        if self._fit and self._fit.tally:
            self._running = self._fit.tally.means()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs is None:
            return
        model, stock_keys = self.model, list(logs)
        is_last = epoch + 1 == (self.params or {}).get("epochs") or model.stop_training
        if self._is_first or is_last or (epoch + 1) % self._every == 0:
            logs.update(self._training_logs())
        validated = any(key.startswith("val_") for key in stock_keys)
        if validated or self._val_source is not None:
            logs.update(self._validation_logs())
        elif self._is_first and self._fit and self._fit.has_validation:
            self._reserve_csv_columns(self._fit, logs, stock_keys)
        if self._steers and (validated or "val_error" in logs):
            exposure_of(model).steered = True
        self._is_first = False
        # A History keeps no epoch beside each value; `plot` needs them when keys are left out.
        for key in logs:
            self._epochs.setdefault(key, []).append(epoch)
        if getattr(model, "history", None) is not None:
            model.history.logged_epochs = self._epochs

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        counted = self._counted_weights
        if counted is not None and counted != looks.weights_checksum(self.model):
            warnings.warn(
                "The weights changed after the last `val_error_bound` was counted, so it is no "
                "guarantee for them. Read it at the epoch whose weights these are, or use "
                "`certify_holdout` on other data.",
                stacklevel=2,
            )

    def _training_logs(self) -> dict[str, float]:
        if self._train is None and self._fit and self._fit.tally:
            prefix, means = "running_", self._running or self._fit.tally.means()
        else:
            entropy = "kl_asymmetry" in self._names
            prefix, means = "", mean_terms(self._classifier, self._train or (), entropy=entropy)
        values = indicators(means, **self._options)
        logs = {name: getattr(values, name) for name in self._names} | {"train_error": values.error}
        if self._margin_risk is not None:
            logs["margin_risk"] = self._margin_risk()
        return {prefix + name: value for name, value in logs.items()}

    def _validation_logs(self) -> dict[str, float]:
        if self._validation is None:
            tally = self._fit.tally if self._fit else None
            return {"val_error": indicators(tally.means()).error} if tally else {}
        if self._val_delta is None:
            return {"val_error": indicators(mean_terms(self._classifier, self._validation)).error}
        self._counted_weights = looks.weights_checksum(self.model)
        return looks.look(self._classifier, self._validation, self._val_delta)

    def _reserve_csv_columns(self, fit: FitContext, logs: dict[str, Any], stock: list[str]) -> None:
        """CSVLogger fixes its columns at the first epoch, which `validation_freq` may skip."""
        later = [f"val_{key}" for key in stock] + ["val_error"]
        later += ["val_error_bound"] if self._val_delta else []
        for callback in fit.callbacks:
            if isinstance(callback, keras.callbacks.CSVLogger) and callback.keys is None:
                callback.keys = sorted([*logs, *later])


def attach(logger: BoundLogger, context: FitContext | None) -> None:
    """Give a logger the data of one `fit` call, or take it back."""
    logger._fit = context
    if context is None:
        logger._train = logger._validation = logger._margin_risk = None
