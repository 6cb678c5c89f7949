"""A Keras model as the core package runs it: through `model.predict`."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.dense import is_users_code
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks import archive, exposure, hidden_state, overhearing
from keras_gibbs.networks.columns import fitted_columns
from keras_gibbs.networks.graph import all_layers, only_output
from keras_gibbs.networks.heads import (
    check_from_logits,
    find_head,
    outputs_logits,
    own_predict,
)
from keras_gibbs.networks.inputs import arranged, input_keys, model_inputs
from keras_gibbs.networks.losses import takes_logits
from keras_gibbs.networks.rows import for_keras, row_count, take
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.premises.unseen import History
from keras_gibbs_ops.backends import backend

_BATCH_VALUES = 1 << 19
_BATCH_ROWS = (32, 1024)


class KerasPredictor(Predictor):
    """A Keras model. It runs at full precision, in a trace of `predict` that only this object uses.

    The model's own trace may be older than its layers, or may round as a GPU does by default.
    """

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self.encoding = encoder_of(model)
        fitted = fitted_columns(model)
        self.columns = tuple(fitted) if fitted and self.encoding is None else None
        self.input_names = tuple(input_keys(model))
        self._settings = _layer_settings(model)
        self._trace: Any = None
        # Unless its own code prepares the rows, a model receives them as they were passed.
        ignored = None if own_predict(model) else exposure.exposure_of(model)
        self.listening = functools.partial(overhearing.listening, ignored)

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, keras.Model)

    @property
    def may_score_positive(self) -> bool:
        return False

    def call(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        features = self._features(x)
        return self._predict(features, _batch_size(features), from_logits)

    def in_ones(self, from_logits: bool | None) -> Callable[[Any], Outputs]:
        return lambda x: self._predict(self._features(x), 1, from_logits)

    def _predict(self, features: Any, batch_size: int, from_logits: bool | None) -> Outputs:
        with self._own_trace(), backend.full_precision():
            values = _predicted(self.model, features, batch_size)
        if self.encoding is None and all(map(_holds_numbers, keras.tree.flatten(features))):
            is_lost = hidden_state.rows_lost_to_nan(self.model, features)
            values = values if is_lost is None else np.where(is_lost, np.nan, values.T).T
        outputs = self._read(values, from_logits)
        tolerance = max(outputs.tolerance, archive.tolerance_of(self.model))
        return dataclasses.replace(outputs, tolerance=tolerance)

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        self._trace = None
        hidden_state.forget_trace(self.model)  # so that the user's own calls agree with the count
        yield

    def history(self) -> History:
        return exposure.history_of(self.model)

    def guard_hashes(self, x: Any, rows: int) -> np.ndarray:
        if containers.is_sparse(x):
            return hashing.dense_hashes(x)
        if self.encoding is not None:
            return super().guard_hashes(containers.as_plain(x), rows)
        return exposure.input_hashes(self.inputs(x))

    def weights_hashes(self) -> tuple[str, ...]:
        return archive.weights_hashes(self.model)

    def check_unchanged(self, weights_sha256: str | None) -> None:
        if weights_sha256 not in self.weights_hashes():
            raise VerificationError(
                "The model's weights have changed since it was certified. Certify it again."
            )
        if _layer_settings(self.model) != self._settings:
            raise VerificationError(
                "The model's layers have changed since it was certified. Certify it again."
            )

    def inputs(self, x: Any) -> Any:
        plain = keras.tree.map_structure(containers.as_plain, x) if isinstance(x, dict) else x
        return model_inputs(self.model, containers.as_plain(plain), finite=False)

    def _features(self, x: Any) -> Any:
        """`x` as `predict` takes it. Its values are unchanged, though text becomes a tensor."""
        if containers.is_sparse(x):
            return x
        if self.encoding is not None:
            return containers.as_plain(x)
        inputs = self.inputs(x)
        hidden_state.refuse_rounded_numbers(self.model, inputs)
        hidden_state.refuse_wrapped_integers(inputs)
        hidden_state.refuse_effect_of_rounding(self.model, inputs)
        return arranged(self.model, keras.tree.map_structure(for_keras, inputs))

    @contextlib.contextmanager
    def _own_trace(self) -> Iterator[None]:
        logger = logging.getLogger("tensorflow")
        logger.addFilter(_is_not_about_retracing)
        users_trace, uses_xla = self.model.predict_function, self.model.jit_compile
        self.model.predict_function = self._trace
        # XLA is a GibbsMLP's default for training. Here it would compile each probe's shape anew.
        if isinstance(self.model, GibbsMLP) and backend.prefers_plain_graphs():
            self.model.jit_compile = False
        try:
            yield
            self._trace = self.model.predict_function
        finally:
            self.model.predict_function, self.model.jit_compile = users_trace, uses_xla
            logger.removeFilter(_is_not_about_retracing)

    def _read(self, values: np.ndarray, from_logits: bool | None) -> Outputs:
        are_logits = outputs_logits(self.model)
        # Where the last layer does not settle it, they may be scores of either kind, or answers.
        if are_logits is None or own_predict(self.model):
            return Outputs.of(values, from_logits, expects_scores=values.ndim > 1)
        if head := find_head(self.model):
            check_from_logits(self.model, head, from_logits)
        outputs = Outputs.of(values, are_logits, expects_scores=True)
        is_one_logit = outputs.has_one_score and are_logits
        if is_one_logit and from_logits is None and not takes_logits(self.model):
            raise ValueError(
                f"`{self.model.name}` ends in one linear unit, and has no loss that takes logits, so "
                "it is unclear where its answer changes. Pass from_logits=True (--from-logits) to cut it "
                "at 0, or a function such as `lambda x: model.predict(x)[:, 0] > 0.5`. In `against`, "
                "pass its answers or its certificate."
            )
        return outputs


def _predicted(model: keras.Model, features: Any, batch_size: int) -> np.ndarray:
    """What `model.predict` gives.

    Keras's own `predict` copies its arrays into an input pipeline, which takes a tenth of a second
    to start. So the same batches are passed to `predict_on_batch` instead.
    """
    is_stock = not (own_predict(model) or backend.is_distributed(model))
    if is_stock and isinstance(model, GibbsMLP) and not containers.is_sparse(features):
        features = model_inputs(model, features)
    if not (is_stock and all(map(_holds_numbers, keras.tree.flatten(features)))):
        values = model.predict(features, batch_size=batch_size, verbose=0)
        return np.asarray(only_output(model, values))

    def predicted_from(start: int) -> np.ndarray:
        batch = keras.tree.map_structure(
            _in_floatx, take(features, slice(start, start + batch_size))
        )
        values = keras.Model.predict_on_batch(model, keras.tree.lists_to_tuples(batch))
        return only_output(model, values)

    return np.concatenate(list(map(predicted_from, range(0, row_count(features), batch_size))))


def _holds_numbers(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind in "fiub"


def _in_floatx(array: np.ndarray) -> np.ndarray:
    return array.astype(keras.config.floatx(), copy=False) if array.dtype.kind == "f" else array


def _is_not_about_retracing(entry: logging.LogRecord) -> bool:
    return "retracing" not in entry.getMessage()


def _layer_settings(model: keras.Model) -> list[tuple[str, Any]]:
    """Each layer's type and, unless it runs the user's code, the config that affects its outputs."""
    settings = []
    for layer in all_layers(model):
        is_opaque = is_users_code(type(layer)) or isinstance(layer, keras.layers.Lambda)
        config = {} if is_opaque else layer.get_config()
        kept = {
            name: value
            for name, value in config.items()
            if name not in ("name", "trainable", "seed") and not name.endswith("_initializer")
        }
        settings.append((type(layer).__name__, repr(kept)))
    return settings


def _batch_size(features: Any) -> int:
    least, most = _BATCH_ROWS
    shapes = [getattr(part, "shape", ()) for part in keras.tree.flatten(features)]
    values = sum(int(np.prod(shape[1:])) for shape in shapes)
    return max(least, min(most, _BATCH_VALUES // max(1, values)))
