"""What an export answers. `x` is the model's checked input, and the rule is the core's own."""

from typing import Any

import keras
import tensorflow as tf

from keras_gibbs.layers.answers import Decision
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.graph import only_output
from keras_gibbs.networks.heads import find_head
from keras_gibbs.networks.inputs import arranged
from keras_gibbs_core.predictors.predictions import ABSTAINS
from keras_gibbs_core.predictors.rules import Abstain, CutOff, ShortList

_NO_PROBABILITIES = "The model's outputs are no probabilities, though from_logits=False said so."


class ExportedAnswers:
    """The model is traced once, and every signature calls that trace."""

    def __init__(self, classifier: Classifier, decision: Decision) -> None:
        self._classifier = classifier
        self._decision = decision
        self.logits = tf.function(self._logits, autograph=False)
        self._outputs = tf.function(self._own_outputs, autograph=False)

    def outputs(self, x: Any) -> dict[str, Any]:
        """The outputs of `serving_default`."""
        rule = self._decision.rule
        logits = self.logits(x)
        if isinstance(rule, CutOff):
            p = self._decision.probabilities(self._outputs(x))
            chosen = tf.cast(self._decision.answers(p), tf.int64)
        elif self._has_own_probabilities():
            p, chosen = self._decision.probabilities(self._outputs(x)), tf.argmax(logits, 1)
        else:
            p, chosen = tf.nn.softmax(logits), tf.argmax(logits, 1)
        outputs = {"logits": logits, "probabilities": p, "class_id": chosen}
        outputs["log_partition"] = tf.reduce_logsumexp(logits, 1)
        if isinstance(rule, Abstain):
            outputs["abstained"] = chosen == ABSTAINS
        if isinstance(rule, ShortList):
            outputs["class_ids"] = _short_lists(rule.listed(chosen, p, keras.ops), p)
        encoder = encoder_of(self._classifier.model)
        names = list(encoder.class_names if encoder else self._decision.classes)
        if encoder or names != [str(number) for number in range(len(names))]:
            for ids, named in (("class_id", "class_name"), ("class_ids", "class_names")):
                if ids in outputs:
                    outputs[named] = tf.gather(["", *names], outputs[ids] - ABSTAINS)
        return outputs

    def scores(self, x: Any) -> Any:
        """The output of `serve`: logits, of which the highest is the answer."""
        if not isinstance(self._decision.rule, CutOff):
            return self.logits(x)
        return self._decision.scores(self._outputs(x), as_logits=True)

    def _has_own_probabilities(self) -> bool:
        """A softmax of the logits would rank rows otherwise than a sigmoid for each class does."""
        model, head = self._classifier.model, self._classifier.head
        is_sigmoid = head.activation is keras.activations.sigmoid
        is_unreadable = head.is_squashed and find_head(model) is None
        is_wide = tuple(model.outputs[0].shape[1:]) not in ((), (1,))
        return is_wide and (is_sigmoid or is_unreadable)

    def _logits(self, x: Any) -> Any:
        """Where logarithms of the outputs stand in for logits, a negative output has none."""
        logits = self._classifier.logits(x)
        if self._classifier.head.is_squashed and find_head(self._classifier.model) is None:
            is_number = tf.reduce_all(~tf.math.is_nan(logits))
            with tf.control_dependencies([tf.debugging.Assert(is_number, [_NO_PROBABILITIES])]):
                return tf.identity(logits)
        return logits

    def _own_outputs(self, x: Any) -> Any:
        """A cut-off applies to the model's own outputs, which for two sigmoids are not a softmax."""
        model = self._classifier.model
        return only_output(model, model(arranged(model, x), training=False))


def _short_lists(is_listed: Any, p: Any) -> Any:
    """Each row's classes, likeliest first, and then ABSTAINS for each that is not listed."""
    order = tf.argsort(p, axis=1, direction="DESCENDING", stable=True)
    return tf.cast(tf.where(tf.gather(is_listed, order, batch_dims=1), order, ABSTAINS), tf.int64)
