"""What an export answers. `x` is the model's checked input, and the rule is the core's own."""

from typing import Any

import keras
import tensorflow as tf

from keras_gibbs.layers.answers import Decision
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import Classifier, only_output
from keras_gibbs_core.predictors.predictions import ABSTAINS
from keras_gibbs_core.predictors.rules import Abstain, CutOff, ShortList


def answers(classifier: Classifier, x: Any, decision: Decision) -> dict[str, Any]:
    """The outputs of `serving_default`."""
    rule = decision.rule
    logits = classifier.logits(x)
    if isinstance(rule, CutOff):
        p = _own_probabilities(classifier, x, decision)
        chosen = tf.cast(decision.answers(p), tf.int64)
    else:
        p, chosen = tf.nn.softmax(logits), tf.argmax(logits, 1)
    outputs = {"logits": logits, "probabilities": p, "class_id": chosen}
    outputs["log_partition"] = tf.reduce_logsumexp(logits, 1)
    if isinstance(rule, Abstain):
        outputs["abstained"] = chosen == ABSTAINS
    if isinstance(rule, ShortList):
        outputs["class_ids"] = _short_lists(rule.listed(chosen, p, keras.ops), p)
    encoder = encoder_of(classifier.model)
    names = list(encoder.class_names if encoder else decision.classes)
    if encoder or names != [str(number) for number in range(len(names))]:
        for ids, named in (("class_id", "class_name"), ("class_ids", "class_names")):
            if ids in outputs:
                outputs[named] = tf.gather(["", *names], outputs[ids] - ABSTAINS)
    return outputs


def scores(classifier: Classifier, x: Any, decision: Decision) -> Any:
    """The output of `serve`: logits, of which the highest is the answer."""
    if not isinstance(decision.rule, CutOff):
        return classifier.logits(x)
    return decision.scores(_own_probabilities(classifier, x, decision), as_logits=True)


def _own_probabilities(classifier: Classifier, x: Any, decision: Decision) -> Any:
    """A cut-off is on the model's own outputs, which for two sigmoids are not a softmax."""
    model, x = classifier.model, classifier.arranged(x)
    if isinstance(model, keras.Function):
        x = keras.tree.pack_sequence_as(model.input, keras.tree.flatten(x))
    return decision.probabilities(only_output(model, model(x, training=False)))


def _short_lists(is_listed: Any, p: Any) -> Any:
    """Each row's classes, likeliest first, and then ABSTAINS for each that is not listed."""
    order = tf.argsort(p, axis=1, direction="DESCENDING", stable=True)
    return tf.cast(tf.where(tf.gather(is_listed, order, batch_dims=1), order, ABSTAINS), tf.int64)
