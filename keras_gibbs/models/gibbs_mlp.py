"""The model class: a functional Keras classifier that logs, explains and exports its bound."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.indicating.distributions import LayerNames, gibbs
from keras_gibbs.indicating.means import indicators
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.models import arrays, fitting, wide
from keras_gibbs.models.loss import EnergyLoss, refuse_probability_loss
from keras_gibbs.models.metrics import for_logits
from keras_gibbs.networks import rows
from keras_gibbs.networks.classifier import classifier_of
from keras_gibbs.networks.exposure import exposure_of, share_with_layers
from keras_gibbs.networks.inputs import is_array, model_inputs
from keras_gibbs.networks.network import supports_xla
from keras_gibbs.networks.sources import unpacked
from keras_gibbs.serving import saved_model
from keras_gibbs_core import files
from keras_gibbs_core.bounds.indicators import DELTA, EPSILON, Indicators
from keras_gibbs_core.samples import containers
from keras_gibbs_ops.backends import Tensor, backend

FORMAT_VERSION = 2


@keras.saving.register_keras_serializable(package="keras_gibbs")
class GibbsMLP(keras.Model):
    """A functional model with one output, the logits. `build_mlp` makes one."""

    # `clone_model` keeps the class only if the constructor passes its arguments straight through.
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if len(getattr(self, "outputs", ())) != 1 or len(self.inputs) != 1:
            raise ValueError("A GibbsMLP has one input and one output. Make one with `build_mlp`.")
        self._gibbs = fitting.ModelState()
        share_with_layers(self)

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
    ) -> None:
        """As in Keras, but the loss defaults to the fused cross-entropy and XLA is on, on a CPU too."""
        loss = EnergyLoss() if loss is None else loss
        refuse_probability_loss(loss)
        if backend.is_distributed(self) and keras.backend.backend() == "tensorflow":
            jit_compile = False  # XLA cannot cross the replicas of a tf.distribute strategy
        elif jit_compile == "auto":
            jit_compile = not run_eagerly and supports_xla(self)
        super().compile(
            optimizer=optimizer,
            loss=loss,
            loss_weights=loss_weights,
            metrics=for_logits(metrics),
            weighted_metrics=for_logits(weighted_metrics),
            run_eagerly=run_eagerly,
            steps_per_execution=steps_per_execution,
            jit_compile=jit_compile,
            auto_scale_loss=auto_scale_loss,
        )
        self._gibbs.loops = {}

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: str | int = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
        *,
        log_bounds: bool = True,
    ) -> keras.callbacks.History:
        """Train as Keras does, and log the indicators of `BoundLogger` unless `log_bounds=False`.

        `x` and `validation_data` may also be `data.train` and `data.test` of a loaded file. Their
        labels are then matched by name, and the model remembers their groups.
        """
        given = {k: v for k, v in locals().items() if k not in ("self", "log_bounds", "__class__")}
        return fitting.fit(self, self._gibbs, super().fit, given, log_bounds)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Evaluate as Keras does, after checking the features and labels."""
        self._gibbs.drop_stale_traces(self)
        x, y = unpacked(classifier_of(self), x, y)
        # Keras's own `fit` comes here with data that `fitting` has checked and encoded.
        if arrays.holds_arrays(x, y) and not kwargs.get("_use_cached_eval_dataset"):
            x, y = arrays.checked(classifier_of(self), x, y).for_keras()
        return super().evaluate(x, y, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """Return the logits, after checking the features."""
        self._gibbs.drop_stale_traces(self)
        if is_array(x) or isinstance(x, dict):
            x = self._features(x)
        elif encoder_of(self):
            raise ValueError(f"A table model takes a DataFrame. Received: {type(x).__name__}.")
        return super().predict(x, *args, **kwargs)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return super().predict_on_batch(self._by_name(x))

    def test_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().test_on_batch(self._by_name(x), *args, **kwargs)

    def train_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().train_on_batch(self._by_name(x), *args, **kwargs)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        return super().__call__(self._by_name(inputs), *args, **kwargs)

    def _by_name(self, x: Any) -> Any:
        """Keras would take a frame's columns by position, and a table's categories as codes."""
        is_wrapped = isinstance(x, list | tuple | dict) and len(x) == 1
        only, *_ = keras.tree.flatten(x) if is_wrapped else [x]
        is_raw_table = isinstance(only, np.ndarray) and encoder_of(self)
        return self._features(only) if containers.is_frame(only) or is_raw_table else x

    def _features(self, x: Any) -> Any:
        return rows.for_keras(rows.compact(model_inputs(self, x), self.inputs[0].dtype))

    def indicators(
        self,
        x: Any,
        y: Any = None,
        *,
        delta: float = DELTA,
        evidence: float | None = None,
        loss_bound: float | None = None,
        epsilon: float = EPSILON,
    ) -> Indicators:
        """Return `keras_gibbs.indicators` of this model. None of them is a guarantee."""
        return indicators(
            self, x, y, delta=delta, evidence=evidence, loss_bound=loss_bound, epsilon=epsilon
        )

    def gibbs(self, x: Any, layers: LayerNames = None) -> dict[str, dict[str, np.ndarray]]:
        """Return `keras_gibbs.gibbs` of this model: the Gibbs distribution of each dense layer."""
        return gibbs(self, x, layers)

    def export(
        self,
        filepath: files.PathLike,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        *,
        overwrite: bool = False,
        **kwargs: Any,
    ) -> None:
        """Write a SavedModel with the signatures `serving_default`, `gibbs` and `bound`.

        An earlier export at the same path is replaced only with `overwrite=True`. Other formats
        go to Keras.
        """
        if format != "tf_saved_model":
            if not overwrite:
                files.refuse_existing(Path(filepath))
            # Keras 3.13 takes no Path for LiteRT.
            super().export(str(filepath), format, verbose, input_signature, **kwargs)
        elif input_signature is not None or kwargs:
            raise ValueError(
                "The SavedModel's signatures are fixed, so it takes no `input_signature` or other "
                "options. For signatures of your own, use keras.export.ExportArchive."
            )
        else:
            saved_model.export(self, filepath, overwrite=overwrite)

    def save(
        self, filepath: Any, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any
    ) -> None:
        """Save as Keras does. A local `.keras` file is replaced in one step."""
        name = str(filepath)
        if self.compiled and self.optimizer is not None and not self.optimizer.built:
            with backend.variable_scope(self):  # or loading would warn of missing optimizer state
                self.optimizer.build(self.trainable_variables)
        if overwrite and zipped is not False and name.endswith(".keras") and "://" not in name:
            with files.atomic(filepath, overwrite=True) as temporary:
                super().save(temporary, **kwargs)
        else:
            super().save(filepath, overwrite=overwrite, zipped=zipped, **kwargs)

    @property
    def metrics(self) -> list[keras.Metric]:
        tally = self._gibbs.tally if hasattr(self, "_gibbs") else None
        return super().metrics + ([tally] if tally else [])

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        if x is not None and not backend.is_concrete(x) and wide.applies(self):
            return wide.chunked_loss(self, x, y, sample_weight, training)
        return super().compute_loss(x, y, y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Any = None) -> Any:
        if self._gibbs.tally:
            self._gibbs.tally.update_state(y, y_pred)
        return super().compute_metrics(x, y, y_pred, sample_weight)

    def get_config(self) -> dict[str, Any]:
        own: dict[str, Any] = {"format_version": FORMAT_VERSION, "seed": self._gibbs.seed}
        if self._gibbs.columns is not None:
            own["columns"] = self._gibbs.columns
        return {**super().get_config(), "keras_gibbs": own}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "GibbsMLP":
        config = dict(config)
        own = config.pop("keras_gibbs", {})
        files.check_version(own.get("format_version"), FORMAT_VERSION, "This model")
        model = super().from_config(config, custom_objects)
        model._gibbs.seed = own["seed"]
        model._gibbs.columns = own.get("columns")
        return model

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def save_own_variables(self, store: Any) -> None:
        exposure_of(self).save(store)

    def load_own_variables(self, store: Any) -> None:
        exposure_of(self).load(store)
