"""A Keras model as the core package runs it: through `model.predict`."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import only_output
from keras_gibbs.networks.exposure import exposures_of, input_hashes
from keras_gibbs.networks.graph import all_layers
from keras_gibbs.networks.heads import find_head, outputs_logits
from keras_gibbs.networks.inputs import model_inputs
from keras_gibbs.serving import saved_model
from keras_gibbs_core import files
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.record import VerificationError
from keras_gibbs_core.certificates.rows import array_hash
from keras_gibbs_core.predictors.predictor import Outputs, Runner
from keras_gibbs_core.samples.seen import Sketch
from keras_gibbs_ops.backends import backend

_BATCH_VALUES = 1 << 19
_BATCH_ROWS = (32, 1024)


class KerasRunner(Runner):
    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self.encoding = encoder_of(model)
        self._settings = layer_settings(model)

    def run(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        features = self._features(x)
        return self._outputs(self._predict(features, _batch_size(features)), from_logits)

    def run_afresh(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        features = self._features(x)
        batch_size = _batch_size(features)
        with _traced_anew(self.model), backend.full_precision():
            values = self._predict(features, batch_size)
            if self.encoding is None and not _is_sparse(features):
                self._check_rows_are_apart(features, values, batch_size)
        return self._outputs(values, from_logits)

    def _features(self, x: Any) -> Any:
        """`x` as `predict` takes it. Only its container may change: a list of text becomes an array."""
        if self.encoding is not None or _is_sparse(x):
            return x
        checked = model_inputs(self.model, x, finite=False)
        if not isinstance(self.model, keras.Function):
            return checked
        return keras.tree.pack_sequence_as(self.model.input, keras.tree.flatten(checked))

    def _predict(self, features: Any, batch_size: int) -> np.ndarray:
        if self.encoding is None:
            features = keras.tree.map_structure(_text_as_tensor, features)
        outputs = self.model.predict(features, batch_size=batch_size, verbose=0)
        return np.asarray(only_output(self.model, outputs), np.float64)

    def _outputs(self, values: np.ndarray, from_logits: bool | None) -> Outputs:
        are_logits = outputs_logits(self.model)
        if are_logits is None:  # it may answer with scores of either kind, or with class numbers
            return Outputs.of(values, from_logits, expects_scores=values.ndim > 1)
        head = find_head(self.model)
        if head is not None and from_logits is not None and from_logits == head.is_squashed:
            ending = "a softmax or sigmoid" if head.is_squashed else "a linear layer"
            raise ValueError(
                f"from_logits={from_logits}, but `{self.model.name}` ends in {ending}."
            )
        outputs = Outputs.of(values, are_logits, expects_scores=True)
        if (
            outputs.one_score == "logit"
            and from_logits is None
            and _is_trained_towards_0_and_1(self.model)
        ):
            raise ValueError(
                f"`{self.model.name}` ends in one linear unit, and its loss does not take logits, so "
                "it is unclear where its answer changes. Pass from_logits=True to cut it at 0, or a "
                "function such as `lambda x: model.predict(x)[:, 0] > 0.5`."
            )
        return outputs

    def _check_rows_are_apart(self, features: Any, values: np.ndarray, batch_size: int) -> None:
        """A guarantee is about a function of one row. Ask again with other rows in the batch."""
        size = min(batch_size, len(values))
        kept = np.arange(size) < (size + 1) // 2
        mixed = keras.tree.map_structure(lambda part: part[np.arange(size) * kept], features)
        again = self._predict(mixed, batch_size)
        if _are_close(again[kept], values[:size][kept]):
            return
        if _are_close(self._predict(mixed, batch_size), again):
            raise ValueError(
                f"The outputs of `{self.model.name}` for a row depend on the other rows of its batch, "
                "so no guarantee carries over to new batches. Look for a layer that is called with "
                "training=True, or that takes a statistic over the batch."
            )
        warnings.warn(
            f"`{self.model.name}` gives other outputs each time. The guarantee is about a fresh "
            "random answer for each row, and `verify` cannot repeat the count.",
            stacklevel=2,
        )

    def weights_sha256(self) -> str:
        return array_hash(*self.model.get_weights())

    def seen(self) -> list[tuple[Sketch, str]]:
        uses = [
            pair
            for exposure in exposures_of(self.model)
            for pair in (
                (exposure.fitted, "fitted on"),
                (exposure.chosen_on, "stopped, picked or steered by"),
            )
        ]
        return [(sketch, use) for sketch, use in uses if len(sketch.sets)]

    def sketch_hashes(self, x: Any) -> np.ndarray | None:
        if not self.seen() or _is_sparse(x):
            return None
        if self.encoding is not None:
            return input_hashes(self.encoding.to_matrix(x))
        return input_hashes(model_inputs(self.model, x, finite=False))

    def check_unchanged(self, weights_sha256: str | None) -> None:
        if self.weights_sha256() != weights_sha256:
            raise VerificationError(
                "The model's weights have changed since it was certified. Certify it again."
            )
        if layer_settings(self.model) != self._settings:
            raise VerificationError(
                "The model's layers have changed since it was certified. Certify it again."
            )

    def file_content(self) -> bytes | None:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / storage.MODEL
            try:
                self.model.save(path)
            except (NotImplementedError, TypeError) as error:
                warnings.warn(
                    "Keras cannot save this model, so the certificate holds only its predictions. "
                    f"Keras said: {str(error).strip().splitlines()[0]}",
                    stacklevel=4,
                )
                return None
            return path.read_bytes()

    def export(
        self, path: files.PathLike, assets: dict[str, bytes], overwrite: bool, **options: Any
    ) -> None:
        are_logits = outputs_logits(self.model)
        options["decision"]["are_logits"] = (
            options["from_logits"] if are_logits is None else are_logits
        )
        saved_model.export(self.model, path, assets=assets, overwrite=overwrite, **options)


@contextlib.contextmanager
def _traced_anew(model: keras.Model) -> Iterator[None]:
    """Keras keeps the trace of `predict`, which misses later changes to the layers."""

    def is_worth_logging(entry: logging.LogRecord) -> bool:
        return "retracing" not in entry.getMessage()

    logger = logging.getLogger("tensorflow")
    logger.addFilter(is_worth_logging)
    model.predict_function = None
    try:
        yield
    finally:
        model.predict_function = None  # it was traced at full precision
        logger.removeFilter(is_worth_logging)


def layer_settings(model: keras.Model) -> list[tuple[str, Any]]:
    """Each of Keras's own layers, and ours, by what decides its outputs beside its weights."""
    settings = []
    for layer in all_layers(model):
        is_known = type(layer).__module__.startswith(("keras.", "keras_gibbs."))
        config = (
            layer.get_config() if is_known and not isinstance(layer, keras.layers.Lambda) else {}
        )
        kept = {
            name: value
            for name, value in config.items()
            if name not in ("name", "trainable", "seed") and not name.endswith("_initializer")
        }
        settings.append((type(layer).__name__, repr(kept)))
    return settings


