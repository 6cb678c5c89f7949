"""The callback that logs the paper's indicators."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.indicating import steering, validation, validation_bound
from keras_gibbs.indicating.margin_risk import MarginRisk
from keras_gibbs.indicating.means import mean_terms
from keras_gibbs.indicating.tally import Tally
from keras_gibbs.indicating.validation_bound import Looks
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.exposure import (
    exposure_of,
    exposures_of,
    share_with_trained_parts,
    source_hashes,
)
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.rows import concatenate
from keras_gibbs.networks.sources import ExampleBlocks, examples_of, validation_examples
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.bounds.indicators import DELTA, EPSILON, Indicators, Means, indicators
from keras_gibbs_core.certificates.wording import percent
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.seen import Seen

_LOGGED = ("energy_bound", "log_partition", "elbo_bound")


@dataclasses.dataclass(frozen=True)
class FitContext:
    """What `GibbsMLP.fit` tells its logger. Data that is None here is summed by `tally`."""

    classifier: Classifier
    train: ExampleBlocks | None
    validation: ExampleBlocks | None
    has_validation: bool
    tally: Tally | None
    callbacks: Sequence[keras.callbacks.Callback]
    validation_data: Any


class BoundLogger(keras.callbacks.Callback):
    """Logs `energy_bound`, `log_partition`, `elbo_bound` and `train_error` after each epoch.

    They are indicators, computed with the epoch's final weights on all the data, in inference
    mode and unweighted. `GibbsMLP.fit` adds a logger itself unless it is given one. With any other
    Keras classifier, pass it the training data, and list it before the other callbacks.

    The model remembers these rows, and the validation rows if their results may have chosen its
    weights, so that `certify_holdout` can refuse them.

    Args:
        x, y: what the model takes and its labels, or in `x` a finite tf.data.Dataset or PyDataset.
            By default, the data given to `GibbsMLP.fit`.
        validation_data: `(x, y)`, a finite dataset or `data.test`, for `val_error`. By default,
            that given to `GibbsMLP.fit`.
        every: log the first, every k-th and the last planned epoch, and leave the keys out between.
        extra: more fields of `Indicators` to log, such as "kl_asymmetry"; or "margin_risk", which
            shifting or scaling the logits cannot move, and which needs the data as arrays.
        val_delta: also log `val_error_bound`, a guarantee that holds at all epochs at once with
            probability 1 − val_delta, provided that the validation rows are independent draws
            and never influenced the weights or any setting.
        assume: premises of that guarantee to take on trust, as for `certify_holdout`.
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
        assume: str | Sequence[str] | None = None,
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
        self._assumed = premises.assumed(assume)
        self._from_logits = from_logits
        self._options: dict[str, Any] = {
            "delta": delta, "evidence": evidence, "loss_bound": loss_bound, "epsilon": epsilon
        }  # fmt: skip
        self._fit: FitContext | None = None
        self._looks: Looks | None = None
        self._effects: steering.Effects | None = None

    @property
    def val_error_bound(self) -> float:
        """The guarantee for the weights that the model has now, such as restored best weights.

        Raises:
            ValueError: if the last `fit` gave no guarantee for these weights.
        """
        bound = self._bound_of_weights()
        if math.isnan(bound):
            raise ValueError(
                "The last `fit` with this logger counted no `val_error_bound` for the weights that "
                "the model has now. Use `certify_holdout` on other data."
            )
        return bound

    def _bound_of_weights(self) -> float:
        if self._looks is None:
            return math.nan
        return self._looks.present_bound()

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
        self._note_training_rows()
        self._looks = self._checked_looks()
        self._note_validation_rows()
        self._is_first = True
        self._has_just_looked = False
        self._epochs: dict[str, list[int]] = {}
        # A loop of the user's own may have no History, or only that of an earlier call.
        history = getattr(self.model, "history", None)
        self._history = history if history and history.params is self.params else None
        if self._history is not None:
            steering.after_all_callbacks(self._history, self._finish)
        if (self.params or {}).get("verbose"):
            premise = f", assuming {' and '.join(self._assumed)} rows" if self._assumed else ""
            guarantee = f" val_error_bound is a guarantee{premise}." if self._val_delta else ""
            print(f"energy_bound and elbo_bound are indicators: they promise nothing.{guarantee}")

    def _read_data(self) -> None:
        fit = self._fit
        self._train: ExampleBlocks | None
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

    def _note_training_rows(self) -> None:
        if self._source[0] is None or self._train is None:
            return
        logged = {*self._names, "train_error", "margin_risk"}
        exposure = exposure_of(self.model)
        if self._fit is None:
            exposure.add(exposure.fitted, self._train, self._source[0])
            share_with_trained_parts(self.model)
        elif logged.intersection(map(steering.monitored_key, self._fit.callbacks)):
            exposure.add(exposure.chosen_on, self._train, self._source[0])

    def _checked_looks(self) -> Looks | None:
        fit = self._fit
        exposure = exposures_of(self.model)[0]
        if self._val_delta is None:
            return None
        if self._validation is None:
            raise ValueError(
                "`val_delta` needs validation data that is read whole, so not a generator or "
                "`validation_steps`. Pass arrays or a finite dataset to "
                "BoundLogger(validation_data=...)."
            )
        if exposure.steered or any(map(steering.steers_during_fit, fit.callbacks if fit else ())):
            raise PremiseError(
                "`val_error_bound` would be void: validation results may steer these weights, through "
                "ReduceLROnPlateau on a `val_` key, through best weights restored by an earlier "
                "EarlyStopping, or through changes to a plain model that no logger saw. Use "
                "`certify_holdout` on other data."
            )
        given = fit.validation_data if fit and self._val_source is None else self._val_source
        rows = validation.ValidationRows(self._classifier, self._validation, given, self._assumed)
        found = Looks(self._classifier, rows, self._val_delta)
        found.check()
        return found

    def _note_validation_rows(self) -> None:
        own = None if self._val_source is None else self._validation
        self._effects = None
        if self._fit is None:
            rows = Seen() if own is None else Seen.of(source_hashes(own))
            self._effects = steering.Effects(self.model, rows)
        elif own is not None and any(map(steering.may_watch_validation, self._fit.callbacks)):
            exposure = exposure_of(self.model)
            exposure.add(exposure.chosen_on, own, self._val_source)

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._running: Means | None = None
        self._has_just_looked = False
        if self._effects is None:
            return
        # By now BackupAndRestore has put back the optimizer of an interrupted run.
        validation_bound.assume_earlier_looks(self.model)
        self._effects.begin_epoch()
        if self._looks and not self._looks.is_steered and exposure_of(self.model).steered:
            self._looks.is_steered = True
            warnings.warn(
                "From this epoch on there is no `val_error_bound`, and NaN is logged: the learning "
                "rate changed after validation, so the results may steer the weights. For a fixed "
                "schedule, list the logger before LearningRateScheduler.",
                stacklevel=2,
            )

    def on_test_begin(self, logs: dict[str, Any] | None = None) -> None:
        # Validation is about to reset the tally of the epoch's training batches.
        if self._fit and self._fit.tally:
            self._running = self._fit.tally.means()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs is None:
            return
        model, stock_keys = self.model, list(logs)
        is_last = epoch + 1 == (self.params or {}).get("epochs")
        if self._is_first or is_last or model.stop_training or (epoch + 1) % self._every == 0:
            logs.update(self._training_logs())
        validated = any(key.startswith("val_") for key in stock_keys)
        # The last bound must be about the last weights, which `validation_freq` may skip.
        if validated or self._val_source is not None or (is_last and self._looks):
            logs.update(self._validation_logs())
        elif self._is_first and self._fit and self._fit.has_validation:
            self._reserve_csv_columns(self._fit, logs, stock_keys)
        if self._effects is not None:
            self._effects.end_epoch(logs)
        elif self._fit and (validated or "val_error" in logs):
            exposure_of(model).steered |= any(map(steering.steers, self._fit.callbacks))
        self._is_first, self._last_epoch = False, epoch
        # A History keeps no epoch beside each value; `plot` needs them when keys are left out.
        for key in logs:
            self._epochs.setdefault(key, []).append(epoch)
        if getattr(model, "history", None) is not None:
            model.history.logged_epochs = self._epochs

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self._effects is not None:
            self._effects.end_fit()

    def _finish(self) -> None:
        """Make the last bound in the History hold for the weights that `fit` returns."""
        self.on_train_end()
        if self._looks is None or self._history is None or self._is_first:
            return
        if not self._has_just_looked and math.isnan(self._bound_of_weights()):
            for key, value in self._look_after_a_stop(self._looks).items():
                self._history.history.setdefault(key, []).append(value)
                self._epochs.setdefault(key, []).append(self._last_epoch)
        logged, bound = self._history.history.get(validation_bound.KEY), self._bound_of_weights()
        if not logged:
            return
        if self._looks.is_void:
            logged[:] = [math.nan] * len(logged)
        else:
            logged[-1] = float(np.maximum(logged[-1], bound))
        if (self.params or {}).get("verbose"):
            found = "none" if math.isnan(bound) else f"an error of at most {percent(bound)}"
            print(f"Guarantee for the weights that the model has now: {found}.")

    def _look_after_a_stop(self, found: Looks) -> dict[str, float]:
        """Count the final weights, unless validation results may have chosen when training stopped.

        The shares of δ do not cover such a look between two scheduled validations.
        """
        if self._fit is None or any(map(steering.may_watch_validation, self._fit.callbacks)):
            return {validation_bound.KEY: math.nan}
        return found.look()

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
        if self._looks is None:
            return {"val_error": indicators(mean_terms(self._classifier, self._validation)).error}
        self._has_just_looked = True
        return self._looks.look()

    def _reserve_csv_columns(self, fit: FitContext, logs: dict[str, Any], stock: list[str]) -> None:
        """CSVLogger fixes its columns at the first epoch, which `validation_freq` may skip."""
        later = [f"val_{key}" for key in stock] + ["val_error"]
        later += ["val_error_bound"] if self._val_delta else []
        for callback in fit.callbacks:
            if isinstance(callback, keras.callbacks.CSVLogger) and callback.keys is None:
                callback.keys = sorted([*logs, *later])


def check_split(
    logger: BoundLogger, model: keras.Model, x: Any, y: Any, parts: list[Examples]
) -> None:
    """Raise if the logger's guarantee cannot rest on the second part, which `validation_split` took."""
    if logger._val_delta is not None and logger._val_source is None:
        validation.check_split(model, x, y, concatenate(parts), len(parts[0].y), logger._assumed)


def attach(logger: BoundLogger, context: FitContext | None) -> None:
    """Give a logger the data of one `fit` call, or release it with None."""
    logger._fit = context
    if context is None:
        logger._train = logger._validation = logger._margin_risk = None
