"""The default loss: cross-entropy as energy plus log-partition, from the fused op."""

from typing import Any

import keras

from keras_gibbs.indicating.tally import class_indices
from keras_gibbs_ops import energy_logsumexp
from keras_gibbs_ops.backends import Tensor

_NEED_PROBABILITIES = {
    f"{kind}_crossentropy" for kind in ("sparse_categorical", "categorical", "categorical_focal", "binary")
}  # fmt: skip


@keras.saving.register_keras_serializable(package="keras_gibbs")
class EnergyLoss(keras.losses.Loss):
    """Cross-entropy from logits, for labels of shape (n,), (n, 1) or one-hot."""

    takes_soft_labels = False

    def __init__(
        self,
        name: str = "energy_loss",
        reduction: str | None = "sum_over_batch_size",
        dtype: Any = "float32",
    ) -> None:
        super().__init__(name=name, reduction=reduction, dtype=dtype)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        energy, log_partition = energy_logsumexp(y_pred, class_indices(y_true, y_pred.shape[1]))
        return energy + log_partition

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "reduction": self.reduction}


def refuse_probability_loss(loss: Any) -> None:
    """Raise for a cross-entropy that would read the logits as probabilities."""
    for entry in keras.tree.flatten(loss):
        resolved = keras.losses.get(entry)
        is_function = getattr(resolved, "__name__", None) in _NEED_PROBABILITIES
        config = resolved.get_config() if isinstance(resolved, keras.losses.Loss) else {}
        if is_function or config.get("from_logits") is False:
            raise ValueError(
                f"This model outputs logits, and loss={entry!r} expects probabilities. Leave `loss` "
                "out, or pass keras.losses.SparseCategoricalCrossentropy(from_logits=True)."
            )
