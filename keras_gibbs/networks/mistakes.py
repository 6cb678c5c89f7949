"""The scores from which a model's mistakes are counted."""

from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks import rows
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.graph import only_output
from keras_gibbs.networks.heads import own_predict
from keras_gibbs.networks.inputs import arranged
from keras_gibbs.networks.losses import takes_logits
from keras_gibbs_ops.backends import Tensor


def predicted_scores(classifier: Classifier, x: Any, batch_size: int | None = None) -> np.ndarray:
    """The model's own `predict` on checked rows, as a score a class whose largest is the answer."""
    model = classifier.model
    options = {"batch_size": batch_size or classifier.chunk_rows(x), "verbose": 0}
    features = arranged(model, keras.tree.map_structure(rows.for_keras, x))
    if encoder_of(model):  # its `predict` only encodes raw cells, and these rows are encoded
        outputs = keras.Model.predict(model, features, **options)
    else:
        outputs = model.predict(features, **options)
    scores = np.asarray(only_output(model, outputs), np.float64)
    if scores.ndim == 2 and scores.shape[1] > 1:
        return scores
    if scores.shape[1:] not in ((), (1,)) or classifier.num_classes(x) != 2:
        raise ValueError(
            f"Expected `{model.name}.predict` to give scores of shape (n, classes). "
            f"Received: shape {scores.shape}."
        )
    # The last layer says nothing of a method that the user wrote.
    own = own_predict(model)
    if own and ((scores < 0) | (scores > 1)).any():
        raise ValueError(
            f"`{model.name}` has its own `{own[0]}`, whose one score is no probability, so it is "
            "unclear where its answer changes. Use `certify_holdout` with `from_logits=True`."
        )
    is_logit = classifier.from_logits if (said := takes_logits(model)) is None else said
    if not (own or classifier.head.is_squashed or is_logit):
        raise ValueError(
            f"`{model.name}` ends in one linear unit, and its loss does not take logits, so it is "
            "unclear where its answer changes. End it in a sigmoid, or use a loss with from_logits=True. "
            "If your own loss takes logits, pass from_logits=True."
        )
    cut = 0.5 if own or classifier.head.is_squashed else 0.0
    return np.stack([np.full(len(scores), cut), scores.reshape(-1)], axis=1)


def logits_and_labels(classifier: Classifier, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return classifier.logits(x), y
