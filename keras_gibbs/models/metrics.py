"""Keras metrics that expect probabilities, on a model that outputs logits."""

from typing import Any

import keras
from keras import ops

from keras_gibbs.layers.dense import two_logits
from keras_gibbs.networks.kinds import is_stock
from keras_gibbs_ops.backends import Tensor


@keras.saving.register_keras_serializable(package="keras_gibbs")
class OnProbabilities(keras.metrics.Metric):
    """Gives a metric such as `Recall` or `AUC` the softmax of the logits, under its own name.

    With two classes, class numbers as labels and no `class_id`, the metric is about class 1.
    Otherwise it gets a column a class, as it would from a softmax model with one-hot labels.
    One that applies a sigmoid, as `AUC(from_logits=True)` does, gets the log-odds of the softmax.
    """

    def __init__(self, metric: keras.metrics.Metric) -> None:
        super().__init__(name=metric.name, dtype=metric.dtype)
        self.metric = metric
        # Callbacks read this to tell whether the metric should rise or fall.
        self._direction = getattr(metric, "_direction", None)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        logits = ops.cast(y_pred, "float32")
        logits = two_logits(logits) if logits.shape[1] == 1 else logits
        classes = logits.shape[1]
        scores = ops.softmax(logits)
        has_columns = len(y_true.shape) == 2 and y_true.shape[1] == classes
        if _applies_sigmoid(self.metric):
            # Columns of labels may mark several classes, and each logit then stands alone.
            scores = logits if has_columns else _log_odds(scores)
        if not has_columns and "Sparse" not in type(self.metric).__name__:
            y_true = ops.one_hot(ops.cast(ops.reshape(y_true, (-1,)), "int32"), classes)
            if classes == 2 and not _reads_each_column(self.metric):
                y_true = y_true[:, 1:]
                scores = scores[:, 1:]
        self.metric.update_state(y_true, scores, sample_weight)

    def result(self) -> Tensor:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        return {"metric": keras.saving.serialize_keras_object(self.metric)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "OnProbabilities":
        return cls(keras.saving.deserialize_keras_object(config["metric"]))


def for_logits(metrics: Any) -> Any:
    """`compile`'s metrics, with those that would read logits as probabilities wrapped."""
    return None if metrics is None else keras.tree.map_structure(_for_logits, metrics)


def _for_logits(entry: Any) -> Any:
    # Keras resolves these short names itself, by the shapes of the labels.
    if entry is None or entry in ("accuracy", "acc", "crossentropy", "ce"):
        return entry
    metric = keras.metrics.get(entry)
    if not isinstance(metric, keras.metrics.Metric) or not _expects_probabilities(metric):
        return entry
    return OnProbabilities(metric)


def _expects_probabilities(metric: keras.metrics.Metric) -> bool:
    if not is_stock(metric):
        return False
    settings = metric.get_config()
    if settings.get("from_logits"):
        return _applies_sigmoid(metric)
    cuts = keras.tree.flatten([settings.get("threshold"), settings.get("thresholds")])
    if 0 in cuts:  # a cut-off at 0 is meant for logits
        return False
    return (
        "from_logits" in settings
        or "thresholds" in settings
        or "num_thresholds" in settings
        or settings.get("threshold") is not None
        or isinstance(metric, keras.metrics.KLDivergence)
    )


def _applies_sigmoid(metric: keras.metrics.Metric) -> bool:
    is_binary = isinstance(metric, keras.metrics.AUC | keras.metrics.BinaryCrossentropy)
    return is_binary and bool(metric.get_config().get("from_logits"))


def _log_odds(probabilities: Tensor) -> Tensor:
    clipped = ops.clip(probabilities, keras.config.epsilon(), 1 - keras.config.epsilon())
    return ops.log(clipped) - ops.log1p(-clipped)


def _reads_each_column(metric: keras.metrics.Metric) -> bool:
    settings = metric.get_config()
    is_categorical = isinstance(
        metric, keras.metrics.CategoricalCrossentropy | keras.metrics.KLDivergence
    )
    chooses = any(settings.get(key) is not None for key in ("class_id", "top_k"))
    return is_categorical or chooses or bool(settings.get("multi_label"))