def _is_trained_towards_0_and_1(model: keras.Model) -> bool:
    """Whether the loss is one of Keras's for regression, or for probabilities."""
    loss = getattr(model, "loss", None)
    if isinstance(loss, str):
        loss = keras.losses.get(loss)
    function: Any = getattr(loss, "fn", loss)
    is_stock = getattr(function, "__module__", "").startswith("keras.")
    return is_stock and "hinge" not in function.__name__ and not getattr(loss, "from_logits", False)


def _text_as_tensor(part: Any) -> Any:
    """`predict` takes text only as a tensor."""
    is_text = isinstance(part, np.ndarray) and part.dtype == object
    return keras.ops.convert_to_tensor(part, "string") if is_text else part


def _is_sparse(x: Any) -> bool:
    return hasattr(x, "tocsr")


def _batch_size(features: Any) -> int:
    least, most = _BATCH_ROWS
    shapes = [getattr(part, "shape", ()) for part in keras.tree.flatten(features)]
    values = sum(int(np.prod(shape[1:])) for shape in shapes)
    return max(least, min(most, _BATCH_VALUES // max(1, values)))


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    size = np.abs(np.nan_to_num(second, posinf=0, neginf=0)).max()
    return np.allclose(first, second, rtol=0, atol=1e-2 * max(1.0, size), equal_nan=True)
